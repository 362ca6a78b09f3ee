//! New values for some of an item's options, each with its reason.

use std::fmt::{self, Display};

use workload_options::Key;

use super::print::heading;
use super::{Item, Items, Origin};

pub(crate) struct Edit<'a> {
    pub(super) items: &'a Items,
    pub(super) item: &'a Item,
    pub(super) label: &'a str,
    pub(super) values: Vec<NewValue>,
}

pub(super) struct NewValue {
    pub(super) key: Key,
    pub(super) toml: String,
    pub(super) reason: String,
}

/// A configuration file with edits in it.
#[derive(Clone)]
pub(crate) struct EditedFile {
    pub(crate) whole: String,
    /// For pages and logs. It lacks where people keep secrets: their comments, and the address of a fleet's store.
    pub(crate) shown: String,
}

impl EditedFile {
    /// Where there was no file.
    pub(crate) fn of_edits(edits: &[Edit<'_>]) -> Self {
        let tables = String::from_iter(edits.iter().map(Edit::to_string));
        Self { whole: tables.clone(), shown: tables }
    }
}

impl<'a> Edit<'a> {
    /// `item` is one of `items`, which are all of its kind.
    pub(crate) fn new(items: &'a Items, item: &'a Item, label: &'a str) -> Self {
        Self { items, item, label, values: Vec::new() }
    }

    pub(crate) fn set(&mut self, key: Key, toml: impl Display, reason: impl Into<String>) {
        self.values.push(NewValue { key, toml: toml.to_string(), reason: reason.into() });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub(crate) fn sets(&self, key: Key) -> bool {
        self.values.iter().any(|it| it.key == key)
    }

    /// Of the values that it replaces.
    pub(crate) fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.values.iter().filter_map(|it| self.item.options.origin(it.key))
    }
}

impl NewValue {
    /// What follows the value on its line.
    pub(super) fn comment(&self) -> String {
        let width = 25_usize.saturating_sub(self.key.name().len() + self.toml.len());
        format!("{:width$} # {}", "", self.reason)
    }
}

/// A table of a configuration file.
impl Display for Edit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{}", heading(self.items.kind(), self.label, self.item))?;
        self.values
            .iter()
            .try_for_each(|it| writeln!(f, "{} = {}{}", it.key.name(), it.toml, it.comment()))
    }
}
