//! `WORKLOAD_*` variables. A name is the path to an option in the file, joined by `_`.

use std::ffi::{OsStr, OsString};
use std::mem::discriminant;
use std::path::PathBuf;

use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::node::{Node, Value};
use super::schema::{self, OF_MANAGER, Reader, SECTIONS, Section, names};
use crate::config::problem::{fold, suggest};
use crate::config::{Entry, Origin, Problem, Reference, Settings, Subject};

const PREFIX: &str = "WORKLOAD_";
const FILE: &str = "config";
const SLIPS_FOR_FILE: [&str; 3] = ["config_file", "config_path", "configuration"];

/// The variables with the prefix, by what follows it, in order of name.
pub(crate) struct Environment(Vec<(String, OsString)>);

impl Environment {
    pub(crate) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        // Deployment templates leave a variable empty to mean that it is not set.
        let set =
            variables.into_iter().filter(|(_, value)| !value.to_string_lossy().trim().is_empty());
        let mut ours: Vec<_> = set
            .filter_map(|(name, value)| {
                Some((name.to_string_lossy().strip_prefix(PREFIX)?.to_owned(), value))
            })
            .collect();
        ours.sort();
        Self(ours)
    }

    pub(crate) fn file(&self) -> Option<PathBuf> {
        let found = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(FILE));
        found.map(|(_, path)| path.into())
    }

    pub(crate) fn read(&self, problems: &mut Vec<Problem>) -> Settings {
        let mut settings = Settings::new();
        for (name, value) in &self.0 {
            let origin = origin(name);
            if let Err(message) = set(name, value, &origin, &mut settings.entries, problems) {
                problems.push(Problem::new(&origin, message));
            }
        }
        settings
    }

    /// Reports the variables that set nothing, but were plainly meant to.
    pub(crate) fn find_slips(&self, layers: &[&Settings], problems: &mut Vec<Problem>) {
        for (name, _) in self.0.iter().filter(|(name, _)| is_slip(&name.to_lowercase(), layers)) {
            let forms = SECTIONS.iter().map(|it| format!("{}_<name>_<option>", it.key));
            let forms = whole_names().map(str::to_owned).chain(forms);
            let forms: Vec<_> = forms.map(|it| format!("{PREFIX}{}", it.to_uppercase())).collect();
            let message = format!("unknown variable; the forms are {}", forms.join(", "));
            problems.push(Problem::new(&origin(name), message));
        }
    }
}

fn origin(name: &str) -> Origin {
    Origin::text(&format!("${PREFIX}{name}"))
}

fn whole_names() -> impl Iterator<Item = &'static str> {
    names(OF_MANAGER).chain([FILE])
}

/// Other software uses the prefix too (`WORKLOAD_SQS_QUEUE`), so an option's name is not enough.
fn is_slip(path: &str, layers: &[&Settings]) -> bool {
    if path == FILE || !matches!(locate(path), Ok(None)) {
        return false;
    }
    let is_near = |a, b| strsim::damerau_levenshtein(a, b) <= 2;
    // The section is left out or misspelt.
    let names_an_item = |section: &Section| {
        let Some((middle, ..)) = split(section, path) else { return false };
        let misspelt = middle.split_once('_').filter(|(key, _)| is_near(*key, section.key));
        exists(section, middle, layers)
            || misspelt.is_some_and(|(_, name)| exists(section, name, layers))
    };
    SLIPS_FOR_FILE.contains(&path)
        || whole_names().any(|name| is_near(name, path))
        || SECTIONS.iter().any(names_an_item)
}

fn exists(section: &Section, name: &str, layers: &[&Settings]) -> bool {
    let Ok(wanted) = (section.subject)(name.to_owned()) else { return false };
    let declares_it = |entry: &Entry| match &entry.subject {
        other if discriminant(other) != discriminant(&wanted) => false,
        Subject::Pipeline(it) | Subject::Workload(it) => {
            it.new_name().is_some_and(|new| fold(new) == fold(name))
        }
        Subject::Manager | Subject::Lane(_) => false,
    };
    matches!(wanted, Subject::Lane(_)) || layers.iter().flat_map(|it| &it.entries).any(declares_it)
}

fn set(
    name: &str,
    value: &OsStr,
    origin: &Origin,
    entries: &mut Vec<Entry>,
    problems: &mut Vec<Problem>,
) -> Result<(), String> {
    let Some((subject, option, reader)) = locate(&name.to_lowercase())? else { return Ok(()) };
    let text = value.to_str().ok_or("the value is not Unicode text")?.trim();
    let node = |value| Node { value, origin: origin.clone() };
    let scalar = |text| node(Value::Scalar(text));
    let node = match reader {
        Reader::One(_) => scalar(text.to_owned()),
        Reader::Each(_) => node(Value::List(list(text)?.into_iter().map(scalar).collect())),
    };
    let place = entries.iter().position(|it| it.subject == subject).unwrap_or_else(|| {
        entries.push(schema::entry(subject, origin));
        entries.len() - 1
    });
    reader.read(option, node, &mut entries[place], problems);
    Ok(())
}

/// `a, b`, or `["a", "b"]` as in the file.
fn list(text: &str) -> Result<Vec<String>, String> {
    if !text.starts_with('[') {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        return Ok(items.map(str::to_owned).collect());
    }
    ValueDeserializer::parse(text)
        .and_then(Vec::deserialize)
        .map_err(|error| format!("a list is written a, b or [\"a\", \"b\"]: {}", error.message()))
}

type Located = (Subject, &'static str, Reader);

/// The option that a variable sets. `None` if it is in no section.
fn locate(path: &str) -> Result<Option<Located>, String> {
    if let Some(&(option, reader)) = OF_MANAGER.iter().find(|(option, _)| *option == path) {
        return Ok(Some((Subject::Manager, option, reader)));
    }
    for section in &SECTIONS {
        if let Some(rest) = path.strip_prefix(section.key).and_then(|it| it.strip_prefix('_')) {
            return locate_in(section, rest).map(Some);
        }
    }
    Ok(None)
}

/// Splits `<name>_<option>`.
fn split<'a>(section: &Section, path: &'a str) -> Option<(&'a str, &'static str, Reader)> {
    let splits = section.options.iter().filter_map(|&(option, reader)| {
        Some((path.strip_suffix(option)?.strip_suffix('_')?, option, reader))
    });
    splits.max_by_key(|(_, option, _)| option.len())
}

fn locate_in(section: &Section, path: &str) -> Result<Located, String> {
    let Some((name, option, reader)) = split(section, path) else {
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
    Ok((subject, option, reader))
}
