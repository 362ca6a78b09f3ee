//! What an observed pipeline remembers of the overloads that it has let through.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use super::overloads::{CALM, MOST_OVERLOADS};
use crate::clock::{Clock, Nanos};

/// Work that has waited this long shows an overload, even if no limit would have refused it.
const LONG_WAIT: Nanos = 5_000_000_000;

/// A stretch of time in which observed limits would have refused work, or in which the work of an observed pipeline
/// waited for five seconds or more. It has no pause of five seconds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ObservedOverload {
    /// Its first sign.
    pub began: SystemTime,
    /// Its last sign so far.
    pub ended: SystemTime,
    /// Whether that was less than five seconds ago.
    pub is_ongoing: bool,
    /// The work that would have been refused. It is an estimate.
    pub would_refuse: u64,
    /// The longest that work has waited, if that is five seconds or more.
    pub longest_wait: Option<Duration>,
}

#[derive(Clone, Copy)]
struct Episode {
    began: Nanos,
    ended: Nanos,
    would_refuse: u64,
    longest_wait: Option<Nanos>,
}

/// The latest first.
#[derive(Clone, Default)]
pub(crate) struct ObservedLog(VecDeque<Episode>);

impl ObservedLog {
    fn episode(&mut self, began: Nanos, now: Nanos) -> &mut Episode {
        if self.0.front().is_none_or(|last| began >= last.ended + CALM) {
            self.0.truncate(MOST_OVERLOADS - 1);
            self.0.push_front(Episode { began, ended: now, would_refuse: 0, longest_wait: None });
        }
        self.0[0].ended = now;
        &mut self.0[0]
    }

    pub(super) fn would_refuse(&mut self, now: Nanos) {
        self.episode(now, now).would_refuse += 1;
    }

    /// Work has waited from `since` until now.
    pub(crate) fn waited(&mut self, since: Nanos, now: Nanos) {
        if now >= since + LONG_WAIT {
            let longest = &mut self.episode(since, now).longest_wait;
            *longest = Some(now - since).max(*longest);
        }
    }

    pub(crate) fn overloads(&self, clock: &Clock, now: Nanos) -> Vec<ObservedOverload> {
        let describe = |it: &Episode| ObservedOverload {
            began: clock.system_time(it.began),
            ended: clock.system_time(it.ended),
            is_ongoing: now - it.ended < CALM,
            would_refuse: it.would_refuse,
            longest_wait: it.longest_wait.map(Duration::from_nanos),
        };
        self.0.iter().map(describe).collect()
    }
}
