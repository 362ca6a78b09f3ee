//! What the waiting work, the running work and the closures of a pipeline all work on.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::entry::Entries;
use super::request::Request;
use crate::clock::Clock;
use crate::config::PipelineId;
use crate::effect::Alarm;
use crate::error::{Cause, Label, Limit};
use crate::index::EntryKey;
use crate::limits::Limits;
use crate::report::Counters;
use crate::task::{Lineage, WorkId};

pub(super) struct Shared {
    pub(super) entries: Entries,
    /// The entries of requests that came by the bypass, by the ids that those still go by.
    pub(super) adopted: BTreeMap<WorkId, WorkId>,
    pub(super) limits: Limits,
    pub(super) counters: Counters,
    pub(super) alarm: Alarm,
    pub(super) id: PipelineId,
    pub(super) clock: Clock,
    pub(super) labels: Vec<Arc<Label>>,
}

/// What one step of a dispatch has done.
#[derive(PartialEq)]
pub(super) enum Step {
    Started,
    /// It has shed, taken in or set aside one entry.
    Tidied,
    /// It has found a pipeline's or a workload's work blocked.
    Blocked,
    /// A closure is next, and must wait its turn at the lane's free threads.
    Deferred,
    Nothing,
}

impl Shared {
    #[inline(always)]
    pub(super) fn work_id(&self, key: EntryKey) -> WorkId {
        WorkId { seq: self.entries[key].request.seq, key, pipeline: self.id }
    }

    /// The entry and the request of work in any pipeline, if that is this one and it is still here.
    pub(super) fn find_request(&self, id: WorkId) -> Option<(WorkId, &Request)> {
        let id = *self.adopted.get(&id).unwrap_or(&id);
        self.entries.find(id).filter(|_| id.pipeline == self.id).map(|it| (id, &it.request))
    }

    /// Of those in this pipeline, whether they wait yet or not.
    pub(super) fn nearest_ancestor(
        &self,
        lineage: &Lineage,
        is_wanted: impl Fn(&Request) -> bool,
    ) -> Option<&Request> {
        let mut found = None;
        lineage.visit_all(|holder| {
            found = self.find_request(holder.id).map(|it| it.1).filter(|it| is_wanted(it));
            found.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
        });
        found
    }

    pub(super) fn rate_limited(&self, request: &Request, limit: Limit) -> Cause {
        Cause::RateLimited { limit, is_shared: self.limits.is_shared(limit, request.workload) }
    }
}
