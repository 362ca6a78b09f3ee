//! A copy of a workload's limits, and the names of those copies.
//!
//! Nothing is forgotten by a timer. Each new name looks at a few old ones, and takes the place of one
//! that has long been idle or, if the workload has its fill, of any that is idle.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::breaker::{Breaker, BreakerPlan};
use super::pause::Pause;
use super::retry_budget::RetryBudget;
use super::slots::PartitionSlots;
use crate::clock::Nanos;
use crate::index::{PartitionKey, WorkloadIndex};
use crate::name::NameHash;

/// How many a workload has at once. Further names share one more, but for their rates.
const MOST: usize = 10_000;
/// An idle one is kept for as long as a breaker looks back.
const KEPT_FOR: Nanos = 60_000_000_000;
const LOOKED_AT: usize = 8;

pub(super) struct Partition {
    pub(super) workload: WorkloadIndex,
    pub(super) slots: PartitionSlots,
    pub(super) breaker: Breaker,
    pub(super) pause: Pause,
    pub(super) retry_budget: Option<Box<RetryBudget>>,
    /// Whether the adaptive layer's controller knows it.
    pub(super) is_route: bool,
    /// Before then, no blocked executor is reported for it.
    pub(super) quiet_until: Nanos,
    /// The start of its name, for reports. The work that names none, or one too many, has none.
    pub(super) name: Option<Arc<str>>,
    /// The accepted work in it.
    pub(super) users: usize,
    pub(super) last_used: Nanos,
}

/// What would be lost if an idle partition were forgotten.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Memory {
    None,
    /// It is kept while there is room.
    Useful,
    Needed,
}

impl Partition {
    pub(super) fn new(workload: WorkloadIndex, slots: PartitionSlots, now: Nanos) -> Self {
        Self {
            workload,
            slots,
            breaker: Breaker::new(0),
            pause: Pause::default(),
            retry_budget: None,
            is_route: false,
            quiet_until: 0,
            name: None,
            users: 0,
            last_used: now,
        }
    }

    fn memory(&self, breaker: Option<BreakerPlan>, now: Nanos) -> Memory {
        let has_retried = self.retry_budget.as_ref().is_some_and(|it| it.is_in_use(now));
        breaker
            .map_or(Memory::None, |plan| self.breaker.memory(plan, now))
            .max(if has_retried { Memory::Useful } else { Memory::None })
            .max(self.pause.memory(now))
    }
}

/// Those of one workload.
#[derive(Default)]
pub(super) struct Names {
    keys: FxHashMap<NameHash, PartitionKey>,
    /// The same, to be looked at in turn.
    ring: Vec<(NameHash, PartitionKey)>,
    next: usize,
    shared: Option<PartitionKey>,
}

/// Where a new name goes.
pub(super) enum Opening {
    Own(PartitionKey),
    /// With all further names, in a partition that is yet to be made.
    FirstShared(PartitionKey),
    Shared(PartitionKey),
}

impl Names {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.ring.len()
    }

    #[inline]
    pub(super) fn find(&self, name: NameHash) -> Option<PartitionKey> {
        self.keys.get(&name).copied()
    }

    /// The key is that of a partition to be replaced, or the next after `all`.
    pub(super) fn add(
        &mut self,
        name: NameHash,
        all: &[Partition],
        breaker: Option<BreakerPlan>,
        now: Nanos,
    ) -> Opening {
        let (count, new) = (self.ring.len(), PartitionKey::new(all.len()));
        let (kept_for, most) =
            if count < MOST { (KEPT_FOR, Memory::None) } else { (0, Memory::Useful) };
        let partition = |place: &usize| &all[self.ring[*place].1.get()];
        let is_idle = |it: &Partition| {
            it.users == 0 && now - it.last_used >= kept_for && it.memory(breaker, now) <= most
        };
        let looked_at = (0..count.min(LOOKED_AT)).map(|step| (self.next + step) % count);
        let idle =
            looked_at.filter(|it| is_idle(partition(it))).min_by_key(|it| partition(it).last_used);
        self.next = (self.next + LOOKED_AT) % count.max(1);
        let key = match (idle, self.shared) {
            (Some(place), _) => {
                self.keys.remove(&std::mem::replace(&mut self.ring[place].0, name));
                self.ring[place].1
            }
            _ if count < MOST => {
                self.ring.push((name, new));
                new
            }
            (None, Some(shared)) => return Opening::Shared(shared),
            (None, None) => return Opening::FirstShared(*self.shared.insert(new)),
        };
        self.keys.insert(name, key);
        Opening::Own(key)
    }
}
