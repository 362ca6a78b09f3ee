//! The format: which tables there are, and which options each takes. Only ever add to it.

use super::node::{Node, Value};
use super::value::{Parsed, choice, duration, flag, number, optional, text};
use crate::config::problem::suggest;
use crate::config::{Entry, Lane, Origin, Problem, Reference, Setting, Settings, Subject};

#[derive(Clone, Copy)]
pub(super) enum Reader {
    One(fn(&Value) -> Parsed<Setting>),
    /// A setting for each text of a list.
    Each(fn(String) -> Setting),
}

use Reader::{Each, One};

pub(super) type Options = &'static [(&'static str, Reader)];

pub(super) const OF_MANAGER: Options = &[
    ("default_lane", One(|it| choice(it).map(Setting::DefaultLane))),
    ("unmap_routes", Each(Setting::UnmapRoute)),
    ("unmap_keys", Each(Setting::UnmapKey)),
];

const OF_LANES: Options = &[
    ("max_running", One(|it| number(it).map(Setting::MaxRunning))),
    ("stack_size", One(|it| number(it).map(Setting::StackSize))),
    ("nice", One(|it| number(it).map(Setting::Nice))),
    ("watchdog", One(|it| optional(it, duration).map(Setting::Watchdog))),
];

const OF_PIPELINES: Options = &[
    ("description", One(|it| text(it).map(Setting::Description))),
    ("lane", One(|it| choice(it).map(Setting::Lane))),
    ("default", One(|it| flag(it).map(Setting::Default))),
    ("core_threads", One(|it| number(it).map(Setting::CoreThreads))),
    ("max_concurrent", One(|it| number(it).map(Setting::MaxConcurrent))),
    ("keep_alive", One(|it| duration(it).map(Setting::KeepAlive))),
    ("queue", One(|it| choice(it).map(Setting::Queue))),
    ("max_queue_depth", One(|it| number(it).map(Setting::MaxQueueDepth))),
    ("when_full", One(|it| choice(it).map(Setting::WhenFull))),
    ("max_latency", One(|it| optional(it, duration).map(Setting::MaxLatency))),
    ("max_per_tenant", One(|it| optional(it, number).map(Setting::MaxPerTenant))),
    ("routes", Each(Setting::Route)),
    ("keys", Each(Setting::Key)),
];

const OF_WORKLOADS: Options = &[
    ("pipeline", One(|it| text(it).map(Reference::Named).map(Setting::Pipeline))),
    ("max_concurrent", One(|it| number(it).map(Setting::MaxConcurrent))),
    ("priority", One(|it| number(it).map(Setting::Priority))),
    ("weight", One(|it| number(it).map(Setting::Weight))),
    ("invocation", One(|it| choice(it).map(Setting::Invocation))),
    ("elastic", One(|it| flag(it).map(Setting::Elastic))),
    ("min_concurrent", One(|it| number(it).map(Setting::MinConcurrent))),
    ("initial_concurrent", One(|it| number(it).map(Setting::InitialConcurrent))),
    ("target_latency", One(|it| optional(it, duration).map(Setting::TargetLatency))),
    ("routes", Each(Setting::Route)),
    ("keys", Each(Setting::Key)),
];

/// What to write instead of a name that people try.
pub(super) fn advice(tried: &str) -> Option<String> {
    let advice = match tried {
        "max_threads" => "the limit is \"max_concurrent\", and a lane's is \"max_running\"",
        "default_pipeline" => "set \"default\" to true on the pipeline",
        _ => return None,
    };
    Some(advice.to_owned())
}

/// A table of named tables. It is called as the builder's method is.
pub(super) struct Section {
    pub(super) key: &'static str,
    pub(super) options: Options,
    pub(super) subject: fn(String) -> Parsed<Subject>,
}

pub(super) const SECTIONS: [Section; 5] = [
    Section {
        key: "lane",
        options: OF_LANES,
        subject: |name| choice::<Lane>(&Value::Scalar(name)).map(Subject::Lane),
    },
    Section {
        key: "pipeline",
        options: OF_PIPELINES,
        subject: |name| Ok(Subject::Pipeline(Reference::Named(name))),
    },
    Section {
        key: "add_pipeline",
        options: OF_PIPELINES,
        subject: |name| Ok(Subject::Pipeline(Reference::Added(name))),
    },
    Section {
        key: "workload",
        options: OF_WORKLOADS,
        subject: |name| Ok(Subject::Workload(Reference::Named(name))),
    },
    Section {
        key: "add_workload",
        options: OF_WORKLOADS,
        subject: |name| Ok(Subject::Workload(Reference::Added(name))),
    },
];

