//! A producing thread that runs a job itself, while another takes over production.

use std::sync::Arc;

use super::entry::{Holds, Resource};
use super::loans::Lenders;
use super::{Hold, Key, Kind, Payload, Phase, Stage, State};
use crate::call::CallContext;
use crate::config::Target;
use crate::error::Label;
use crate::task::{Job, WorkId};

const THREAD: usize = Resource::Thread as usize;

/// The closure that will produce next, for the lane's own queue.
pub(crate) struct Relief<'a> {
    pub(crate) label: &'a Arc<Label>,
    /// Called if and only if it gets a thread.
    pub(crate) job: &'a mut dyn FnMut() -> Job,
}

impl State {
    /// Gives `relief` a thread, if one is spare, for a producer that goes on to other production.
    pub(crate) fn relieve(&mut self, relief: Option<Relief<'_>>) -> bool {
        self.allows_hand_over()
            && relief.is_none_or(|relief| {
                let admitted = self.admit_relief(relief.label, false);
                admitted.map(|key| self.start_relief(key, relief)).is_some()
            })
    }

    /// Starts a job on the calling thread and gives `relief` a thread, or does neither.
    ///
    /// `seat` is the closure of the own queue that this thread runs. It gives up its right to the
    /// thread, so that the thread counts once, in the job's pipeline. Without a seat the thread is
    /// the caller's own, and the job takes only a slot.
    pub(crate) fn hand_over(
        &mut self,
        target: Target,
        call: &CallContext,
        seat: Option<WorkId>,
        relief: Option<Relief<'_>>,
    ) -> Option<WorkId> {
        let key = self.admit_here(target, call, seat)?;
        let successor = match relief {
            None => None,
            Some(relief) => match self.admit_relief(relief.label, seat.is_some()) {
                Some(successor) => Some((successor, relief)),
                None => {
                    self.remove(key);
                    return None;
                }
            },
        };
        self.start_here(key, seat);
        if let Some((successor, relief)) = successor {
            self.start_relief(successor, relief);
        }
        Some(self.id(key))
    }

    /// Gives a seat its right back after a job, unless waiting work has a use for it.
    pub(crate) fn retake_seat(&mut self, seat: WorkId) -> bool {
        self.settle();
        let is_free = self.right_for(0).is_some();
        if is_free {
            self.entries[seat.key].holds[THREAD] = Hold::Own;
            self.take_right(seat.key);
        }
        is_free
    }

    fn allows_hand_over(&self) -> bool {
        self.phase == Phase::Open && !self.pool.inline && self.rights.hungry.is_empty()
    }

    /// A loose entry for a job that could start now, ahead of nothing.
    pub(super) fn admit_here(
        &mut self,
        target: Target,
        call: &CallContext,
        seat: Option<WorkId>,
    ) -> Option<Key> {
        self.make_way(target.pipeline);
        let has_thread = seat.is_none_or(|seat| {
            self.entries[seat.key].borrowers[THREAD].is_none()
                && self.right_for(target.pipeline).is_some()
        });
        if !has_thread || !self.allows_hand_over() {
            return None;
        }
        // As a future, it is asked for everything but a thread.
        let key = self.insert(target, Kind::Future, call.clone(), self.now);
        let has_slot = self.sources(key, &Lenders::NONE).is_ok();
        self.entries[key].kind = Kind::Closure;
        self.keep_if(key, has_slot && !self.is_past_deadline(key))
    }

    /// With `inherits`, the right comes from a seat that is about to give it up.
    fn admit_relief(&mut self, label: &Arc<Label>, inherits: bool) -> Option<Key> {
        let own_queue = Target::own_queue(self.lane);
        let key = self.insert(own_queue, Kind::Closure, CallContext::new(), self.now);
        self.entries[key].extras().label = Some(Arc::clone(label));
        self.keep_if(key, inherits || self.right_for(0).is_some())
    }

    fn keep_if(&mut self, key: Key, has_room: bool) -> Option<Key> {
        if has_room && self.qualifies(key) {
            return Some(key);
        }
        self.remove(key);
        None
    }

    pub(super) fn start_here(&mut self, key: Key, seat: Option<WorkId>) {
        let mut holds = [Hold::Own; 4];
        match seat {
            Some(seat) => {
                self.entries[seat.key].holds[THREAD] = Hold::None;
                self.return_right(seat.key);
            }
            None => holds[THREAD] = Hold::None,
        }
        self.accept_and_grant(key, Payload::None, holds);
        self.unready(key);
        self.start(key);
        debug_assert_eq!(self.entries[key].stage, Stage::Running, "its deadline was checked");
    }

    fn start_relief(&mut self, key: Key, relief: Relief<'_>) {
        self.accept_and_grant(key, Payload::Job((relief.job)()), [Hold::Own; 4]);
    }

    fn accept_and_grant(&mut self, key: Key, payload: Payload, holds: Holds) {
        self.tell_selector(key, &holds);
        self.accept(key, payload);
        self.grant(key, holds);
    }
}
