//! What a kind of limit is told, and what it answers.

use std::sync::Arc;

use super::pace::Turns;
use crate::clock::{Clock, Nanos};
use crate::config::{Lane, PipelinePlan};
use crate::effect::Effects;
use crate::error::{Cause, Obstacle};
use crate::fingerprint::Fingerprint;
use crate::fleet::lease::{Allowance, Usage};
use crate::index::{PartitionKey, WorkloadIndex};
use crate::judgement::RunReport;
use crate::name::NameHash;

/// What a submission says of itself, as far as that brings in limits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stated {
    Nothing,
    Cost,
    /// It is a call through the client layer, with a cost or without.
    Outbound,
}

impl Stated {
    pub(super) const ALL: [Self; 3] = [Self::Nothing, Self::Cost, Self::Outbound];
}

/// What a limit is told of a piece of work.
#[derive(Clone, Copy)]
pub(crate) struct Claim<'a> {
    pub(crate) workload: WorkloadIndex,
    pub(crate) partition: PartitionKey,
    pub(crate) partition_name: Option<NameHash>,
    pub(crate) tenant: Option<&'a Arc<str>>,
    pub(crate) fingerprint: Option<&'a Arc<Fingerprint>>,
    pub(crate) stated: Stated,
    pub(crate) cost: u64,
    /// When it arrived.
    pub(crate) since: Nanos,
    /// The same for its nearest ancestor in its partition, while a breaker is open. 0 is none.
    pub(crate) ancestor_since: Nanos,
}

impl Claim<'_> {
    /// That of work with no params, as far as limits that count slots are concerned.
    #[inline(always)]
    pub(crate) fn plain(workload: WorkloadIndex) -> Self {
        Self {
            workload,
            partition: PartitionKey::unnamed(workload),
            partition_name: None,
            tenant: None,
            fingerprint: None,
            stated: Stated::Nothing,
            cost: 1,
            since: 0,
            ancestor_since: 0,
        }
    }
}

/// Work that has run.
pub(crate) struct FinishedRun {
    pub(crate) granted: Nanos,
    pub(crate) started: Nanos,
    pub(crate) ended: Nanos,
    /// Whether it gave its executor a turn between its grant and its start.
    pub(crate) took_turn: bool,
    pub(crate) report: RunReport,
}

/// Which work counts together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LimitScope {
    Pipeline,
    Workload,
    /// A workload's work with one partition, or with none.
    Partition,
    Tenant,
    /// The part of a partition's work that its host has asked for a pause in.
    Paused,
}

/// One instance of a scope. Work lends a limit only to work with the same subject.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Pipeline,
    Workload(WorkloadIndex),
    Partition(PartitionKey),
    Tenant(Option<Arc<str>>),
    Paused(PartitionKey),
}

impl Subject {
    pub(crate) fn scope(&self) -> LimitScope {
        match self {
            Self::Pipeline => LimitScope::Pipeline,
            Self::Workload(_) => LimitScope::Workload,
            Self::Partition(_) => LimitScope::Partition,
            Self::Tenant(_) => LimitScope::Tenant,
            Self::Paused(_) => LimitScope::Paused,
        }
    }
}

impl LimitScope {
    pub(crate) const ALL: [Self; 5] =
        [Self::Pipeline, Self::Workload, Self::Partition, Self::Tenant, Self::Paused];

    pub(crate) fn subject(self, claim: Claim<'_>) -> Subject {
        match self {
            Self::Pipeline => Subject::Pipeline,
            Self::Workload => Subject::Workload(claim.workload),
            Self::Partition => Subject::Partition(claim.partition),
            Self::Tenant => Subject::Tenant(claim.tenant.cloned()),
            Self::Paused => Subject::Paused(claim.partition),
        }
    }
}

/// The waiting work of one subject that would start before a piece of work.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ahead {
    pub(crate) calls: u64,
    pub(crate) cost: u64,
}

/// What a limit without room does with work whose waiting ancestor holds it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nested {
    Borrows,
    /// Only time makes room, so waiting cannot deadlock.
    Waits,
    IsRefused,
}

/// What would be lost if an idle partition were forgotten.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Memory {
    None,
    /// It is kept while there is room.
    Useful,
    Needed,
}

