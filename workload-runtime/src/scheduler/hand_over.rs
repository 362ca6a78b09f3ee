//! A producing thread that runs a job itself, while another takes over production.

use std::sync::Arc;

use super::frame::{self, Role};
use super::{Frame, Guard, Scheduler};
use crate::admission::{Ending, FastPath, Kind, Newcomer, Submission};
use crate::call::CallContext;
use crate::config::{Lane, Target};
use crate::contain;
use crate::error::{Error, Label};
use crate::index::{ClosureKey, PipelineIndex};
use crate::judgement::RunReport;
use crate::lane::ThreadSource;
use crate::task::{Holder, Job};

const OWN_QUEUE: PipelineIndex = PipelineIndex::OWN_QUEUE;

/// The closure that will produce next, for the lane's own queue.
pub(crate) struct NextProducer<'a> {
    pub(crate) label: &'a Arc<Label>,
    /// Called if and only if it gets a thread.
    pub(crate) job: &'a mut dyn FnMut() -> Job,
}

/// A job that has its slot and its thread.
pub(crate) struct HandedOver {
    pub(crate) holder: Holder,
    /// In a stream of brief jobs, only some are.
    pub(crate) is_timed: bool,
}

/// A thread's standing in its lane, for as long as it produces or runs what it has produced.
pub(crate) struct ProducerThread {
    /// The closure of the lane's own queue that the thread runs, unless it is its caller's.
    closure: Option<ClosureKey>,
    /// Waiting work got the right to the thread, which must now go back to the lane.
    must_leave: bool,
}

impl ProducerThread {
    /// For a thread that the lane did not provide for production.
    pub(crate) fn of_caller() -> Self {
        Self { closure: None, must_leave: false }
    }

    /// For the closure of the own queue that is running on this thread.
    pub(crate) fn of_worker(scheduler: &Scheduler) -> Self {
        Self {
            closure: frame::innermost_holder(scheduler).and_then(|it| it.closure),
            must_leave: false,
        }
    }

    /// Runs `body` in this manager, with no context: which thread produces a job is an accident,
    /// so the job must inherit nothing from it.
    pub(crate) fn enter(&mut self, scheduler: &Arc<Scheduler>, body: impl FnOnce(&mut Self)) {
        Frame::alone(scheduler).enter(|| body(self));
    }

    pub(crate) fn must_leave(&self) -> bool {
        self.must_leave
    }

    /// Gives `next` a thread, if one is spare, so that this one can go on to other production.
    pub(crate) fn step_aside(
        guard: &mut Guard<'_>,
        lane: Lane,
        next: Option<NextProducer<'_>>,
    ) -> bool {
        let has_thread = next.is_none() || guard.lane().has_thread_for(OWN_QUEUE);
        has_thread && with_next_producer(guard, lane, next, |_| Some(())).is_some()
    }

    /// Starts a job on this thread and gives `next` a thread, or does neither.
    ///
    /// A lane's thread then counts once, in the job's pipeline, and `next` gets its place in the
    /// own queue. On a caller's thread the job takes only a slot.
    pub(crate) fn hand_over(
        &self,
        guard: &mut Guard<'_>,
        job: &Submission,
        next: Option<NextProducer<'_>>,
    ) -> Option<Holder> {
        let (id, lane) = (job.target.pipeline, guard.lane());
        let has_thread = match self.closure {
            Some(closure) => !lane.has_lent_thread(closure) && lane.has_thread_for(id.index),
            None => next.is_none() || lane.has_thread_for(OWN_QUEUE),
        };
        if !has_thread {
            return None;
        }
        with_next_producer(guard, id.lane, next, |guard| {
            let (admission, section) = guard.pipeline(id.index);
            let approval =
                Newcomer::new(admission, section, job, Kind::Closure).approve(section)?;
            self.closure.inspect(|closure| section.lane().give_up_thread(*closure));
            let thread = self.closure.map_or(ThreadSource::Caller, |_| ThreadSource::Quota);
            Some(admission.start_approved(section, approval, thread, None))
        })
    }

