//! What limits are told of work.

use std::sync::Arc;

use crate::clock::Nanos;
use crate::fingerprint::Outbound;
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
    pub(crate) outbound: Option<&'a Arc<Outbound>>,
    pub(crate) stated: Stated,
    pub(crate) cost: u64,
    /// When it arrived.
    pub(crate) since: Nanos,
    /// The same for its nearest ancestor in its partition, while a breaker is open. 0 is none.
    pub(crate) ancestor_since: Nanos,
}

impl Claim<'_> {
    /// That of work that states nothing, as far as limits that count slots are concerned.
    #[inline(always)]
    pub(crate) fn plain(workload: WorkloadIndex) -> Self {
        Self {
            workload,
            partition: PartitionKey::unnamed(workload),
            partition_name: None,
            tenant: None,
            outbound: None,
            stated: Stated::Nothing,
            cost: 1,
            since: 0,
            ancestor_since: 0,
        }
    }
}

/// Work that has run.
pub(crate) struct FinishedRun {
    pub(crate) started: Nanos,
    pub(crate) ended: Nanos,
    pub(crate) report: RunReport,
}

/// How work has held its slot.
#[derive(Clone, Copy, Default)]
pub(crate) struct SlotUse {
    pub(crate) granted: Nanos,
    /// From its arrival to its deadline.
    pub(crate) time_allowed: Option<Nanos>,
    /// How long it then waited for its executor, if it gave that a turn.
    pub(crate) executor_delay: Option<Nanos>,
    /// Whether it ran, and its caller stayed to the end.
    pub(crate) was_answered: bool,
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

    pub(crate) fn subject(self, claim: &Claim<'_>) -> Subject {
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
