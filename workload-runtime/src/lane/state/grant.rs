//! Giving out slots.

use super::entry::{Holds, Resource};
use super::loans::Lenders;
use super::rights::Right;
use super::{Effect, Hold, Key, Kind, Payload, Stage, State};
use crate::error::{Cause, Limit};

impl State {
    /// Starts everything that can start.
    #[inline]
    pub(crate) fn settle(&mut self) {
        if !self.dirty.is_empty() || self.rights.is_wanted_and_free() || self.has_chores() {
            self.settle_changes();
        }
    }

    #[inline]
    fn has_chores(&self) -> bool {
        self.loans.may_have_changed || self.policies.comparator_failed()
    }

    fn settle_changes(&mut self) {
        loop {
            if self.policies.comparator_failed() {
                self.remove_failed_comparator();
            }
            let is_contested = self.is_contested();
            if is_contested {
                self.share_out();
            }
            if let Some(index) = self.dirty.pop() {
                self.pipelines[index as usize].dirty = false;
                self.pump(index, if is_contested { 0 } else { usize::MAX });
            } else if !(self.lend() || self.policies.comparator_failed()) {
                return;
            }
        }
    }

    /// Starts what can start in one pipeline, taking at most `shared` of the lane's shared threads.
    pub(super) fn pump(&mut self, index: u32, mut shared: usize) {
        if self.pipelines[index as usize].borrower_lacks_thread
            && let Some(right) = self.right_within(index, shared)
            && self.is_borrowers_turn(index)
        {
            shared -= usize::from(self.give_thread_to_borrower(index) && right == Right::Shared);
        }
        loop {
            self.shed_overdue(index);
            let pipeline = &self.pipelines[index as usize];
            if !pipeline.has_free_slot() {
                break;
            }
            let right = self.right_within(index, shared);
            let held = pipeline.held;
            let Some(key) = self.next_in_line(index, right.is_some() && !held) else {
                if self.enter_next_arrival(index) {
                    continue;
                }
                if right.is_none() && !held && self.next_in_line(index, true).is_some() {
                    self.mark_hungry(index);
                }
                break;
            };
            // Its turn is over, but a closure that may get the next turn is ahead of this future.
            if right.is_none()
                && !held
                && self.right_for(index).is_some()
                && self.next_in_line(index, true) != Some(key)
            {
                self.mark_hungry(index);
                self.mark_dirty(index);
                break;
            }
            if self.is_past_deadline(key) {
                self.refuse(key, Cause::Deadline);
            } else if self.qualifies(key) {
                let is_closure = self.entries[key].kind == Kind::Closure;
                shared -= usize::from(is_closure && right == Some(Right::Shared));
                let thread = if is_closure { Hold::Own } else { Hold::None };
                self.dequeue(key);
                self.grant(key, [Hold::Own, Hold::Own, Hold::Own, thread]);
            }
        }
        self.unblock(index);
        self.tend_inbox(index);
        if let Some(review) = self.pipelines[index as usize].queue.next_review() {
            self.want_alarm(review);
        }
    }

    #[inline]
    fn right_within(&self, index: u32, shared: usize) -> Option<Right> {
        self.right_for(index).filter(|right| *right == Right::Core || shared > 0)
    }

    /// Where an entry would get each thing that it needs, or the first limit in its way.
    #[inline]
    pub(super) fn sources(&mut self, key: Key, lenders: &Lenders) -> Result<Holds, Limit> {
        let entry = &self.entries[key];
        let has_right = entry.kind == Kind::Closure && self.right_for(entry.pipeline).is_some();
        let pipeline = &mut self.pipelines[entry.pipeline as usize];
        let workload = &mut pipeline.workloads[entry.workload as usize];
        workload.saturated |= !workload.has_room();
        let source = |resource, is_free, limit| match is_free {
            true => Ok(Hold::Own),
            false => lenders.offer(resource, &self.entries).map(Hold::Borrowed).ok_or(limit),
        };
        Ok([
            source(
                Resource::Slot,
                pipeline.slots < pipeline.limit,
                Limit::Pipeline(pipeline.limit),
            )?,
            source(Resource::Workload, workload.has_room(), workload.as_obstacle())?,
            source(
                Resource::Tenant,
                pipeline.queue.tenant_has_room(entry.call.tenant_key()),
                Limit::Tenant(pipeline.max_per_tenant.unwrap_or_default()),
            )?,
            match entry.kind {
                Kind::Closure => source(Resource::Thread, has_right, Limit::Lane(self.rights.cap))?,
                Kind::Future => Hold::None,
            },
        ])
    }

    #[inline]
    pub(super) fn grant(&mut self, key: Key, holds: Holds) {
        let now = self.now;
        let (entry, pipeline) = self.locate(key);
        (entry.holds, entry.stage, entry.started) = (holds, Stage::Ready, now);
        let owns = |resource: Resource| holds[resource as usize] == Hold::Own;
        let workload = &mut pipeline.workloads[entry.workload as usize];
        pipeline.slots += usize::from(owns(Resource::Slot));
        workload.running += usize::from(owns(Resource::Workload));
        pipeline.queue.started(&entry.item(key, workload.weight), now, owns(Resource::Tenant));
        if owns(Resource::Thread) {
            self.take_right(key);
        }

        let mut borrows = false;
        for (resource, hold) in holds.into_iter().enumerate() {
            if let Hold::Borrowed(lender) = hold {
                self.entries[lender].borrowers[resource] = Some(key);
                self.entries[lender].has_loans = true;
                self.entries[key].has_loans = true;
                borrows = true;
            }
        }
        // A blocked submitter that lends must not run on beside its borrower.
        if !borrows {
            self.let_submitter_go(key);
        }
        match self.entries[key].kind {
            Kind::Closure => self.make_ready(key),
            Kind::Future => {
                if let Payload::Waker(waker) = self.entries[key].take_payload() {
                    self.outbox.push(Effect::Wake(waker));
                }
            }
        }
    }
}
