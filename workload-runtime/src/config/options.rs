//! The options of one manager, lane, pipeline or workload.

use std::collections::BTreeMap;

use workload_options::Key;

use super::{Origin, Setting};

#[derive(Clone, Default)]
pub(crate) struct Options {
    set: BTreeMap<Key, (Setting, Origin)>,
    /// The defaults that depend on something else.
    derived: BTreeMap<Key, Setting>,
}

impl Options {
    pub(super) fn set(&mut self, setting: Setting, origin: Origin) {
        self.set.insert(setting.key(), (setting, origin));
    }

    pub(super) fn unset(&mut self, key: Key) {
        self.set.remove(&key);
    }

    /// The first default that it is given holds.
    pub(super) fn default_to(&mut self, setting: Setting) {
        self.derived.entry(setting.key()).or_insert(setting);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.set.is_empty()
    }

    /// Where it was set, if it was.
    pub(crate) fn origin(&self, key: Key) -> Option<&Origin> {
        self.set.get(&key).map(|(_, origin)| origin)
    }

    /// What was set, or else the default, if there is one.
    pub(crate) fn get(&self, key: Key) -> Option<Setting> {
        let own = self.set.get(&key).map(|(setting, _)| setting).or(self.derived.get(&key));
        own.cloned().or_else(|| Setting::default_of(key))
    }
}

/// The typed value of an option, if it is set or has a default.
macro_rules! option {
    ($options:expr, $key:ident) => {
        match $options.get(workload_options::Key::$key) {
            Some($crate::config::Setting::$key(value)) => Some(value),
            _ => None,
        }
    };
}
pub(crate) use option;
