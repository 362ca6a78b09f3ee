//! What is submitted to a pipeline.

use std::sync::Arc;

use super::limits::Claim;
use crate::call::CallContext;
use crate::clock::Nanos;
use crate::config::Target;
use crate::error::Label;
use crate::index::WorkloadIndex;
use crate::policy::Work;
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
    /// The slot holders that are submitting it.
    pub(crate) lineage: Lineage,
    /// A name in place of the workload's.
    pub(crate) label: Option<Arc<Label>>,
    pub(crate) patience: Patience,
    /// A closure of the same pipeline that must end before this one starts.
    pub(crate) follows: Option<WorkId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    AsConfigured,
    /// `when_full = Block` refuses it.
    NeverBlock,
    /// It starts at once or is declined. A declined one is not counted.
    NowOrNever,
}

impl Submission {
    /// Work that belongs to no call and no submitter.
    #[inline]
    pub(crate) fn unrelated(target: Target) -> Self {
        Self {
            target,
            call: CallContext::new(),
            lineage: Lineage::default(),
            label: None,
            patience: Patience::AsConfigured,
            follows: None,
        }
    }

    /// Whether it needs nothing but a place at the end of the queue.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.lineage.holders.is_empty()
            && self.label.is_none()
            && self.patience != Patience::NowOrNever
            && self.call.deadline().is_none()
    }
}

/// What never changes about a submission, once its pipeline has seen it.
pub(super) struct Request {
    /// Arrival order. Unique in its pipeline.
    pub(super) seq: u64,
    pub(super) since: Nanos,
    /// `Nanos::MAX` is none.
    pub(super) deadline: Nanos,
    pub(super) workload: WorkloadIndex,
    pub(super) priority: i32,
    pub(super) kind: Kind,
    pub(super) call: CallContext,
    pub(super) label: Option<Arc<Label>>,
}

impl Request {
    #[inline]
    pub(super) fn claim(&self) -> Claim<'_> {
        Claim { workload: self.workload, tenant: self.call.tenant_key() }
    }

    /// `labels` are those of its pipeline's workloads.
    #[inline]
    pub(super) fn label<'a>(&'a self, labels: &'a [Arc<Label>]) -> &'a Arc<Label> {
        self.label.as_ref().unwrap_or(&labels[self.workload.get()])
    }

    /// What a policy is shown.
    pub(super) fn work<'a>(&'a self, labels: &'a [Arc<Label>]) -> Work<'a> {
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
