//! Making entries of the closures that have come through the inbox.

use super::backlog::Room;
use super::dispatch::Step;
use super::inbox::Arrival;
use super::request::{Kind, Request};
use super::{Admission, Assignment, DispatchState, Ending, Payload, Section};
use crate::index::EntryKey;
use crate::lane::Granted;
use crate::task::{Holder, Job};

impl Admission {
    /// Nothing in the queue can start, so an arrival that can skips it.
    #[inline]
    pub(super) fn start_arrival(&mut self, s: &mut Section) -> Step {
        if self.arrivals.front(self.room_for_arrivals(), s.now).is_none() {
            return Step::Nothing;
        }
        let may_start =
            |this: &Self, s: &mut Section, it: &Request| this.may_start(s, it, None).ok();
        let Some((key, permission)) = self.accept_arrival(s, may_start) else {
            return Step::Tidied;
        };
        self.grant(s, key, &permission);
        Step::Started
    }

    /// Ends a closure, and starts the next arrival on its thread if nobody else has a claim to that.
    /// This short cut skips the lane's quota and its ready closures.
    #[inline(always)]
    pub(crate) fn finish_and_take_next(
        &mut self,
        s: &mut Section,
        Holder { id, closure }: Holder,
        ending: Ending,
        job: Job,
    ) -> Option<Assignment> {
        let is_unrivalled =
            self.arrivals.is_open() && self.backlog.is_empty() && self.threadless.is_empty();
        let thread = closure.filter(|it| is_unrivalled && s.lane().may_pass_on_thread(*it));
        self.entries[id.key].closure.take_if(|_| thread.is_some());
        self.finish_closure(s, id, ending, job);
        let thread = thread?;
        let Some((key, grant)) = self.accept_arrival(s, |this, s, request| {
            this.limits.check(request.claim(), s.now, |_| false).ok()
        }) else {
            s.lane().end(thread);
            return None;
        };
        self.acquire(s, key, grant);
        let (id, workload) = (self.work_id(key), self.entries[key].request.workload);
        s.lane().pass_on_thread(thread, Granted { id, workload, label: None });
        self.entries[key].closure = Some(thread);
        if !self.has_free_slot() {
            self.dispatch_state = DispatchState::None;
        }
        self.assign(s, id)
    }

    /// Queues the oldest arrival, and says whether there was one.
    pub(super) fn enter_arrival(&mut self, s: &mut Section) -> bool {
        let has_arrival = self.arrivals.front(self.room_for_arrivals(), s.now).is_some();
        self.accept_arrival(s, |_, _, _| None::<()>);
        has_arrival
    }

    #[inline]
    pub(super) fn room_for_arrivals(&self) -> usize {
        if self.handlers_are_behind() { 0 } else { self.backlog.room() }
    }

    /// Makes an entry of the oldest arrival, and queues it unless it `may_start`.
    #[inline(always)]
    fn accept_arrival<T>(
        &mut self,
        s: &mut Section,
        may_start: impl FnOnce(&Self, &mut Section, &Request) -> Option<T>,
    ) -> Option<(EntryKey, T)> {
        self.arrivals.front(self.room_for_arrivals(), s.now)?;
        let Arrival { job, workload, call, since } = self.arrivals.pop();
        // Arrival times must not decrease along the line, since only its head is timed.
        let newest = self.backlog.by_age().newest();
        let since = newest.map_or(since, |newest| since.max(self.entries[newest].request.since));
        s.now = s.now.max(since);
        self.last_seq = s.lane().order_after(self.last_seq);
        let request = self.request(workload, Kind::Closure, call, since);
        let leave = may_start(self, s, &request).filter(|_| self.backlog.expiry(since) > s.now);
        let key = self.accept(request, Payload::Job(job));
        if leave.is_none() {
            self.backlog.push(&mut self.entries, key, Room::Free, s);
        }
        Some((key, leave?))
    }
}