    /// The same by the fast path, for a job that states nothing but its context. `next_is_coming` is asked under the
    /// locks, and must say whether the next producer has its thread already.
    #[inline(always)]
    pub(crate) fn hand_over_plainly<T>(
        &self,
        scheduler: &Scheduler,
        Target { pipeline, workload }: Target,
        call: &CallContext,
        next_is_coming: impl FnOnce() -> Option<T>,
    ) -> Option<(HandedOver, T)> {
        contain::forbid_in_policy();
        let (closure, mut lane) = (self.closure?, scheduler.lane(pipeline.lane).threads.lock());
        if !lane.may_move_thread(closure, pipeline.index) || scheduler.drain.has_begun() {
            return None;
        }
        let (mut admission, proof) = (scheduler.lock_admission(pipeline), next_is_coming()?);
        let (holder, is_timed) =
            FastPath(&mut admission).start_here(&mut lane, closure, workload, call)?;
        Some((HandedOver { holder, is_timed }, proof))
    }

    /// Gives a job's slot back and takes the thread again, unless others want either.
    #[inline(always)]
    fn finish_plainly(
        &self,
        scheduler: &Scheduler,
        Holder { id, closure: job }: Holder,
        report: RunReport,
    ) -> Option<()> {
        let ((producer, job), mut lane) =
            (self.closure.zip(job)?, scheduler.lane(id.pipeline.lane).threads.lock());
        let mut admission =
            lane.may_move_thread(job, OWN_QUEUE).then(|| scheduler.lock_admission(id.pipeline))?;
        let now = FastPath(&mut admission).finish_here(id.key, report)?;
        lane.move_thread_back(job, producer, now);
        Some(())
    }

    /// Runs a job that has been handed over, and gives its slot back. The error is a panic.
    pub(crate) fn run(
        &mut self,
        scheduler: &Arc<Scheduler>,
        holder: Holder,
        call: CallContext,
        work: impl FnOnce(),
    ) -> Option<Error> {
        let frame = || Frame::of_work(None, call, Role::Future(holder));
        let (result, report) = Frame::enter_new(frame, || contain::catch(work));
        if result.is_ok() && self.finish_plainly(scheduler, holder, report).is_some() {
            scheduler.after_fast_path(holder.id.pipeline);
            return None;
        }
        let returned = |()| Ending::Returned(report);
        let mut guard = scheduler.lock_lane(holder.id.pipeline.lane);
        let (admission, section) = guard.pipeline(holder.id.pipeline.index);
        let error =
            admission.finish(section, holder.id, result.map_or_else(Ending::Panicked, returned));
        if let Some(closure) = self.closure {
            // Waiting work has the first claim to the thread.
            guard.settle();
            self.must_leave = !guard.lane().has_thread_for(OWN_QUEUE);
            if !self.must_leave {
                guard.lane().take_thread(closure);
            }
        }
        error
    }
}

/// Does `first` and then starts `next`, or does neither. The own queue changes only under the
/// lane's lock, so its approval holds meanwhile.
fn with_next_producer<R>(
    guard: &mut Guard<'_>,
    lane: Lane,
    next: Option<NextProducer<'_>>,
    first: impl FnOnce(&mut Guard<'_>) -> Option<R>,
) -> Option<R> {
    if !guard.allows_hand_over() {
        return None;
    }
    let Some(next) = next else { return first(guard) };
    let label = Some(Arc::clone(next.label));
    let (own_queue, section) = guard.pipeline(OWN_QUEUE);
    let submission = Submission { label, ..Submission::unrelated(Target::own_queue(lane)) };
    let approval =
        Newcomer::new(own_queue, section, &submission, Kind::Closure).approve(section)?;
    let result = first(guard)?;
    let (own_queue, section) = guard.pipeline(OWN_QUEUE);
    own_queue.start_approved(section, approval, ThreadSource::Quota, Some((next.job)()));
    Some(result)
}
