//! Lane threads.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use super::frame::Role;
use super::{Frame, Guard, Scheduler, SchedulerRef, perform};
use crate::admission::{Assignment, Ending, FastPath};
use crate::clock::{Nanos, nanos};
use crate::config::{Lane, PipelineId};
use crate::contain::Panic;
use crate::effect::Effect;
use crate::index::PipelineIndex;
use crate::judgement::RunReport;
use crate::os;
use crate::sync::{MODELLED, Ordering};
use crate::task::{Holder, Job, Parker};

/// About what a sleep and a wake-up cost. A worker spins for more work only while that has lately
/// been coming at shorter gaps, and for no longer.
const SPIN: Duration = Duration::from_micros(50);

/// While it spins, a worker lets arrivals gather for this long, so that it takes them in batches.
const GATHER: Duration = Duration::from_micros(4);

/// `current` is `None` where the thread's stack already names the scheduler.
#[inline(always)]
fn run(assignment: &mut Assignment, current: Option<SchedulerRef>) -> Result<RunReport, Panic> {
    let Assignment { holder, job, call, .. } = assignment;
    let task = if let Job::Joined(task) = job { Some(Arc::clone(task)) } else { None };
    let frame = || {
        let (call, role) = (mem::take(call), Role::Closure(*holder, task));
        Frame::of_work(current, call, role)
    };
    let (result, report) = Frame::enter_new(frame, || match job {
        Job::Joined(task) => task.run(),
        Job::Detached(job) => job.run(),
    });
    result.map(|()| report)
}

pub(super) fn start_worker(scheduler: &Arc<Scheduler>, lane: Lane) -> io::Result<()> {
    // Linux shows 15 bytes of a name.
    let name = match lane {
        Lane::BestEffort => "wl-best-effort",
        Lane::WillBlock => "wl-will-block",
        Lane::CpuIntense => "wl-cpu-intense",
        Lane::WellBehaved => "wl-well-behaved",
    };
    let own = Arc::clone(scheduler);
    scheduler.spawner.spawn(name, scheduler.lane(lane).stack_size, move || {
        Frame::of_worker(&own, lane).enter(|| Worker::new(&own, lane).serve());
    })
}

/// Runs a closure on a thread that is not looking for work, and returns with its slot back.
pub(super) fn run_here(scheduler: &Arc<Scheduler>, mut assignment: Assignment) -> Guard<'_> {
    let ending = run(&mut assignment, Some(scheduler.share()))
        .map_or_else(Ending::Panicked, Ending::Returned);
    let Assignment { holder: Holder { id, .. }, job, .. } = assignment;
    let mut guard = scheduler.lock_both(id.pipeline);
    let (admission, section) = guard.pipeline(id.pipeline.index);
    admission.finish_closure(section, id, ending, job);
    guard
}

pub(super) fn run_inline(scheduler: &Arc<Scheduler>, lane: Lane) {
    let mut guard = scheduler.lock_lane(lane);
    while let Some(assignment) = guard.pick_up() {
        // This loop sees to the rest, so that the stack stays flat.
        let mut effects = guard.into_effects();
        effects.retain(|effect| !matches!(effect, Effect::RunInline(_)));
        perform(scheduler, effects);
        guard = run_here(scheduler, assignment);
    }
}

struct Worker<'a> {
    scheduler: &'a Arc<Scheduler>,
    /// Its `keep_alive` applies, and its inbox is the one to watch.
    last_served: PipelineId,
    parker: Arc<Parker>,
    is_watching: bool,
    /// Whether the last work came soon after the one before had ended.
    is_eager: bool,
    /// Since when it has had nothing to run, by the manager's clock and in real time.
    idle_since: Option<(Nanos, Instant)>,
    /// Whether the start hook has been called.
    has_begun: bool,
    _starter: Option<Arc<os::Starter>>,
}

impl<'a> Worker<'a> {
    fn new(scheduler: &'a Arc<Scheduler>, lane: Lane) -> Self {
        Self {
            scheduler,
            last_served: PipelineId { lane, index: PipelineIndex::OWN_QUEUE },
            parker: Parker::for_this_thread(),
            is_watching: false,
            is_eager: false,
            idle_since: None,
            has_begun: false,
            _starter: None,
        }
    }

    fn serve(mut self) {
        let lane = self.last_served.lane;
        let mut guard = self.scheduler.lock_lane(lane);
        self.last_served.index = guard.lane().worker_started();
        loop {
            guard = match guard.pick_up() {
                Some(assignment) => self.work(guard, assignment),
                None if self.is_watching => self.spin(guard),
                None => match self.sleep(guard) {
                    Some(guard) => guard,
                    None => break,
                },
            };
        }
        let hook = self.scheduler.lane(lane).on_thread_stop.as_ref();
        if let Some(hook) = hook.filter(|_| self.has_begun) {
            self.scheduler.contain("a thread stop hook", &*hook.0);
        }
    }

