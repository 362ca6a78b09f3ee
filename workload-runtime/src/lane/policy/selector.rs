//! Who gets a lane's next free shared thread.

use std::collections::HashMap;
use std::time::Duration;

use super::Contender;

/// Chooses who gets the next free shared thread. Core threads are not its to give.
///
/// It runs under the lane's lock, so it must be quick. One that panics, calls the manager or
/// answers out of range is reported and removed.
pub trait RightsSelector: Send + 'static {
    /// Returns an index into `contenders`, which are never none. They come in turn: the first has
    /// gone longest without being chosen.
    fn select(&mut self, contenders: &[Contender<'_>]) -> usize;
}

impl<F: FnMut(&[Contender<'_>]) -> usize + Send + 'static> RightsSelector for F {
    fn select(&mut self, contenders: &[Contender<'_>]) -> usize {
        self(contenders)
    }
}

/// Each contender in turn. This is what a lane does with no selector.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundRobin;

impl RightsSelector for RoundRobin {
    fn select(&mut self, _: &[Contender<'_>]) -> usize {
        0
    }
}

/// Divides thread time in given proportions among those who want it.
///
/// Whoever is not named has a share of 1. Time that a pipeline leaves unused is not saved up.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TargetShares {
    pipelines: HashMap<String, Account>,
    own_queue: Account,
    round: u64,
    /// The `due` of the last one chosen.
    front: f64,
}

#[derive(Clone, Debug)]
struct Account {
    share: u32,
    /// Thread time over share, on a scale common to all. The lowest goes next.
    due: f64,
    thread_time: Duration,
    seen_in_round: u64,
}

impl Default for Account {
    fn default() -> Self {
        Self { share: 1, due: 0.0, thread_time: Duration::ZERO, seen_in_round: 0 }
    }
}

impl TargetShares {
    /// Equal shares.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a pipeline's share. With 0 it gets only threads that nobody else wants.
    pub fn pipeline(mut self, name: &str, share: u32) -> Self {
        self.account(Some(name)).share = share;
        self
    }

    /// Sets the share of the lane's own queue, of schedulables and producers.
    pub fn own_queue(mut self, share: u32) -> Self {
        self.own_queue.share = share;
        self
    }

    fn account(&mut self, pipeline: Option<&str>) -> &mut Account {
        let Some(name) = pipeline else { return &mut self.own_queue };
        if !self.pipelines.contains_key(name) {
            self.pipelines.insert(name.to_owned(), Account::default());
        }
        self.pipelines.get_mut(name).expect("it was just inserted")
    }
}

impl RightsSelector for TargetShares {
    fn select(&mut self, contenders: &[Contender<'_>]) -> usize {
        self.round += 1;
        let (round, front) = (self.round, self.front);
        let mut best = (0, f64::INFINITY);
        for (index, contender) in contenders.iter().enumerate() {
            let account = self.account(contender.pipeline);
            let before = std::mem::replace(&mut account.thread_time, contender.thread_time);
            let last_seen = std::mem::replace(&mut account.seen_in_round, round);
            if account.share == 0 {
                continue;
            }
            // Time used before this selector was set is not held against anyone.
            if last_seen > 0 {
                let used = contender.thread_time.saturating_sub(before);
                account.due += used.as_secs_f64() / f64::from(account.share);
            }
            account.due = account.due.max(front);
            if account.due < best.1 {
                best = (index, account.due);
            }
        }
        if best.1.is_finite() {
            self.front = best.1;
        }
        best.0
    }
}
