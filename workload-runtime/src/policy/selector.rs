//! Who gets a lane's next free shared thread.

use std::collections::HashMap;
use std::time::Duration;

use super::Contender;

/// The most thread time that a queue brings with it when it begins to contend.
const MAX_DEBT: Duration = Duration::from_secs(1);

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

/// Divides thread time in given proportions among those who want it.
///
/// Whoever is not named has a share of 1. Time that a pipeline leaves unused is not saved up, and
/// of what it uses while it asks for no shared thread, at most a second is held against it.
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
    thread_time: Option<Duration>,
    seen_in_round: Option<u64>,
}

impl Default for Account {
    fn default() -> Self {
        Self { share: 1, due: 0.0, thread_time: None, seen_in_round: None }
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

impl Account {
    /// Time used before the selector first saw it is not counted.
    fn charge(&mut self, thread_time: Duration) {
        let before = self.thread_time.replace(thread_time).unwrap_or(thread_time);
        self.due += self.cost(thread_time.saturating_sub(before));
    }

    fn cost(&self, time: Duration) -> f64 {
        time.as_secs_f64() / f64::from(self.share)
    }
}

impl RightsSelector for TargetShares {
    fn select(&mut self, contenders: &[Contender<'_>]) -> usize {
        let last_round = Some(self.round);
        self.round += 1;
        let round = Some(self.round);

        // Those who were contending already set the level at which the others join.
        let mut lowest = None;
        for contender in contenders {
            let account = self.account(contender.pipeline);
            if account.share > 0 {
                account.charge(contender.thread_time);
                if account.seen_in_round == last_round {
                    lowest = Some(account.due.min(lowest.unwrap_or(account.due)));
                }
            }
        }
        let level = lowest.unwrap_or(self.front);

        let mut best = None;
        for (index, contender) in contenders.iter().enumerate() {
            let account = self.account(contender.pipeline);
            if account.share == 0 {
                continue;
            }
            if std::mem::replace(&mut account.seen_in_round, round) != last_round {
                account.due = account.due.clamp(level, level + account.cost(MAX_DEBT));
            }
            if best.is_none_or(|(_, due)| account.due < due) {
                best = Some((index, account.due));
            }
        }
        let chosen;
        (chosen, self.front) = best.unwrap_or((0, level));
        chosen
    }
}
