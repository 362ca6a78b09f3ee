//! Applies layers in order, and resolves names.

use std::cell::Cell;
use std::collections::HashMap;

use workload_options::{Key, Place};

use crate::config::{
    Entry, Form, Item, Items, Lane, Options, Origin, Pattern, Plan, Problem, Purpose, Reference,
    Setting, Settings, Spelling, Subject, Target,
};

/// How many wrong names are told the nearest right one.
const MOST_ADVICE: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Manager,
    Lane(Lane),
    Pipeline(usize),
    Workload(usize),
}

#[derive(Clone)]
pub(super) struct RouteClaim {
    pub(super) owner: Owner,
    pub(super) layer: usize,
    pub(super) origin: Origin,
}

pub(super) struct Merged {
    pub(super) options: Options,
    pub(super) lanes: [Options; 4],
    pub(super) pipelines: Items,
    pub(super) workloads: Items,
    pub(super) defaults: Vec<RouteClaim>,
    pub(super) mappings: Vec<(Pattern, RouteClaim)>,
    is_running: bool,
    wrong_names: Cell<usize>,
}

pub(super) fn merge<'a>(
    layers: impl IntoIterator<Item = &'a Settings>,
    running: Option<&Plan>,
    problems: &mut Vec<Problem>,
) -> Merged {
    let entries_of =
        |(layer, it): (usize, &'a Settings)| it.entries.iter().map(move |it| (layer, it));
    let entries: Vec<_> = layers.into_iter().enumerate().flat_map(entries_of).collect();
    let mut merged = Merged::new(running.is_some());

    // Declarations go first, so that any setting can name any item.
    let mut declarations: Vec<_> = entries.iter().enumerate().collect();
    if let Some(running) = running {
        declarations.sort_by_cached_key(|(_, (_, entry))| former_place(entry, running));
    }
    let declared: HashMap<usize, Owner> = (declarations.into_iter())
        .filter_map(|(place, (_, entry))| Some((place, merged.declare(entry, problems)?)))
        .collect();
    merged.declare_adaptive();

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
    match reference {
        Reference::Added(name) | Reference::AddedLoosely(name) => {
            items.namesakes(name, reference.spelling()).next().unwrap_or(usize::MAX)
        }
        _ => 0,
    }
}

impl Reference {
    fn spelling(&self) -> Spelling {
        match self {
            Self::Loose(_) | Self::AddedLoosely(_) => Spelling::Loose,
            _ => Spelling::Exact,
        }
    }
}

impl Merged {
    fn new(is_running: bool) -> Self {
        Self {
            options: Options::default(),
            lanes: Default::default(),
            pipelines: Items::new("pipeline"),
            workloads: Items::new("workload"),
            defaults: Vec::new(),
            mappings: Vec::new(),
            is_running,
            wrong_names: Cell::new(0),
        }
    }

    fn declare(&mut self, entry: &Entry, problems: &mut Vec<Problem>) -> Option<Owner> {
        let (items, reference, owner): (_, _, fn(_) -> _) = match &entry.subject {
            Subject::Pipeline(new) => (&mut self.pipelines, new, Owner::Pipeline),
            Subject::Workload(new) => (&mut self.workloads, new, Owner::Workload),
            Subject::Manager | Subject::Lane(_) => return None,
        };
        let kind = items.kind();
        let (name, id, form, purpose) = match reference {
            Reference::Declared { name, id, form, purpose } => (name, id, *form, *purpose),
            Reference::Added(name) | Reference::AddedLoosely(name) => {
                let mut namesakes = items.namesakes(name, reference.spelling());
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
                (name, name, Form::Type, Purpose::Shared)
            }
            Reference::Named(_) | Reference::Loose(_) | Reference::Nth(_) => return None,
        };
        if name.is_empty() {
            problems.push(Problem::new(&entry.origin, format!("a {kind} needs a name")));
        }
        let place = items.push(Item {
            name: name.clone(),
            id: id.clone(),
            form,
            purpose,
            origin: entry.origin.clone(),
            options: Options::default(),
            target: Target::own_queue(Lane::BestEffort),
        });
        Some(owner(place))
    }

    /// It comes last, and yields its name to a program's own pipeline.
    fn declare_adaptive(&mut self) {
        let (name, id) = ("Adaptive", "workload::Adaptive");
        let is_taken = !self.pipelines.known_as(name, Spelling::Loose).is_empty();
        self.pipelines.push(Item {
            name: if is_taken { id } else { name }.to_owned(),
            id: id.to_owned(),
            form: Form::Type,
            purpose: Purpose::Adaptive,
            origin: Origin::Text("built in".into()),
            options: Options::default(),
            target: Target::own_queue(Lane::BestEffort),
        });
    }

    fn find(&self, subject: &Subject) -> Result<Owner, String> {
        Ok(match subject {
            Subject::Manager => Owner::Manager,
            Subject::Lane(lane) => Owner::Lane(*lane),
            Subject::Pipeline(which) => Owner::Pipeline(self.place(&self.pipelines, which)?),
            Subject::Workload(which) => Owner::Workload(self.place(&self.workloads, which)?),
        })
    }

    fn place(&self, items: &Items, reference: &Reference) -> Result<usize, String> {
        let name = match reference {
            Reference::Nth(index) => return Ok(*index),
            Reference::Named(name)
            | Reference::Loose(name)
            | Reference::Added(name)
            | Reference::AddedLoosely(name)
            | Reference::Declared { id: name, .. } => name,
        };
        items.find(name, reference.spelling()).map_err(|wrong| {
            let earlier = self.wrong_names.replace(self.wrong_names.get() + 1);
            items.explain(wrong, earlier < MOST_ADVICE)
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
            let claim = RouteClaim { owner, layer, origin: origin.clone() };
            if let Err(message) = self.apply(setting.clone(), claim) {
                problems.push(Problem::new(origin, message));
            }
        }
    }

    fn apply(&mut self, setting: Setting, claim: RouteClaim) -> Result<(), String> {
        match setting {
            Setting::Default(is_default) => {
                self.set(setting, claim.clone());
                if is_default {
                    self.defaults.push(claim);
                } else {
                    self.defaults.retain(|earlier| earlier.owner != claim.owner);
                }
            }
            Setting::Routes(route) | Setting::UnmapRoutes(route) => {
                self.mappings.push((Pattern::Route(route), claim));
            }
            Setting::Keys(key) | Setting::UnmapKeys(key) => {
                self.mappings.push((Pattern::Key(key), claim));
            }
            Setting::Pipeline(which) => {
                // A wrong name is reported here, and not again as a missing default.
                let found = self.place(&self.pipelines, &which);
                let which = found.as_ref().map_or(which, |index| Reference::Nth(*index));
                self.set(Setting::Pipeline(which), claim);
                found?;
            }
            setting => {
                if !(self.is_running && setting.is_pause()) {
                    setting.check_range()?;
                }
                self.set(setting, claim);
            }
        }
        Ok(())
    }

    fn set(&mut self, setting: Setting, claim: RouteClaim) {
        let options = match claim.owner {
            Owner::Manager => &mut self.options,
            Owner::Lane(lane) => &mut self.lanes[lane.index()],
            Owner::Pipeline(index) => &mut self.pipelines[index].options,
            Owner::Workload(index) => &mut self.workloads[index].options,
        };
        // Tuning that a lower layer gave an elastic limit goes with that limit.
        if setting == Setting::Elastic(false) {
            Key::of(&[Place::Elastic]).for_each(|key| options.unset(key));
        }
        options.set(setting, claim.origin);
    }
}