    #[inline]
    fn work(&mut self, mut guard: Guard<'a>, mut assignment: Assignment) -> Guard<'a> {
        self.stop_watching(&mut guard);
        drop(guard);
        if let Some((idle_since, _)) = self.idle_since.take() {
            self.is_eager = assignment.since < idle_since + nanos(SPIN);
        }
        if !self.has_begun {
            self.begin();
        }
        self.last_served = assignment.holder.id.pipeline;
        let mut guard = loop {
            let (result, mut guard) = self.run_arrivals(&mut assignment);
            let (ending, Assignment { holder, job, .. }) =
                (result.map_or_else(Ending::Panicked, Ending::Returned), assignment);
            let (admission, section) = guard.pipeline(self.last_served.index);
            match admission.finish_and_take_next(section, holder, ending, job) {
                Some(next) => assignment = next,
                None => break guard,
            }
        };
        if (MODELLED || self.is_eager) && guard.lane().pool().may_spin() {
            self.is_watching = true;
            guard.pipeline(self.last_served.index).0.set_watching(true);
        }
        guard
    }

    /// Runs a closure, and each that takes its place by the fast path. The last is yet to be ended.
    fn run_arrivals(&self, assignment: &mut Assignment) -> (Result<RunReport, Panic>, Guard<'a>) {
        let (scheduler, id) = (self.scheduler, self.last_served);
        let (threads, pipeline) =
            (&scheduler.lane(id.lane).threads, &scheduler.pipeline(id).admission);
        loop {
            let result = run(assignment, None);
            let now = scheduler.clock.now();
            let (mut lane, mut admission) = (threads.lock(), pipeline.lock());
            let next = result
                .is_ok()
                .then(|| FastPath(&mut admission).take_next_in_place(&mut lane, assignment, now));
            let Some(finished) = next.flatten() else {
                return (result, Guard::of_locks(scheduler, id, (lane, admission), now));
            };
            drop((admission, lane));
            if let Job::Joined(task) = finished {
                task.settle(None);
            }
            scheduler.after_fast_path(id);
        }
    }

    /// Done once it has work, so that a slow hook or a low priority holds up no other closure.
    #[cold]
    fn begin(&mut self) {
        let cell = self.scheduler.lane(self.last_served.lane);
        self.has_begun = true;
        self._starter = os::be_nicer(cell.nice);
        if let Some(hook) = &cell.on_thread_start {
            self.scheduler.contain("a thread start hook", &*hook.0);
        }
    }

    #[inline]
    fn stop_watching(&mut self, guard: &mut Guard<'_>) {
        if mem::take(&mut self.is_watching) {
            guard.pipeline(self.last_served.index).0.set_watching(false);
        }
    }

    fn idle_since(&mut self, guard: &Guard<'_>) -> Instant {
        self.idle_since.get_or_insert_with(|| (guard.now(), Instant::now())).1
    }

    /// `None` retires the worker.
    fn sleep(&mut self, mut guard: Guard<'a>) -> Option<Guard<'a>> {
        let since = self.idle_since(&guard);
        let idle_for = if MODELLED { Duration::ZERO } else { since.elapsed() };
        let left = guard.lane().keep_alive(self.last_served.index).saturating_sub(idle_for);
        if left.is_zero() || self.scheduler.handles.are_gone() {
            guard.lane().worker_retired();
            guard.note_change();
            return None;
        }
        guard.lane().pool().begin_sleeping(&self.parker);
        drop(guard);
        self.parker.park_timeout(left);
        let mut guard = self.scheduler.lock_lane(self.last_served.lane);
        guard.lane().pool().end_sleeping(&self.parker);
        Some(guard)
    }

    fn spin(&mut self, mut guard: Guard<'a>) -> Guard<'a> {
        let (until, gathered) = (self.idle_since(&guard) + SPIN, Instant::now() + GATHER);
        let signal = &self.scheduler.lane(self.last_served.lane).signal;
        let inbox = &self.scheduler.pipeline(self.last_served).inbox;
        let seen = signal.load(Ordering::Relaxed);
        guard.lane().pool().begin_spinning();
        drop(guard);
        let is_over = loop {
            if !MODELLED {
                // The submitter may be waiting for this very core.
                std::thread::yield_now();
            }
            let now = Instant::now();
            let has_arrivals = (MODELLED || now >= gathered) && inbox.seems_to_have_arrivals();
            let has_news = has_arrivals || signal.load(Ordering::Relaxed) != seen;
            let is_over = if MODELLED { !has_news } else { now >= until };
            if has_news || is_over {
                break is_over;
            }
        };
        let mut guard = self.scheduler.lock_lane(self.last_served.lane);
        guard.lane().pool().end_spinning();
        guard.pipeline(self.last_served.index).0.note_change();
        if is_over {
            self.stop_watching(&mut guard);
        }
        guard
    }
}
