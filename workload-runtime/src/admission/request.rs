//! What is submitted to a pipeline.

use std::sync::Arc;

use super::Section;
use crate::call::{CallContext, CallParams};
use crate::chain::Rank;
use crate::clock::Nanos;
use crate::config::Target;
use crate::error::Label;
use crate::fingerprint::Outbound;
use crate::index::{PartitionKey, WorkloadIndex};
use crate::limits::{Claim, Limits, Stated};
use crate::name::NameHash;
use crate::policy::Work;
use crate::report::Caller;
use crate::task::{Lineage, WorkId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// Needs a slot and a thread.
    Closure,
    /// Needs only a slot.
    Future,
}

pub(crate) struct Submission {
    pub(crate) target: Target,
    pub(crate) call: CallContext,
    pub(crate) params: CallParams,
    /// The slot holders that are submitting it.
    pub(crate) lineage: Lineage,
    /// A name in place of the workload's.
    pub(crate) label: Option<Arc<Label>>,
    pub(crate) wait_policy: WaitPolicy,
    /// A closure of the same pipeline that must end before this one starts.
    pub(crate) follows: Option<WorkId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WaitPolicy {
    AsConfigured,
    /// `when_full = Block` refuses it.
    NeverBlock,
    /// It starts at once or is declined. A declined one is not counted.
    NowOrNever,
    /// The same for a permit, whose refusal is counted.
    TryOnce,
    /// It waits for room and for rates. It is submitted again if it fails, so it counts only once it
    /// has its slot in hand.
    Persistent,
}

impl WaitPolicy {
    #[inline]
    pub(super) fn may_wait(self) -> bool {
        !matches!(self, Self::NowOrNever | Self::TryOnce)
    }
}

/// What happens between a future's getting its slot and its start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    Promptly,
    /// It is a request that gives its executor a turn, which counts towards `max_latency`.
    AfterTurn,
    /// It is a permit.
    WhenUsed {
        is_persistent: bool,
    },
}

impl Submission {
    /// Work that belongs to no call and no submitter.
    #[inline]
    pub(crate) fn unrelated(target: Target) -> Self {
        Self {
            target,
            call: CallContext::new(),
            params: CallParams::NONE,
            lineage: Lineage::default(),
            label: None,
            wait_policy: WaitPolicy::AsConfigured,
            follows: None,
        }
    }

    /// Whether it needs nothing but a place at the end of the queue.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.lineage.holders.is_empty()
            && self.label.is_none()
            && self.params.is_plain()
            && self.wait_policy != WaitPolicy::NowOrNever
            && self.call.deadline().is_none()
    }
}

/// What never changes about a submission, once its pipeline has seen it.
pub(crate) struct Request {
    /// Arrival order. Unique in its pipeline.
    pub(crate) seq: u64,
    pub(crate) since: Nanos,
    /// `Nanos::MAX` is none.
    pub(crate) deadline: Nanos,
    pub(crate) workload: WorkloadIndex,
    pub(crate) partition: PartitionKey,
    pub(crate) partition_name: Option<NameHash>,
    /// Whether it joins its partition's line when it waits.
    pub(crate) is_in_line: bool,
    pub(crate) start: Start,
    pub(crate) stated: Stated,
    pub(crate) cost: u64,
    pub(crate) priority: i32,
    pub(crate) kind: Kind,
    pub(crate) call: CallContext,
    pub(crate) details: Option<Box<Details>>,
}

/// What few requests have.
#[derive(Default)]
pub(crate) struct Details {
    pub(crate) label: Option<Arc<Label>>,
    /// The tenant's line that it joins when it waits.
    pub(crate) tenant_line: Option<NameHash>,
    pub(crate) outbound: Option<Arc<Outbound>>,
    /// As in a `Claim`.
    pub(crate) ancestor_since: Nanos,
}

impl Request {
    /// That of an entry which is not in use.
    pub(crate) const VACANT: Self = Self {
        seq: 0,
        since: 0,
        deadline: Nanos::MAX,
        workload: WorkloadIndex::DIRECT,
        partition: PartitionKey::new(0),
        partition_name: None,
        is_in_line: false,
        start: Start::Promptly,
        stated: Stated::Nothing,
        cost: 1,
        priority: 0,
        kind: Kind::Future,
        call: CallContext::new(),
        details: None,
    };

    /// With no context, cost or partition.
    #[inline(always)]
    pub(crate) fn new(
        seq: u64,
        workload: WorkloadIndex,
        kind: Kind,
        priority: i32,
        (since, deadline): (Nanos, Nanos),
    ) -> Self {
        let partition = PartitionKey::unnamed(workload);
        Self { seq, since, deadline, workload, partition, priority, kind, ..Self::VACANT }
    }

