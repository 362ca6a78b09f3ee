//! The last few changes of a manager's configuration.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use super::live::Live;
use crate::config::{ConfigError, differences};
use crate::report::snapshot::ConfigChange;

/// Of accepted changes, and of refused ones, so that a stream of the one does not hide the other.
const MOST_CHANGES: usize = 16;
pub(super) const RELOAD: &str = "reload";
const MOST_DETAILS: usize = 10;
const LONGEST_DETAIL: usize = 500;

#[derive(Default)]
pub(super) struct History(Mutex<Changes>);

#[derive(Clone, Default)]
pub(super) struct Changes {
    /// The latest first.
    pub(super) all: Vec<ConfigChange>,
    pub(super) failed_reload: Option<ConfigChange>,
}

impl History {
    pub(super) fn accepted(&self, at: SystemTime, call: &'static str, old: &Live, new: &Live) {
        let [before, after] = [old, new].map(|live| {
            let mappings =
                live.router.in_force.iter().filter_map(|it| Some((&it.pattern, it.target?)));
            mappings.collect::<Vec<_>>()
        });
        let (known, kept) = (
            HashSet::<_>::from_iter(&before),
            HashSet::<_>::from_iter(after.iter().map(|it| it.0)),
        );
        let mapped = after.iter().filter(|it| !known.contains(it));
        let mapped = mapped
            .map(|(pattern, target)| format!("{pattern} maps to {}", new.plan.describe(*target)));
        let unmapped = before
            .iter()
            .filter(|it| !kept.contains(it.0))
            .map(|it| format!("{} is unmapped", it.0));
        self.add(at, call, true, differences(&old.plan, &new.plan).chain(mapped).chain(unmapped));
    }

    pub(super) fn refused(&self, at: SystemTime, call: &'static str, error: &ConfigError) {
        self.add(at, call, false, error.problems());
    }

    fn add(
        &self,
        at: SystemTime,
        call: &'static str,
        is_accepted: bool,
        mut all: impl Iterator<Item = String>,
    ) {
        let first = all.by_ref().take(MOST_DETAILS);
        let mut details = Vec::from_iter(first.map(|it| it.chars().take(LONGEST_DETAIL).collect()));
        details.extend(all.next().map(|_| "and more".to_owned()));
        let Changes { all: changes, failed_reload } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if call == RELOAD && failed_reload.take().is_some() && details.is_empty() {
            details.push("the file is good again, and changes nothing".to_owned());
        }
        if details.is_empty() {
            return;
        }
        changes.insert(0, ConfigChange { at, call, is_accepted, details });
        if call == RELOAD && !is_accepted {
            *failed_reload = Some(changes[0].clone());
        }
        let mut alike =
            (0..changes.len()).filter(|place| changes[*place].is_accepted == is_accepted);
        if let Some(oldest) = alike.nth(MOST_CHANGES) {
            changes.remove(oldest);
        }
    }

    pub(super) fn changes(&self) -> Changes {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