/// What a pipeline's limits need beside its plan.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub(crate) lane: Lane,
    pub(crate) clock: Clock,
}

pub(super) trait Limit {
    const SCOPE: LimitScope;
    const NESTED: Nested = Nested::Waits;
    /// Whose `observe` it follows: the pipeline's, or else the workload's.
    const IS_OF_PIPELINE: bool = matches!(Self::SCOPE, LimitScope::Pipeline | LimitScope::Tenant);
    /// Under `observe`, whether it counts even the work that would have been refused.
    const SEES_ALL_WORK: bool = false;

    /// Whether its room goes by nothing but how much runs: not by the time, or by what the work is.
    const COUNTS_SLOTS: bool = false;

    fn new(surroundings: &Surroundings, plan: &PipelinePlan) -> Self;

    /// Takes over what can change while running.
    fn tune(&mut self, plan: &PipelinePlan, now: Nanos);

    /// Whether such work meets it. It is asked after `new` and after each `tune`. Work that is running when it
    /// comes to apply acquires it then, unless only time makes room in it.
    fn applies_to(&self, workload: WorkloadIndex, stated: Stated) -> bool;

    fn check(&self, claim: Claim<'_>, now: Nanos) -> Result<(), Obstacle>;

    fn acquire(&mut self, _claim: Claim<'_>, _now: Nanos) {}

    fn release(&mut self, _claim: Claim<'_>, _now: Nanos) {}

    /// When work that has acquired it may start, if that is not now.
    fn turns(&self, _claim: Claim<'_>, _now: Nanos) -> Option<Turns> {
        None
    }

    /// The work will wait for the free one.
    fn take_turn(&mut self, _claim: Claim<'_>, _now: Nanos) {}

    fn start(&mut self, _claim: Claim<'_>, _now: Nanos) {}

    /// When time alone will have made room for work that has this much ahead of it.
    fn room_at(&self, _claim: Claim<'_>, _ahead: Ahead, _now: Nanos) -> Option<(Nanos, Obstacle)> {
        None
    }

    /// The same, if all goes as well as it can. Work is refused only if that is too late.
    fn soonest_room(
        &self,
        claim: Claim<'_>,
        ahead: Ahead,
        now: Nanos,
    ) -> Option<(Nanos, Obstacle)> {
        self.room_at(claim, ahead, now)
    }

    /// Takes over what a fleet allows a workload, or else the pipeline.
    fn follow_fleet(&mut self, _item: Option<WorkloadIndex>, _allowance: &Allowance, _now: Nanos) {}

    /// Adds its part to a reading for the fleet.
    fn tell_fleet(&self, _item: Option<WorkloadIndex>, _usage: &mut Usage, _now: Nanos) {}

    /// Why work that cannot start must not wait either.
    fn refusal(&self, _claim: Claim<'_>, _ahead: Ahead, _now: Nanos) -> Option<Cause> {
        None
    }

    /// Whether it learns from this workload's runs, so that each must be timed.
    fn learns_from(&self, _workload: WorkloadIndex) -> bool {
        false
    }

    /// Comes before `release`, for work that did not borrow this limit.
    fn learn(&mut self, _claim: Claim<'_>, _run: &FinishedRun, _effects: &mut Effects) {}

    /// Makes a fresh copy of the workload's state for this partition, in place of any that it had.
    fn open(&mut self, _partition: &NewPartition<'_>, _effects: &mut Effects) {}

    fn memory(&self, _partition: PartitionKey, _now: Nanos) -> Memory {
        Memory::None
    }
}

pub(super) struct NewPartition<'a> {
    pub(super) key: PartitionKey,
    pub(super) workload: WorkloadIndex,
    pub(super) name: &'a Arc<str>,
    pub(super) now: Nanos,
}

impl NewPartition<'_> {
    /// Keys are dense, so it is in the table or just past its end.
    pub(super) fn put<T>(&self, table: &mut Vec<T>, state: T) -> Option<T> {
        let Some(old) = table.get_mut(self.key.get()) else {
            table.push(state);
            return None;
        };
        Some(std::mem::replace(old, state))
    }
}
