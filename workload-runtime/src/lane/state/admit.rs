//! Whether a submission starts, waits or is refused.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::entry::Holds;
use super::loans::Lenders;
use super::{Key, Kind, Payload, Phase, Stage, State, label};
use crate::call::CallContext;
use crate::config::{Target, WhenFull};
use crate::error::{Cause, Error, ErrorKind, Label, Limit};
use crate::stats::Reason;
use crate::task::{Bell, Job, Lineage, WorkId};

/// How many failed closures, beyond the queue's depth, may wait for their handlers.
const UNDELIVERED_SLACK: usize = 16_384;

pub(crate) struct Submission {
    pub(crate) target: Target,
    pub(crate) call: CallContext,
    /// The slot holders that are submitting it.
    pub(crate) lineage: Lineage,
    /// A name in place of the workload's.
    pub(crate) label: Option<Arc<Label>>,
    pub(crate) patience: Patience,
    /// A closure that must end before this one starts. Only for the lane's own queue.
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

pub(crate) enum Admitted {
    Granted(WorkId),
    Waiting(WorkId),
    Blocked(WorkId, Arc<Bell>),
}

impl Admitted {
    pub(crate) fn id(&self) -> WorkId {
        let (Self::Granted(id) | Self::Waiting(id) | Self::Blocked(id, _)) = self;
        *id
    }
}

enum Verdict {
    Start(Holds),
    Wait(Room),
    Refuse(Cause),
}

enum Room {
    Free,
    /// The spare room of this holder.
    Spare(WorkId),
    /// The discipline prefers the newcomer to this entry.
    Displace(Key),
    DropOldest(Key),
    Block,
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

impl State {
    /// `payload` is called only if the submission is accepted, and for a future only if it waits.
    pub(crate) fn admit(
        &mut self,
        submission: &Submission,
        kind: Kind,
        payload: &mut dyn FnMut() -> Payload,
    ) -> Result<Admitted, Error> {
        let pipeline = submission.target.pipeline;
        self.pipelines[pipeline as usize].inbox_is_wanted = false;
        self.make_way(pipeline);
        let (key, verdict) = self.examine(submission, kind);
        let admitted = match verdict {
            Verdict::Refuse(cause) => return Err(self.turn_away(key, cause, submission.patience)),
            Verdict::Start(holds) => {
                self.tell_selector(key, &holds);
                self.accept(key, if kind == Kind::Closure { payload() } else { Payload::None });
                self.grant(key, holds);
                Admitted::Granted(self.id(key))
            }
            Verdict::Wait(room) => {
                self.accept(key, payload());
                let admitted = self.seat(key, room, &submission.lineage);
                if let Some(earlier) = submission.follows {
                    self.hold_behind(key, earlier);
                }
                admitted
            }
        };
        if kind == Kind::Closure && submission.is_plain() {
            self.pipelines[pipeline as usize].inbox_is_wanted = true;
            self.tend_inbox(pipeline);
        }
        Ok(admitted)
    }

    /// Whether a closure would find no room.
    pub(crate) fn is_overloaded(&mut self, submission: &Submission) -> bool {
        let (key, verdict) = self.probe(submission, Kind::Closure);
        self.remove(key);
        matches!(verdict, Verdict::Refuse(_) | Verdict::Wait(Room::DropOldest(_) | Room::Block))
    }

    /// Refuses, and counts, a submission that would be refused. Any other leaves no trace.
    pub(crate) fn refuse_early(&mut self, submission: &Submission, kind: Kind) -> Option<Error> {
        match self.probe(submission, kind) {
            (key, Verdict::Refuse(cause)) => Some(self.turn_away(key, cause, submission.patience)),
            (key, _) => {
                self.remove(key);
                None
            }
        }
    }

    /// Examines work that will not be submitted, so a child qualifier's "no" must not stick.
    fn probe(&mut self, submission: &Submission, kind: Kind) -> (Key, Verdict) {
        let index = submission.target.pipeline;
        self.make_way(index);
        let was_held = self.pipelines[index as usize].held;
        let examined = self.examine(submission, kind);
        self.pipelines[index as usize].held &= was_held;
        examined
    }

    /// Before a newcomer is judged, earlier work goes first and overdue work makes room.
    #[inline]
    pub(super) fn make_way(&mut self, index: u32) {
        let pipeline = &self.pipelines[index as usize];
        if pipeline.inbox_is_open || pipeline.oldest.is_some() {
            self.catch_up(index);
        }
    }

    #[inline]
    fn examine(&mut self, submission: &Submission, kind: Kind) -> (Key, Verdict) {
        let key = self.insert(submission.target, kind, submission.call.clone(), self.now);
        if submission.label.is_some() {
            self.entries[key].extras().label.clone_from(&submission.label);
        }
        (key, self.judge(key, submission))
    }

