//! The format: which tables there are, and which options each takes. Only ever add to it.

use workload_options::{Key, Kind, Place};

use super::node::{Node, Value};
use super::value::{FromValue, Parsed};
use crate::config::problem::suggest;
use crate::config::{Entry, Lane, Origin, Problem, Reference, Setting, Settings, Subject};

/// The places whose options a table takes.
pub(super) type Places = &'static [Place];

pub(super) const OF_MANAGER: Places = &[Place::Manager];
pub(super) const OF_FLEET: Places = &[Place::Fleet];
const OF_LANES: Places = &[Place::Lane];
const OF_PIPELINES: Places = &[Place::Pipeline];
const OF_WORKLOADS: Places = &[Place::Workload, Place::Elastic];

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
    pub(super) options: Places,
    pub(super) subject: fn(String) -> Parsed<Subject>,
}

pub(super) const SECTIONS: [Section; 5] = [
    Section {
        key: "lane",
        options: OF_LANES,
        subject: |name| Lane::read(&Value::Scalar(name)).map(Subject::Lane),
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

pub(super) fn keys(places: Places) -> impl Iterator<Item = Key> + Clone {
    Key::of(places).filter(|key| key.is_setting() && key.kind() != Kind::Function)
}

pub(super) fn names(places: Places) -> impl Iterator<Item = &'static str> + Clone {
    keys(places).map(Key::name_in_file)
}

pub(super) fn find(places: Places, name: &str) -> Option<Key> {
    keys(places).find(|key| key.name_in_file() == name)
}

/// Reads what it can, so that the names in it are checked too.
pub(super) fn read(document: Node, problems: &mut Vec<Problem>) -> Settings {
    let mut manager = entry(Subject::Manager, &document.origin);
    let mut entries = Vec::new();
    for (key, node) in table(document, "the configuration", problems) {
        if let Some(section) = SECTIONS.iter().find(|section| section.key == key) {
            entries.extend(section.read(node, problems));
        } else if key == "fleet" {
            let pairs = table(node, "fleet", problems);
            read_options(pairs, (OF_FLEET, "in fleet"), &mut manager, problems);
        } else if let Some(key) = find(OF_MANAGER, &key) {
            read_option(key, node, &mut manager, problems);
        } else {
            let known = names(OF_MANAGER)
                .chain(SECTIONS.iter().map(|section| section.key))
                .chain(["fleet"]);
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
            read_options(pairs, (options, &place), &mut entry, problems);
            entries.push(entry);
        }
        entries
    }
}

fn read_options(
    pairs: Vec<(String, Node)>,
    (options, place): (Places, &str),
    to: &mut Entry,
    problems: &mut Vec<Problem>,
) {
    for (option, node) in pairs {
        match find(options, &option) {
            Some(key) => read_option(key, node, to, problems),
            None => problems.push(unknown(&option, &node.origin, place, names(options))),
        }
    }
}

pub(super) fn read_option(key: Key, node: Node, to: &mut Entry, problems: &mut Vec<Problem>) {
    let nodes = match (key.kind(), node.value) {
        (Kind::Texts, Value::List(nodes)) => nodes,
        (Kind::Texts, Value::Null) => Vec::new(),
        (_, value) => vec![Node { value, origin: node.origin }],
    };
    for Node { value, origin } in nodes {
        match Setting::read(key, &value) {
            Ok(setting) => to.settings.push((setting, origin)),
            Err(why) => problems.push(Problem::new(&origin, format!("{} {why}", key.name()))),
        }
    }
}
