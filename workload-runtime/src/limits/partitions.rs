//! The names of a pipeline's partitions.
//!
//! Nothing is forgotten by a timer. Each new name looks at a few old ones, and takes the place of one
//! that has long been idle or, if the workload has its fill, of any that is idle.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::index::{PartitionKey, WorkloadIndex};
use crate::name::{NameHash, PartitionName};
use crate::report::shortened;

/// How many a workload has at once. Further names share one more, but for their rates.
const MOST: usize = 10_000;
/// An idle one is kept for as long as a breaker looks back.
const KEPT_FOR: Nanos = 60_000_000_000;
const LOOKED_AT: usize = 8;

pub(super) struct Partitions {
    all: Vec<Partition>,
    workloads: Vec<Names>,
}

struct Partition {
    /// Its start, for reports.
    name: Option<Arc<str>>,
    hash: Option<NameHash>,
    /// The accepted work in it.
    users: usize,
    last_used: Nanos,
}

#[derive(Default)]
struct Names {
    keys: FxHashMap<NameHash, PartitionKey>,
    /// The same keys, to be looked at in turn.
    ring: Vec<PartitionKey>,
    next: usize,
    shared: Option<PartitionKey>,
}

impl Partitions {
    pub(super) fn new(plan: &PipelinePlan) -> Self {
        let unnamed = |_| Partition { name: None, hash: None, users: 0, last_used: 0 };
        Self {
            all: plan.workloads.iter().map(unnamed).collect(),
            workloads: plan.workloads.iter().map(|_| Names::default()).collect(),
        }
    }

    #[inline]
    pub(super) fn is_split(&self, workload: WorkloadIndex) -> bool {
        !self.workloads[workload].ring.is_empty()
    }

    pub(super) fn len(&self, workload: WorkloadIndex) -> usize {
        self.workloads[workload].ring.len()
    }

    pub(super) fn is_full(&self, workload: WorkloadIndex) -> bool {
        self.len(workload) >= MOST
    }

    #[inline]
    pub(super) fn name(&self, key: PartitionKey) -> Option<&Arc<str>> {
        self.all[key].name.as_ref()
    }

    #[inline]
    pub(super) fn find(
        &mut self,
        of: WorkloadIndex,
        name: NameHash,
        now: Nanos,
    ) -> Option<PartitionKey> {
        let key = *self.workloads[of].keys.get(&name)?;
        self.all[key].last_used = now;
        Some(key)
    }

    #[inline]
    pub(super) fn count_use(&mut self, key: PartitionKey, change: isize) {
        let partition = &mut self.all[key];
        if partition.name.is_some() {
            partition.users = partition.users.wrapping_add_signed(change);
        }
    }

    /// Those of the next few that a new name could replace, the longest idle first.
    pub(super) fn next_idle(
        &mut self,
        workload: WorkloadIndex,
        now: Nanos,
    ) -> SmallVec<[PartitionKey; LOOKED_AT]> {
        let Names { ring, next, .. } = &mut self.workloads[workload];
        let kept_for = if ring.len() < MOST { KEPT_FOR } else { 0 };
        let looked_at =
            (0..ring.len().min(LOOKED_AT)).map(|step| ring[(*next + step) % ring.len()]);
        let is_idle = |it: &Partition| it.users == 0 && now - it.last_used >= kept_for;
        let mut idle = SmallVec::from_iter(looked_at.filter(|key| is_idle(&self.all[*key])));
        *next = (*next + LOOKED_AT) % ring.len().max(1);
        idle.sort_by_key(|key: &PartitionKey| self.all[*key].last_used);
        idle
    }

    /// A key that needs fresh state, with its name. The error is the shared one, which has its state.
    pub(super) fn add(
        &mut self,
        workload: WorkloadIndex,
        name: &PartitionName,
        forgotten: Option<PartitionKey>,
        now: Nanos,
    ) -> Result<(PartitionKey, Arc<str>), PartitionKey> {
        let names = &mut self.workloads[workload];
        let key = forgotten.unwrap_or(PartitionKey::new(self.all.len()));
        let (hash, name) = (name.hash(), Arc::<str>::from(shortened(name.text())));
        let new =
            Partition { name: Some(Arc::clone(&name)), hash: Some(hash), users: 0, last_used: now };
        if forgotten.is_some() {
            std::mem::replace(&mut self.all[key], new).hash.map(|old| names.keys.remove(&old));
        } else if names.ring.len() < MOST {
            names.ring.push(key);
            self.all.push(new);
        } else {
            names.shared.map_or(Ok(()), Err)?;
            names.shared = Some(key);
            self.all.push(Partition { name: None, hash: None, ..new });
            return Ok((key, "(all others)".into()));
        }
        names.keys.insert(hash, key);
        Ok((key, name))
    }
}
