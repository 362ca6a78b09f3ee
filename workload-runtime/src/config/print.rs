//! A plan as a configuration file, with each value's origin as a comment.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use workload_options::{Key, Kind, Place};

use super::value::quoted;
use super::{Item, LanePlan, Mapping, Options, Pattern, Plan, Reference, Setting, option};

pub(crate) struct Printed<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) mapped: &'a [Mapping],
    pub(crate) unmapped: Vec<&'a Mapping>,
    /// Each lane's cap and watchdog at this moment, which its handle may have set.
    pub(crate) caps: [usize; 4],
    pub(crate) watchdogs: [Option<Duration>; 4],
}

impl Display for Printed<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plan = self.plan;
        let mut top = Table { f, options: &plan.options };
        top.options(&[Place::Manager], Some)?;
        top.mappings("unmap_", &self.unmapped)?;
        if plan.has_fleet && Key::of(&[Place::Fleet]).any(|key| plan.options.origin(key).is_some())
        {
            writeln!(top.f, "\n[fleet]")?;
            top.options(&[Place::Fleet], Some)?;
        }
        plan.lanes.iter().try_for_each(|lane| self.lane(f, lane))?;
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for mapping in self.mapped {
            by_target.entry(mapping.target).or_default().push(mapping);
        }
        let mapped_to = |item: &Item| by_target.get(&Some(item.target)).map_or(&[][..], |it| it);
        let is_shown = |item: &&Item| !plan.pipeline(item.target).is_hidden;
        let mut pipelines = plan.pipelines.iter().filter(is_shown);
        pipelines.try_for_each(|item| self.pipeline(f, item, mapped_to(item)))?;
        plan.workloads.iter().try_for_each(|item| self.workload(f, item, mapped_to(item)))
    }
}

impl Printed<'_> {
    fn lane(&self, f: &mut Formatter<'_>, plan: &LanePlan) -> fmt::Result {
        writeln!(f, "\n[lane.{}]", plan.lane)?;
        let mut table = Table { f, options: &self.plan.lane_options[plan.lane.index()] };
        let (cap, watchdog) = (self.caps[plan.lane.index()], self.watchdogs[plan.lane.index()]);
        table.options(&[Place::Lane], |setting| match setting {
            Setting::MaxRunning(_) => Some(Setting::MaxRunning(cap)),
            Setting::Watchdog(_) => Some(Setting::Watchdog(watchdog)),
            other => Some(other),
        })
    }

    fn pipeline(&self, f: &mut Formatter<'_>, item: &Item, mapped: &[&Mapping]) -> fmt::Result {
        let mut table = Table::of(f, "pipeline", &self.plan.pipeline(item.target).label, item)?;
        // A claim that another pipeline has outranked is left out.
        let outranked = Setting::Default(self.plan.default_pipeline != Some(item.target));
        table.options(&[Place::Pipeline], |setting| Some(setting).filter(|it| *it != outranked))?;
        table.mappings("", mapped)
    }

    fn workload(&self, f: &mut Formatter<'_>, item: &Item, mapped: &[&Mapping]) -> fmt::Result {
        let plan = self.plan.workload(item.target);
        let mut table = Table::of(f, "workload", &plan.label, item)?;
        let places = &[Place::Workload, Place::Elastic][..1 + usize::from(plan.elastic.is_some())];
        let home = &self.plan.pipeline(item.target).label;
        let min = option!(item.options, MinConcurrent).unwrap_or_default();
        table.options(places, |setting| match setting {
            Setting::Pipeline(_) => Some(Setting::Pipeline(Reference::Named(home.clone()))),
            // A retuning may have raised the minimum past it, which a start-up would refuse.
            Setting::InitialConcurrent(first) => Some(Setting::InitialConcurrent(first.max(min))),
            other => Some(other),
        })?;
        table.mappings("", mapped)
    }
}

/// The line that opens an item's table.
pub(super) fn heading(kind: &str, label: &str, item: &Item) -> String {
    let is_bare = label.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
    let key = if is_bare { label.to_owned() } else { quoted(label) };
    let add = if item.is_added() { "add_" } else { "" };
    format!("[{add}{kind}.{key}]")
}

struct Table<'a, 'f> {
    f: &'a mut Formatter<'f>,
    options: &'a Options,
}

impl<'a, 'f> Table<'a, 'f> {
    fn of(
        f: &'a mut Formatter<'f>,
        kind: &str,
        label: &str,
        item: &'a Item,
    ) -> Result<Self, fmt::Error> {
        writeln!(f)?;
        let mut table = Self { f, options: &item.options };
        table.line(&heading(kind, label, item), &item.origin)?;
        Ok(table)
    }

    fn line(&mut self, text: &str, origin: impl Display) -> fmt::Result {
        writeln!(self.f, "{text:<36} # {origin}")
    }

    /// Writes each option that has a value, as `in_force` gives it.
    fn options(
        &mut self,
        places: &[Place],
        in_force: impl Fn(Setting) -> Option<Setting>,
    ) -> fmt::Result {
        for key in Key::of(places).filter(|key| key.kind() != Kind::Texts) {
            let planned = self.options.get(key);
            let Some(setting) = planned.clone().and_then(&in_force) else { continue };
            let name = key.name_in_file();
            let text = match setting.value().to_toml() {
                // A pause, or no reserved thread: a start-up would refuse these.
                Some(value) if setting.check_range().is_err() => format!("# {name} = {value}"),
                Some(value) if setting.value().is_secret() => format!("# {name} = {value}"),
                Some(value) => format!("{name} = {value}"),
                None => format!("# {name} is a function"),
            };
            match self.options.origin(key) {
                // The lane's handle has set it.
                _ if key.is_of(Place::Lane) && planned != Some(setting) => {
                    self.line(&text, format_args!("set_{name}"))?;
                }
                Some(origin) => self.line(&text, origin)?,
                None => self.line(&text, "default")?,
            }
        }
        Ok(())
    }

    fn mappings(&mut self, prefix: &str, mappings: &[&Mapping]) -> fmt::Result {
        for (name, of_keys) in [("routes", false), ("keys", true)] {
            let is_listed = |it: &&Mapping| matches!(it.pattern, Pattern::Key(_)) == of_keys;
            let mut listed = mappings.iter().copied().filter(is_listed).peekable();
            if listed.peek().is_none() {
                continue;
            }
            writeln!(self.f, "{prefix}{name} = [")?;
            for Mapping { pattern: Pattern::Route(text) | Pattern::Key(text), origin, .. } in listed
            {
                self.line(&format!("    {},", quoted(text)), origin)?;
            }
            writeln!(self.f, "]")?;
        }
        Ok(())
    }
}
