//! Applies layers in order, and resolves names.

use std::collections::HashMap;

use super::Layer;
use crate::config::plan::{Item, Options};
use crate::config::problem::fold;
use crate::config::{
    Entry, Form, Lane, Origin, Pattern, Plan, Problem, Reference, Setting, Subject, Target,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Manager,
    Lane(Lane),
    Pipeline(usize),
    Workload(usize),
}

#[derive(Clone)]
pub(super) struct Claim {
    pub(super) owner: Owner,
    pub(super) layer: usize,
    pub(super) origin: Origin,
}

#[derive(Default)]
pub(super) struct Merged {
    pub(super) options: Options,
    pub(super) lanes: [Options; 4],
    pub(super) pipelines: Vec<Item>,
    pub(super) workloads: Vec<Item>,
    pub(super) defaults: Vec<Claim>,
    pub(super) mappings: Vec<(Pattern, Claim)>,
}

pub(super) fn merge<'a>(
    layers: impl IntoIterator<Item = &'a Layer>,
    running: Option<&Plan>,
    problems: &mut Vec<Problem>,
) -> Merged {
    let entries_of = |(layer, it): (usize, &'a Layer)| it.entries.iter().map(move |it| (layer, it));
    let entries: Vec<_> = layers.into_iter().enumerate().flat_map(entries_of).collect();
    let mut merged = Merged::default();

    // Declarations go first, so that any setting can name any item.
    let mut declarations: Vec<_> = entries.iter().enumerate().collect();
    if let Some(running) = running {
        declarations.sort_by_cached_key(|(_, (_, entry))| former_place(entry, running));
    }
    let declared: HashMap<usize, Owner> = (declarations.into_iter())
        .filter_map(|(place, (_, entry))| Some((place, merged.declare(entry, problems)?)))
        .collect();

    for (place, &(layer, entry)) in entries.iter().enumerate() {
        match declared.get(&place).map_or_else(|| merged.find(&entry.subject), |new| Ok(*new)) {
            Ok(owner) => merged.apply_all(entry, owner, layer, problems),
            Err(message) => problems.push(Problem::new(&entry.origin, message)),
        }
    }
    merged
}

/// Keeps added items in their places when a file is reloaded with its tables in another order.
fn former_place(entry: &Entry, running: &Plan) -> usize {
    let (items, reference) = match &entry.subject {
        Subject::Pipeline(reference) => (&running.pipelines, reference),
        Subject::Workload(reference) => (&running.workloads, reference),
        Subject::Manager | Subject::Lane(_) => return 0,
    };
    if !matches!(reference, Reference::Added(_) | Reference::AddedLoosely(_)) {
        return 0;
    }
    items.iter().position(|item| adds(reference, item)).unwrap_or(usize::MAX)
}

/// Whether it adds an item under this one's name.
fn adds(reference: &Reference, item: &Item) -> bool {
    match reference {
        Reference::Added(name) => item.name == *name,
        Reference::AddedLoosely(name) => fold(&item.name) == fold(name),
        _ => false,
    }
}

fn find(items: &[Item], kind: &str, reference: &Reference) -> Result<usize, String> {
    match reference {
        Reference::Nth(index) => Ok(*index),
        Reference::Loose(name) | Reference::AddedLoosely(name) => {
            Item::find_loosely(items, kind, name)
        }
        Reference::Named(name) | Reference::Added(name) | Reference::Declared { id: name, .. } => {
            Item::find(items, kind, name)
        }
    }
}

impl Merged {
    fn declare(&mut self, entry: &Entry, problems: &mut Vec<Problem>) -> Option<Owner> {
        let (items, kind, reference, owner): (_, _, _, fn(_) -> _) = match &entry.subject {
            Subject::Pipeline(new) => (&mut self.pipelines, "pipeline", new, Owner::Pipeline),
            Subject::Workload(new) => (&mut self.workloads, "workload", new, Owner::Workload),
            Subject::Manager | Subject::Lane(_) => return None,
        };
        let (name, id, form) = match reference {
            Reference::Declared { name, id, form } => (name, id, *form),
            Reference::Added(name) | Reference::AddedLoosely(name) => {
                let mut namesakes = (0..items.len()).filter(|&at| adds(reference, &items[at]));
                if let Some(index) = namesakes.next() {
                    if items[index].is_added() && namesakes.next().is_some() {
                        // Looking it up reports the ambiguity.
                        return None;
                    }
                    // So the settings that a manager started with can be applied to it again.
                    if items[index].is_added() {
                        return Some(owner(index));
                    }
                    let message = format!(
                        "cannot add the {kind} {name:?}: it exists ({}); override it, or choose \
                         another name",
                        items[index].origin
                    );
                    problems.push(Problem::new(&entry.origin, message));
                    return Some(owner(index));
                }
                (name, name, Form::Type)
            }
            Reference::Named(_) | Reference::Loose(_) | Reference::Nth(_) => return None,
        };
        if name.is_empty() {
            problems.push(Problem::new(&entry.origin, format!("a {kind} needs a name")));
        }
        items.push(Item {
            name: name.clone(),
            id: id.clone(),
            form,
            origin: entry.origin.clone(),
            options: Options::new(),
            target: Target::own_queue(Lane::BestEffort),
        });
        Some(owner(items.len() - 1))
    }

    fn find(&self, subject: &Subject) -> Result<Owner, String> {
        Ok(match subject {
            Subject::Manager => Owner::Manager,
            Subject::Lane(lane) => Owner::Lane(*lane),
            Subject::Pipeline(which) => Owner::Pipeline(find(&self.pipelines, "pipeline", which)?),
            Subject::Workload(which) => Owner::Workload(find(&self.workloads, "workload", which)?),
        })
    }

    fn apply_all(
        &mut self,
        entry: &Entry,
        owner: Owner,
        layer: usize,
        problems: &mut Vec<Problem>,
    ) {
        // `Elastic(false)` clears earlier options, and must not hide those written beside it.
        let mut settings: Vec<_> = entry.settings.iter().collect();
        settings.sort_by_key(|(setting, _)| !matches!(setting, Setting::Elastic(_)));
        for (setting, origin) in settings {
            let claim = Claim { owner, layer, origin: origin.clone() };
            if let Err(message) = self.apply(setting.clone(), claim) {
                problems.push(Problem::new(origin, message));
            }
        }
    }

    fn apply(&mut self, setting: Setting, claim: Claim) -> Result<(), String> {
        match setting {
            Setting::Default(is_default) => {
                self.set(setting, claim.clone());
                if is_default {
                    self.defaults.push(claim);
                } else {
                    self.defaults.retain(|earlier| earlier.owner != claim.owner);
                }
            }
            Setting::Route(route) | Setting::UnmapRoute(route) => {
                self.mappings.push((Pattern::Route(route), claim));
            }
            Setting::Key(key) | Setting::UnmapKey(key) => {
                self.mappings.push((Pattern::Key(key), claim));
            }
            Setting::Pipeline(which) => {
                // A wrong name is reported here, and not again as a missing default.
                let found = find(&self.pipelines, "pipeline", &which);
                let which = found.as_ref().map_or(which, |index| Reference::Nth(*index));
                self.set(Setting::Pipeline(which), claim);
                found?;
            }
            Setting::Nice(20..) => return Err("nice must be between 0 and 19".to_owned()),
            zero if zero.is_meaningless_zero() => {
                return Err(format!("{} must be above zero", zero.name()));
            }
            setting => self.set(setting, claim),
        }
        Ok(())
    }

    fn set(&mut self, setting: Setting, claim: Claim) {
        let options = match claim.owner {
            Owner::Manager => &mut self.options,
            Owner::Lane(lane) => &mut self.lanes[lane.index()],
            Owner::Pipeline(index) => &mut self.pipelines[index].options,
            Owner::Workload(index) => &mut self.workloads[index].options,
        };
        // Tuning that a lower layer gave an elastic limit goes with that limit.
        if setting == Setting::Elastic(false) {
            options.retain(|name, _| !super::fill::ELASTIC_OPTIONS.contains(name));
        }
        options.insert(setting.name(), (setting, claim.origin));
    }
}
