//! `WORKLOAD_*` variables. A name is the path to an option in the file, joined by `_`.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::mem::{Discriminant, discriminant};
use std::path::PathBuf;

use workload_options::{Key, Kind, Place};

use super::node::{Node, Value};
use super::schema::{self, OF_FLEET, OF_MANAGER, SECTIONS, Section, keys, names};
use super::variable::{clean, host_of_named_port, is_service_address, list};
use crate::config::problem::{fold, suggest};
use crate::config::{Entry, Origin, Problem, Reference, Settings, Subject};

const PREFIX: &str = "WORKLOAD_";
const FILE: &str = "config";
const SLIPS_FOR_FILE: [&str; 3] = ["config_file", "config_path", "configuration"];

/// The variables with the prefix, by what follows it, in order of name.
pub(crate) struct Environment(Vec<(String, OsString)>);

impl Environment {
    pub(crate) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut ours: Vec<_> = (variables.into_iter())
            .filter_map(|(name, value)| {
                Some((name.to_string_lossy().strip_prefix(PREFIX)?.to_owned(), clean(value)))
            })
            .collect();
        let all: HashSet<_> = ours.iter().map(|(name, _)| name.clone()).collect();
        let is_named_port = |name: &str| {
            let is_option = || locate(&name.to_lowercase()).is_ok();
            host_of_named_port(name).is_some_and(|host| all.contains(&host) || !is_option())
        };
        // Deployment templates leave a variable empty to mean that it is not set.
        ours.retain(|(name, value)| {
            !value.is_empty() && !is_service_address(name) && !is_named_port(name)
        });
        ours.sort();
        Self(ours)
    }

    pub(crate) fn file(&self) -> Option<PathBuf> {
        let found = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(FILE));
        found.map(|(_, path)| path.into())
    }

    pub(crate) fn read(&self, problems: &mut Vec<Problem>) -> Settings {
        let (mut entries, mut places) = (Vec::new(), HashMap::new());
        for (name, value) in &self.0 {
            let origin = origin(name);
            match assignment(name, value, &origin) {
                Ok(Some(((subject, key), node))) => {
                    let place = *places.entry(subject.clone()).or_insert_with(|| {
                        entries.push(schema::entry(subject, &origin));
                        entries.len() - 1
                    });
                    schema::read_option(key, node, &mut entries[place], problems);
                }
                Ok(None) => {}
                Err(message) => problems.push(Problem::new(&origin, message)),
            }
        }
        Settings { entries }
    }

    /// Reports the variables that set nothing, but were plainly meant to.
    pub(crate) fn find_slips(&self, layers: &[&Settings], problems: &mut Vec<Problem>) {
        let items = &declared(layers);
        for (name, _) in self.0.iter().filter(|(name, _)| is_slip(&name.to_lowercase(), items)) {
            let forms = SECTIONS.iter().map(|it| format!("{}_<name>_<option>", it.key));
            let forms = whole_names().map(str::to_owned).chain(forms);
            let forms: Vec<_> = forms.map(|it| format!("{PREFIX}{}", it.to_uppercase())).collect();
            let message = format!("unknown variable; the forms are {}", forms.join(", "));
            problems.push(Problem::new(&origin(name), message));
        }
    }
}

fn origin(name: &str) -> Origin {
    Origin::variable(&format!("{PREFIX}{name}"))
}

fn whole_names() -> impl Iterator<Item = &'static str> {
    names(OF_MANAGER).chain([FILE])
}

/// Other software uses the prefix too (`WORKLOAD_SQS_QUEUE`), so an option's name is not enough.
fn is_slip(path: &str, items: &Declared) -> bool {
    if path == FILE || !matches!(locate(path), Ok(None)) {
        return false;
    }
    let is_near = |a, b| strsim::damerau_levenshtein(a, b) <= 2;
    // The section is left out or misspelt.
    let names_an_item = |section: &Section| {
        let Some((middle, _)) = split(keys(section.options), path) else { return false };
        let misspelt = middle.split_once('_').filter(|(key, _)| is_near(*key, section.key));
        exists(section, middle, items)
            || misspelt.is_some_and(|(_, name)| exists(section, name, items))
    };
    SLIPS_FOR_FILE.contains(&path)
        || whole_names().any(|name| is_near(name, path))
        || SECTIONS.iter().any(names_an_item)
}

