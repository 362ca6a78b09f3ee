//! `WORKLOAD_*` variables. A name is the path to an option in the file, joined by `_`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::node::{Node, Value};
use super::schema::{self, OF_MANAGER, Reader, SECTIONS, Section, names};
use crate::config::problem::suggest;
use crate::config::{Origin, Problem, Reference, Settings, Subject};

const PREFIX: &str = "WORKLOAD_";
const FILE: &str = "config";

/// The variables with the prefix, by what follows it, in order of name.
pub(crate) struct Environment(Vec<(String, OsString)>);

impl Environment {
    pub(crate) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        // Deployment templates leave a variable empty to mean that it is not set.
        let set = variables.into_iter().filter(|(_, value)| !value.is_empty());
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
            let origin = Origin::text(&format!("${PREFIX}{name}"));
            let path = name.to_lowercase();
            let (subject, option, reader) = match (locate(&path), value.to_str()) {
                (Ok(None), _) => continue,
                (Ok(Some(found)), Some(_)) => found,
                (Ok(Some(_)), None) => {
                    problems.push(Problem::new(&origin, "the value is not Unicode text"));
                    continue;
                }
                (Err(message), _) => {
                    problems.push(Problem::new(&origin, message));
                    continue;
                }
            };
            let entries = &mut settings.entries;
            let place = entries.iter().position(|it| it.subject == subject).unwrap_or_else(|| {
                entries.push(schema::entry(subject, &origin));
                entries.len() - 1
            });
            let node = node(&value.to_string_lossy(), reader, &origin);
            reader.read(option, node, &mut entries[place], problems);
        }
        settings
    }
}

fn node(text: &str, reader: Reader, origin: &Origin) -> Node {
    let node = |value| Node { value, origin: origin.clone() };
    let scalar = |text: &str| node(Value::Scalar(text.trim().to_owned()));
    match reader {
        Reader::One(_) => scalar(text),
        Reader::Each(_) => {
            let items = text.split(',').filter(|item| !item.trim().is_empty());
            node(Value::List(items.map(scalar).collect()))
        }
    }
}

type Located = (Subject, &'static str, Reader);

/// The option that a variable sets. `None` if it sets none, and is not a slip either.
fn locate(path: &str) -> Result<Option<Located>, String> {
    if let Some(&(option, reader)) = OF_MANAGER.iter().find(|(option, _)| *option == path) {
        return Ok(Some((Subject::Manager, option, reader)));
    }
    for section in &SECTIONS {
        if let Some(rest) = path.strip_prefix(section.key).and_then(|it| it.strip_prefix('_')) {
            return locate_in(section, rest).map(Some);
        }
    }
    // Other software uses the prefix too (`WORKLOAD_IDENTITY_POOL`), so only near misses are errors.
    let whole_names = names(OF_MANAGER).chain([FILE]);
    let is_near = |name| strsim::damerau_levenshtein(name, path) <= 2;
    let sets_option = |it: &Section| split(it, path).is_some();
    let is_slip = whole_names.clone().any(is_near)
        || path.starts_with(FILE)
        || SECTIONS.iter().any(sets_option);
    if path == FILE || !is_slip {
        return Ok(None);
    }
    let forms = SECTIONS.iter().map(|it| format!("{}_<name>_<option>", it.key));
    let forms: Vec<_> = whole_names.map(str::to_owned).chain(forms).collect();
    Err(format!("unknown variable; {PREFIX} is followed by {}", forms.join(", ").to_uppercase()))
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
        let advice = suggest(tails.min_by_key(distance).unwrap_or(path), names(section.options));
        return Err(format!(
            "this does not end in a name and an option of {}; {advice}",
            section.key
        ));
    };
    let loosen = |reference| match reference {
        Reference::Named(name) => Reference::Loose(name),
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