pub(super) fn names(options: Options) -> impl Iterator<Item = &'static str> + Clone {
    options.iter().map(|(name, _)| *name)
}

pub(super) fn find(options: Options, name: &str) -> Option<Reader> {
    options.iter().find(|(known, _)| *known == name).map(|(_, reader)| *reader)
}

/// Reads what it can, so that the names in it are checked too.
pub(super) fn read(document: Node, problems: &mut Vec<Problem>) -> Settings {
    let mut manager = entry(Subject::Manager, &document.origin);
    let mut entries = Vec::new();
    for (key, node) in table(document, "the configuration", problems) {
        if let Some(section) = SECTIONS.iter().find(|section| section.key == key) {
            entries.extend(section.read(node, problems));
        } else if let Some(reader) = find(OF_MANAGER, &key) {
            reader.read(&key, node, &mut manager, problems);
        } else {
            let known = names(OF_MANAGER).chain(SECTIONS.iter().map(|section| section.key));
            problems.push(unknown(&key, &node.origin, "at the top level", known));
        }
    }
    entries.push(manager);
    Settings { entries }
}

pub(super) fn entry(subject: Subject, origin: &Origin) -> Entry {
    Entry { subject, origin: origin.clone(), settings: Vec::new() }
}

fn table(node: Node, what: &str, problems: &mut Vec<Problem>) -> Vec<(String, Node)> {
    match node.value {
        Value::Table(pairs) => return pairs,
        Value::Null => {}
        other => {
            let message = format!(
                "{what} must be a table, not {}; options go under a heading like [pipeline.Name]",
                other.describe()
            );
            problems.push(Problem::new(&node.origin, message));
        }
    }
    Vec::new()
}

fn unknown<'a>(
    key: &str,
    origin: &Origin,
    place: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Problem {
    let advice = advice(key).unwrap_or_else(|| suggest(key, known.clone()));
    let known = known.collect::<Vec<_>>().join(", ");
    Problem::new(origin, format!("unknown key {key:?} {place}; {advice} (the keys are {known})"))
}

impl Section {
    fn read(&self, node: Node, problems: &mut Vec<Problem>) -> Vec<Entry> {
        let Self { key, options, subject } = self;
        let mut entries = Vec::<Entry>::new();
        for (name, node) in table(node, key, problems) {
            let origin = node.origin.clone();
            let is_table = matches!(node.value, Value::Table(_) | Value::Null);
            let pairs = table(node, &format!("{key} {name:?}"), problems);
            if !is_table {
                continue;
            }
            let place = format!("in {key} {name:?}");
            let mut entry = match subject(name) {
                Ok(subject) => entry(subject, &origin),
                Err(why) => {
                    problems.push(Problem::new(&origin, format!("{key} {why}")));
                    continue;
                }
            };
            // Only a lane's name has several spellings.
            if let Subject::Lane(lane) = entry.subject
                && let Some(first) = entries.iter().find(|other| other.subject == entry.subject)
            {
                let message = format!("lane {lane} has a table already ({})", first.origin);
                problems.push(Problem::new(&origin, message));
            }
            for (option, node) in pairs {
                match find(options, &option) {
                    Some(reader) => reader.read(&option, node, &mut entry, problems),
                    None => problems.push(unknown(&option, &node.origin, &place, names(options))),
                }
            }
            entries.push(entry);
        }
        entries
    }
}

impl Reader {
    pub(super) fn read(self, name: &str, node: Node, to: &mut Entry, problems: &mut Vec<Problem>) {
        let nodes = match (self, node.value) {
            (Each(_), Value::List(nodes)) => nodes,
            (Each(_), Value::Null) => Vec::new(),
            (_, value) => vec![Node { value, origin: node.origin }],
        };
        for Node { value, origin } in nodes {
            let parsed = match self {
                One(parse) => parse(&value),
                Each(setting) => text(&value).map(setting),
            };
            match parsed {
                Ok(setting) => to.settings.push((setting, origin)),
                Err(why) => problems.push(Problem::new(&origin, format!("{name} {why}"))),
            }
        }
    }
}
