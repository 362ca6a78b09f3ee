//! New values for some of an item's options, each with its reason.

use std::fmt::{self, Display};

use workload_options::Key;

use super::print::heading;
use super::{Item, Items, Origin, Plan};

pub(crate) struct Edit<'a> {
    /// All of the item's kind.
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

impl<'a> Edit<'a> {
    pub(crate) fn of_pipeline(plan: &'a Plan, item: &'a Item) -> Self {
        Self {
            items: &plan.pipelines,
            item,
            label: &plan.pipeline(item.target).label,
            values: Vec::new(),
        }
    }

    pub(crate) fn of_workload(plan: &'a Plan, item: &'a Item) -> Self {
        Self {
            items: &plan.workloads,
            item,
            label: &plan.workload(item.target).label,
            values: Vec::new(),
        }
    }

    pub(crate) fn set(&mut self, key: Key, toml: impl Display, reason: impl Into<String>) {
        self.values.push(NewValue { key, toml: toml.to_string(), reason: reason.into() });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty()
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