/// The kind and the folded name of each pipeline and workload.
type Declared = HashSet<(Discriminant<Subject>, String)>;

fn declared(layers: &[&Settings]) -> Declared {
    let declaration = |entry: &Entry| match &entry.subject {
        Subject::Pipeline(it) | Subject::Workload(it) => {
            Some((discriminant(&entry.subject), fold(it.new_name()?)))
        }
        Subject::Manager | Subject::Lane(_) => None,
    };
    layers.iter().flat_map(|layer| &layer.entries).filter_map(declaration).collect()
}

fn exists(section: &Section, name: &str, items: &Declared) -> bool {
    let Ok(wanted) = (section.subject)(name.to_owned()) else { return false };
    matches!(wanted, Subject::Lane(_)) || items.contains(&(discriminant(&wanted), fold(name)))
}

/// The option that a variable sets, and its value. `None` if it is in no section.
fn assignment(
    name: &str,
    value: &OsStr,
    origin: &Origin,
) -> Result<Option<(Located, Node)>, String> {
    let Some(located) = locate(&name.to_lowercase())? else { return Ok(None) };
    // Other software may have these names, so they are checked only if an item has `fleet`.
    let lossy = located.1.is_of(Place::Fleet).then(|| value.to_string_lossy());
    let text = lossy.as_deref().or(value.to_str()).ok_or("the value is not Unicode text")?;
    let node = |value| Node { value, origin: origin.clone() };
    let scalar = |text| node(Value::Scalar(text));
    let node = match located.1.kind() {
        Kind::Texts => node(Value::List(list(text)?.into_iter().map(scalar).collect())),
        _ => scalar(text.to_owned()),
    };
    Ok(Some((located, node)))
}

type Located = (Subject, Key);

/// The option that a variable sets. `None` if it is in no section.
fn locate(path: &str) -> Result<Option<Located>, String> {
    let of_fleet = || schema::find(OF_FLEET, path.strip_prefix("fleet_")?);
    if let Some(key) = schema::find(OF_MANAGER, path).or_else(of_fleet) {
        return Ok(Some((Subject::Manager, key)));
    }
    for section in &SECTIONS {
        if let Some(rest) = path.strip_prefix(section.key).and_then(|it| it.strip_prefix('_')) {
            return locate_in(section, rest).map(Some);
        }
    }
    Ok(None)
}

/// Splits `<name>_<option>`.
fn split(keys: impl Iterator<Item = Key>, path: &str) -> Option<(&str, Key)> {
    let splits =
        keys.filter_map(|key| Some((path.strip_suffix(key.name())?.strip_suffix('_')?, key)));
    splits.max_by_key(|(_, key)| key.name().len())
}

fn locate_in(section: &Section, path: &str) -> Result<Located, String> {
    let Some((name, key)) = split(keys(section.options), path) else {
        let tails = path.match_indices('_').map(|(at, _)| &path[at + 1..]).rev().take(3);
        let distance = |tail: &&str| {
            let each = names(section.options).map(|it| strsim::damerau_levenshtein(it, tail));
            each.min().map(|edits| edits * 100 / tail.len().max(1))
        };
        let advice = tails.clone().find_map(schema::advice).unwrap_or_else(|| {
            suggest(tails.min_by_key(distance).unwrap_or(path), names(section.options))
        });
        return Err(format!(
            "this does not end in a name and an option of {}; {advice}",
            section.key
        ));
    };
    let loosen = |reference| match reference {
        Reference::Named(name) => Reference::Loose(name),
        Reference::Added(name) => Reference::AddedLoosely(name),
        other => other,
    };
    let subject = (section.subject)(name.to_owned());
    let subject = match subject.map_err(|why| format!("{} {why}", section.key))? {
        Subject::Pipeline(reference) => Subject::Pipeline(loosen(reference)),
        Subject::Workload(reference) => Subject::Workload(loosen(reference)),
        other => other,
    };
    Ok((subject, key))
}
