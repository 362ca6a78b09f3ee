//! The dealings of a pipeline's closures with its lane: their threads, its qualifiers, and the inbox.

mod inbox;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use crossbeam_utils::CachePadded;

use super::entry::Entries;
use super::{Shared, Step};
use crate::error::Limit;
use crate::index::{EntryKey, PipelineIndex};
use crate::lane::{Granted, LaneThreads, ThreadSource, Veto};
use crate::policy::Work;
use crate::task::{Holder, WorkId};
pub(super) use inbox::Arrival;
use inbox::InboxReader;
pub(crate) use inbox::{Inbox, Place};

pub(super) struct Closures {
    pipeline: PipelineIndex,
    inbox: InboxReader,
    /// Those that have a permit's slot, and perhaps some that are gone or have found a thread. They wait for a
    /// thread and for nothing else, ahead of the queue.
    threadless: VecDeque<WorkId>,
    /// The child qualifier said no, under this version of the lane's policies.
    is_held: bool,
    policy_version: u64,
    /// A borrower had the last thread that it and the queue both wanted.
    borrower_went_last: bool,
}

impl Closures {
    pub(super) fn new(pipeline: PipelineIndex, inbox: Arc<CachePadded<Inbox>>) -> Self {
        let (inbox, threadless) = (InboxReader::new(inbox), VecDeque::new());
        Self {
            pipeline,
            inbox,
            threadless,
            is_held: false,
            policy_version: 0,
            borrower_went_last: false,
        }
    }

    /// Whether any may be waiting that are not in the queue.
    #[inline]
    pub(super) fn are_pending(&self) -> bool {
        self.inbox.is_active() || !self.threadless.is_empty()
    }

    /// Whether those can only be in the open inbox.
    #[inline]
    pub(super) fn are_only_arrivals(&self) -> bool {
        self.inbox.is_open() && self.threadless.is_empty()
    }

    #[inline]
    pub(super) fn inbox(&self) -> &InboxReader {
        &self.inbox
    }

    #[inline]
    pub(super) fn inbox_mut(&mut self) -> &mut InboxReader {
        &mut self.inbox
    }

    // Threads.

    #[inline]
    pub(super) fn has_thread(&self, lane: &LaneThreads) -> bool {
        lane.has_thread_for(self.pipeline)
    }

    /// One of the pipeline's, or else the lender's.
    #[inline]
    pub(super) fn find_thread(
        &self,
        lane: &mut LaneThreads,
        lender: Option<Holder>,
    ) -> Result<ThreadSource, Limit> {
        let own = self.has_thread(lane).then_some(ThreadSource::Quota);
        own.or_else(|| lane.ask_for_loan(lender?, self.pipeline))
            .ok_or_else(|| Limit::LaneThreads(lane.max_running()))
    }

    /// Joins the pipelines that want a thread. If one is free, the dispatch `may_defer` until its turn.
    pub(super) fn wait_for_thread(&self, lane: &mut LaneThreads, may_defer: bool) -> Step {
        lane.wait_for_thread(self.pipeline);
        if may_defer && lane.defer_if_thread_is_free(self.pipeline) {
            Step::Deferred
        } else {
            Step::Nothing
        }
    }

    /// Leaves it for a worker, or returns the thread that waits to run it.
    #[inline(always)]
    pub(super) fn give_thread(
        &self,
        lane: &mut LaneThreads,
        p: &mut Shared,
        key: EntryKey,
        thread: ThreadSource,
    ) -> Option<Waker> {
        let (id, entry) = (p.work_id(key), &mut p.entries[key]);
        let (workload, label) = (entry.request.workload, entry.request.own_label().cloned());
        let closure = *entry.closure.insert(lane.grant(Granted { id, workload, label }, thread));
        let helper = entry.extras.as_ref().and_then(|extras| extras.helper.clone());
        if helper.is_none() {
            lane.make_ready(closure);
        }
        helper
    }

    /// Borrowers and the queue take the pipeline's threads in turn, so that neither starves. Says whether the
    /// queue is owed the next.
    pub(super) fn take_queues_turn(&mut self) -> bool {
        std::mem::take(&mut self.borrower_went_last) && !self.is_held
    }

    pub(super) fn note_borrowers_turn(&mut self, has_started: bool) {
        self.borrower_went_last = has_started;
    }

    pub(super) fn add_threadless(&mut self, id: WorkId) {
        self.threadless.push_back(id);
    }

    #[inline]
    pub(super) fn first_threadless(&self) -> Option<WorkId> {
        self.threadless.front().copied()
    }

    pub(super) fn pop_threadless(&mut self) {
        self.threadless.pop_front();
    }

    pub(super) fn count_threadless(&self, entries: &Entries) -> usize {
        self.threadless
            .iter()
            .filter(|id| entries.find(**id).is_some_and(|it| it.closure.is_none()))
            .count()
    }

    // Policies.

    #[inline]
    pub(super) fn are_held(&self) -> bool {
        self.is_held
    }

    /// A child qualifier that has said no is not asked again. It `remembers` that unless this is only a probe.
    pub(super) fn ask_qualifiers(
        &mut self,
        lane: &mut LaneThreads,
        work: &Work<'_>,
        remembers: bool,
    ) -> Option<Veto> {
        let veto = if self.is_held {
            Some(Veto::ChildQualifier)
        } else {
            lane.ask_qualifiers(self.pipeline, work)
        };
        self.is_held |= remembers && veto == Some(Veto::ChildQualifier);
        veto
    }

    /// Says whether they have changed since it was last called.
    #[inline(always)]
    pub(super) fn follow_policies(&mut self, lane: &LaneThreads) -> bool {
        let have_changed = lane.policy_version() != self.policy_version;
        if have_changed {
            (self.policy_version, self.is_held) = (lane.policy_version(), false);
        }
        have_changed
    }
}