    #[inline(always)]
    pub(crate) fn vacate(&mut self) {
        self.seq = 0;
        if !self.call.is_empty() || self.details.is_some() {
            (self.call, self.details) = (CallContext::new(), None);
        }
    }

    /// Whether it has no cost, partition or details, and no stream that polls it.
    #[inline(always)]
    pub(crate) fn is_plain(&self) -> bool {
        self.stated == Stated::Nothing
            && self.partition_name.is_none()
            && self.details.is_none()
            && self.call.consumer().is_none()
    }

    /// Gives a newcomer its cost and its partition.
    pub(crate) fn apply_params(
        &mut self,
        params: &CallParams,
        limits: &mut Limits,
        s: &mut Section,
    ) {
        self.cost = params.cost();
        self.stated = match params.outbound {
            Some(_) => Stated::Outbound,
            None if params.has_cost() => Stated::Cost,
            None => Stated::Nothing,
        };
        if let Some(name) = params.partition() {
            self.partition_name = Some(name.hash());
            self.partition = limits.partition(self.workload, name, s.now, &mut s.effects);
            self.is_in_line = true;
            if params.outbound.is_some() {
                self.details().outbound.clone_from(&params.outbound);
            }
        }
    }

    pub(crate) fn details(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    #[inline]
    pub(crate) fn tenant_line(&self) -> Option<NameHash> {
        self.details.as_ref()?.tenant_line
    }

    /// A name in place of its workload's.
    #[inline]
    pub(crate) fn own_label(&self) -> Option<&Arc<Label>> {
        self.details.as_ref()?.label.as_ref()
    }

    /// If it `IS_PLAIN`, the compiler knows what that leaves out.
    #[inline(always)]
    pub(crate) fn claim_as<const IS_PLAIN: bool>(&self) -> Claim<'_> {
        if IS_PLAIN { Claim::plain(self.workload) } else { self.claim() }
    }

    #[inline(always)]
    pub(crate) fn claim(&self) -> Claim<'_> {
        let Self { workload, partition, partition_name, stated, cost, since, .. } = *self;
        let (tenant, details) = (self.call.tenant_key(), self.details.as_deref());
        let outbound = details.and_then(|it| it.outbound.as_ref());
        let ancestor_since = details.map_or(0, |it| it.ancestor_since);
        Claim {
            workload,
            partition,
            partition_name,
            tenant,
            outbound,
            stated,
            cost,
            since,
            ancestor_since,
        }
    }

    #[inline(always)]
    pub(crate) fn caller<'a, const IS_PLAIN: bool>(&'a self, limits: &'a Limits) -> Caller<'a> {
        let partition = self
            .partition_name
            .filter(|_| !IS_PLAIN)
            .and_then(|_| limits.partition_name(self.partition));
        let tenant = self.call.tenant_key();
        Caller {
            workload: self.workload,
            since: self.since,
            seq: self.seq,
            tenant,
            partition,
            partition_key: self.partition,
            priority: self.priority,
        }
    }

    /// From its arrival to its deadline, if it is part of a chain.
    #[inline]
    pub(crate) fn time_allowed(&self) -> Option<Nanos> {
        (self.deadline != Nanos::MAX && self.call.attempt().is_some())
            .then(|| self.deadline.saturating_sub(self.since))
    }

    /// If it is part of a chain.
    #[inline]
    pub(crate) fn rank(&self) -> Option<Rank> {
        Some(self.call.attempt()?.rank(self.priority))
    }

    #[inline]
    pub(crate) fn is_permit(&self) -> bool {
        matches!(self.start, Start::WhenUsed { .. })
    }

    #[inline]
    pub(crate) fn is_persistent(&self) -> bool {
        self.start == Start::WhenUsed { is_persistent: true }
    }

    /// `labels` are those of its pipeline's workloads.
    #[inline]
    pub(crate) fn label<'a>(&'a self, labels: &'a [Arc<Label>]) -> &'a Arc<Label> {
        self.own_label().unwrap_or(&labels[self.workload.get()])
    }

    /// What a policy is shown.
    pub(crate) fn work<'a>(&'a self, labels: &'a [Arc<Label>]) -> Work<'a> {
        let label = self.label(labels);
        Work {
            name: &label.name,
            consumer: &label.consumer,
            tenant: self.call.tenant(),
            priority: self.priority,
            deadline: self.call.deadline(),
            sequence: self.seq,
        }
    }
}
