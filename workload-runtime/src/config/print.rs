//! A plan as a configuration file, with each value's origin as a comment.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display, Formatter, Write};
use std::time::Duration;

use super::items::Options;
use super::{Item, LanePlan, Mapping, Pattern, Plan, Setting};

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
        top.option("default_lane", choice(plan.default_lane))?;
        top.mappings("unmap_", &self.unmapped)?;
        plan.lanes.iter().try_for_each(|lane| self.lane(f, lane))?;
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for mapping in self.mapped {
            by_target.entry(mapping.target).or_default().push(mapping);
        }
        let mapped_to = |item: &Item| by_target.get(&Some(item.target)).map_or(&[][..], |it| it);
        plan.pipelines.iter().try_for_each(|item| self.pipeline(f, item, mapped_to(item)))?;
        plan.workloads.iter().try_for_each(|item| self.workload(f, item, mapped_to(item)))
    }
}

impl Printed<'_> {
    fn lane(&self, f: &mut Formatter<'_>, plan: &LanePlan) -> fmt::Result {
        writeln!(f, "\n[lane.{}]", plan.lane)?;
        let mut table = Table { f, options: &self.plan.lane_options[plan.lane.index()] };
        match self.caps[plan.lane.index()] {
            cap if cap == plan.max_running => table.option("max_running", cap)?,
            cap => table.line(&format!("max_running = {cap}"), "set_max_running")?,
        }
        table.if_set("stack_size", plan.stack_size)?;
        table.option("nice", plan.nice)?;
        match self.watchdogs[plan.lane.index()] {
            limit if limit == plan.watchdog => table.option("watchdog", duration(limit))?,
            limit => table.line(&format!("watchdog = {}", duration(limit)), "set_watchdog")?,
        }
        table.function("on_thread_start")?;
        table.function("on_thread_stop")
    }

    fn pipeline(&self, f: &mut Formatter<'_>, item: &Item, mapped: &[&Mapping]) -> fmt::Result {
        let plan = self.plan.pipeline(item.target);
        let mut table = Table::of(f, "pipeline", &plan.label, item)?;
        let is_described = item.options.contains_key("description");
        table.if_set("description", is_described.then(|| quoted(&plan.description)))?;
        table.option("lane", choice(item.target.lane()))?;
        // A claim that another pipeline has outranked is left out.
        let is_default = self.plan.default_pipeline == Some(item.target);
        let claim = item.options.get("default").map(|(setting, _)| setting);
        let holds = claim == Some(&Setting::Default(is_default));
        table.if_set("default", holds.then_some(is_default))?;
        table.option("core_threads", plan.core_threads)?;
        table.option("max_concurrent", plan.max_concurrent)?;
        table.option("keep_alive", duration(Some(plan.keep_alive)))?;
        table.option("queue", choice(plan.queue))?;
        table.option("max_queue_depth", plan.max_queue_depth)?;
        table.option("when_full", choice(plan.when_full))?;
        table.option("max_latency", duration(plan.max_latency))?;
        let per_tenant = plan.max_per_tenant.map_or_else(|| quoted("none"), |it| it.to_string());
        table.option("max_per_tenant", per_tenant)?;
        table.mappings("", mapped)
    }

    fn workload(&self, f: &mut Formatter<'_>, item: &Item, mapped: &[&Mapping]) -> fmt::Result {
        let plan = self.plan.workload(item.target);
        let mut table = Table::of(f, "workload", &plan.label, item)?;
        table.option("pipeline", quoted(&self.plan.pipeline(item.target).label))?;
        table.if_set("max_concurrent", plan.max_concurrent)?;
        table.option("priority", plan.priority)?;
        table.option("weight", plan.weight)?;
        table.option("invocation", choice(plan.invocation))?;
        table.option("elastic", plan.elastic.is_some())?;
        if let Some(elastic) = &plan.elastic {
            // The plan's minimum is capped by the pipeline's limit, which may rise again.
            let min = match item.options.get("min_concurrent") {
                Some((Setting::MinConcurrent(min), _)) => *min,
                _ => elastic.min,
            };
            table.option("min_concurrent", min)?;
            table.if_set("initial_concurrent", elastic.initial.map(|initial| initial.max(min)))?;
            table.option("target_latency", duration(elastic.target_latency))?;
            table.function("algorithm")?;
        }
        table.mappings("", mapped)
    }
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
        let is_bare = label.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
        let key = if is_bare { label.to_owned() } else { quoted(label) };
        let add = if item.is_added() { "add_" } else { "" };
        let mut table = Self { f, options: &item.options };
        table.line(&format!("[{add}{kind}.{key}]"), &item.origin)?;
        Ok(table)
    }

    fn line(&mut self, text: &str, origin: impl Display) -> fmt::Result {
        writeln!(self.f, "{text:<36} # {origin}")
    }

    fn option(&mut self, name: &str, value: impl Display) -> fmt::Result {
        let text = format!("{name} = {value}");
        match self.options.get(name) {
            Some((_, origin)) => self.line(&text, origin),
            None => self.line(&text, "default"),
        }
    }

    fn if_set(&mut self, name: &str, value: Option<impl Display>) -> fmt::Result {
        value.map_or(Ok(()), |value| self.option(name, value))
    }

    /// A file cannot give one, so it is a comment.
    fn function(&mut self, name: &str) -> fmt::Result {
        let Some((_, origin)) = self.options.get(name) else { return Ok(()) };
        self.line(&format!("# {name} is a function"), origin)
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

fn choice(value: impl Debug) -> String {
    format!("\"{value:?}\"")
}

fn duration(value: Option<Duration>) -> String {
    quoted(
        &value.map_or_else(|| "none".to_owned(), |it| humantime::format_duration(it).to_string()),
    )
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            control if control.is_control() => {
                write!(quoted, "\\u{:04X}", u32::from(control)).expect("a `String` takes any text");
            }
            plain => quoted.push(plain),
        }
    }
    quoted + "\""
}