    #[inline]
    fn judge(&mut self, key: Key, submission: &Submission) -> Verdict {
        let nested = !submission.lineage.holders.is_empty();
        if self.phase == Phase::Closed || (self.phase == Phase::Draining && !nested) {
            return Verdict::Refuse(Cause::ShutDown);
        }
        if self.is_past_deadline(key) {
            return Verdict::Refuse(Cause::Deadline);
        }
        let (kind, pipeline) = (self.entries[key].kind, submission.target.pipeline);
        if kind == Kind::Closure && self.handlers_are_behind(pipeline) {
            let undelivered = self.pipelines[pipeline as usize].undelivered;
            return Verdict::Refuse(Cause::HandlersBehind { undelivered });
        }
        if submission.follows.is_some_and(|earlier| self.entries.find(earlier).is_some()) {
            return Verdict::Wait(Room::Free);
        }
        // A future is submitted by being awaited. A closure's submitter does not wait yet.
        let lenders = match kind {
            Kind::Future if nested && submission.patience != Patience::NowOrNever => {
                self.lenders(key, &submission.lineage)
            }
            _ => Lenders::NONE,
        };
        let limit = match self.sources(key, &lenders) {
            Ok(holds) if self.qualifies(key) => return Verdict::Start(holds),
            Ok(_) => Limit::Qualifier,
            Err(limit) => limit,
        };
        let depth = self.pipelines[pipeline as usize].depth;
        self.find_room(key, submission)
            .map_or(Verdict::Refuse(Cause::QueueFull { depth, limit }), Verdict::Wait)
    }

    pub(super) fn handlers_are_behind(&self, pipeline: u32) -> bool {
        let pipeline = &self.pipelines[pipeline as usize];
        pipeline.undelivered >= pipeline.depth.saturating_add(UNDELIVERED_SLACK)
    }

    fn find_room(&self, key: Key, submission: &Submission) -> Option<Room> {
        let entry = &self.entries[key];
        let pipeline = &self.pipelines[entry.pipeline as usize];
        if submission.patience == Patience::NowOrNever {
            return None;
        }
        if pipeline.queued < pipeline.depth {
            return Some(Room::Free);
        }
        // Holders come and go, so the work that they leave behind needs a bound of its own.
        if pipeline.orphans < pipeline.limit
            && let Some(host) = self.spare_room(entry.pipeline, &submission.lineage)
        {
            return Some(Room::Spare(host));
        }
        let item = entry.item(key, pipeline.workloads[entry.workload as usize].weight);
        // An entry from when the pipeline was set to `Block` may have no room to give.
        let has_room = |victim: &Key| !self.entries[*victim].blocked;
        let displace =
            || pipeline.queue.victim(&item, self.now).filter(has_room).map(Room::Displace);
        match pipeline.when_full {
            WhenFull::Block if submission.patience == Patience::AsConfigured => Some(Room::Block),
            WhenFull::Block => None,
            _ if pipeline.depth == 0 => None,
            WhenFull::Reject => displace(),
            WhenFull::DropOldest => displace().or_else(|| {
                let oldest = pipeline.queue.oldest_peer(&item, pipeline.oldest?);
                oldest.filter(has_room).map(Room::DropOldest)
            }),
        }
    }

    /// The nearest ancestor with a slot in the pipeline, if its spare room is free.
    fn spare_room(&self, pipeline: u32, lineage: &Lineage) -> Option<WorkId> {
        let mut host = None;
        lineage.visit_all(self.lane, |id| match self.entries.find(id) {
            Some(holder) if holder.stage == Stage::Running && holder.pipeline == pipeline => {
                host = (!holder.has_guest).then_some(id);
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        });
        host
    }

    #[inline]
    pub(super) fn accept(&mut self, key: Key, payload: Payload) {
        if let Payload::Job(Job::Joined(task)) = &payload {
            task.set_key(key);
        }
        let (entry, pipeline) = self.locate(key);
        entry.payload = payload;
        pipeline.workloads[entry.workload as usize].tally.submitted += 1;
        self.unfinished += 1;
        self.note_change();
    }

    fn seat(&mut self, key: Key, room: Room, lineage: &Lineage) -> Admitted {
        let (id, kind) = (self.id(key), self.entries[key].kind);
        let mut admitted = Admitted::Waiting(id);
        match room {
            Room::Free => {}
            Room::Spare(host) => {
                self.entries[host.key].has_guest = true;
                self.entries[key].extras().guest_of = Some(host);
            }
            Room::Displace(victim) | Room::DropOldest(victim) => {
                // A place beyond the queue's depth stays one, or the spare room would grow.
                let extras = self.entries[victim].extras.as_mut();
                if let Some(host) = extras.and_then(|extras| extras.guest_of.take()) {
                    self.entries[key].extras().guest_of = Some(host);
                }
                let depth = self.locate(key).1.depth;
                self.refuse(victim, Cause::Evicted { depth });
            }
            Room::Block => {
                self.entries[key].blocked = true;
                if kind == Kind::Closure {
                    let bell = Bell::for_this_thread();
                    self.entries[key].extras().submitter = Some(Arc::clone(&bell));
                    admitted = Admitted::Blocked(id, bell);
                }
            }
        }
        self.enqueue(key);
        if kind == Kind::Future || self.entries[key].blocked {
            self.set_waiters(key, lineage.clone());
        }
        admitted
    }

    fn turn_away(&mut self, key: Key, cause: Cause, patience: Patience) -> Error {
        if patience != Patience::NowOrNever {
            let (entry, pipeline) = self.locate(key);
            let tally = &mut pipeline.workloads[entry.workload as usize].tally;
            tally.submitted += 1;
            tally.count(Reason::of(&cause));
            self.note_change();
        }
        let error = self.error(key, cause);
        self.remove(key);
        error
    }

    pub(super) fn error(&self, key: Key, cause: Cause) -> Error {
        let under_load = matches!(cause.kind(), ErrorKind::Rejected | ErrorKind::Expired);
        let label = Arc::clone(label(&self.pipelines, &self.entries[key]));
        Error::new(cause, label, under_load.then(|| self.time_to_clear(key)))
    }
}
