//! Lane threads.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::frame::Role;
use super::scheduler::Guard;
use super::state::{Assignment, Ending, Rest};
use super::{Frame, Scheduler};
use crate::call::CallContext;
use crate::clock::{Nanos, nanos};
use crate::config::Lane;
use crate::limit::Outcome;
use crate::os;
use crate::sync::{MODELLED, Ordering};
use crate::task::{Bell, Job, WorkId, linger, may_linger};

/// About what a sleep and a wake-up cost. A worker spins for more work only while that has lately
/// been coming at shorter gaps.
const SPIN: Duration = Duration::from_micros(50);

/// `scheduler` is `None` where the thread's stack already names it.
#[inline(always)]
fn run(id: WorkId, job: &mut Job, call: CallContext, scheduler: Option<Arc<Scheduler>>) -> Ending {
    let frame = |task| Frame { scheduler, call, role: Role::Closure(id, task), ..Frame::default() };
    let (result, outcome) = match job {
        Job::Joined(task) => frame(Some(Arc::clone(task))).enter_once(|| task.run()),
        Job::Detached(job) => frame(None).enter_once(|| job.run()),
    };
    match result {
        Ok(()) => Ending::Returned(outcome.unwrap_or(Outcome::Success)),
        Err(message) => Ending::Panicked(message),
    }
}

impl Scheduler {
    pub(super) fn start_worker(self: &Arc<Self>, lane: Lane) -> io::Result<()> {
        // Linux shows 15 bytes of a name.
        let name = match lane {
            Lane::BestEffort => "wl-best-effort",
            Lane::WillBlock => "wl-will-block",
            Lane::CpuIntense => "wl-cpu-intense",
            Lane::WellBehaved => "wl-well-behaved",
        };
        let scheduler = Arc::clone(self);
        self.spawner.spawn(name, self.lanes[lane.index()].stack_size, move || {
            let mut base = Frame::of_manager(&scheduler);
            base.role = Role::Worker(lane);
            base.enter(|| Worker::new(&scheduler, lane).serve());
        })
    }

    /// Runs a closure on a thread that is not looking for work.
    pub(super) fn run_here(self: &Arc<Self>, assignment: Assignment) -> Guard<'_> {
        let Assignment { id, mut job, call, .. } = assignment;
        let ending = run(id, &mut job, call, Some(Arc::clone(self)));
        let mut state = self.lock(id.lane);
        state.finish_closure(id, ending, job);
        state
    }

    pub(super) fn run_inline(self: &Arc<Self>, lane: Lane) {
        let mut state = self.lock(lane);
        while let Some(assignment) = state.pick_up() {
            // This loop sees to the rest, so that the stack stays flat.
            let mut outbox = state.into_outbox().unwrap_or_default();
            outbox.retain(|effect| !matches!(effect, super::state::Effect::RunInline));
            self.perform(lane, outbox);
            state = self.run_here(assignment);
        }
    }
}

struct Worker<'a> {
    scheduler: &'a Arc<Scheduler>,
    lane: Lane,
    bell: Arc<Bell>,
    last_served: u32,
    /// Whether it counts among the watchers of `last_served`.
    watching: bool,
    /// Whether the last work came soon after the one before had ended.
    eager: bool,
    /// Since when it has had nothing to run, by the manager's clock and in real time.
    idle_since: Option<(Nanos, Instant)>,
    /// Whether the start hook has been called.
    begun: bool,
    _starter: Option<Arc<os::Starter>>,
}

impl<'a> Worker<'a> {
    fn new(scheduler: &'a Arc<Scheduler>, lane: Lane) -> Self {
        Self {
            scheduler,
            lane,
            bell: Bell::for_this_thread(),
            last_served: 0,
            watching: false,
            eager: false,
            idle_since: None,
            begun: false,
            _starter: None,
        }
    }

    fn serve(mut self) {
        let mut state = self.scheduler.lock(self.lane);
        self.last_served = state.worker_started();
        loop {
            state = match state.pick_up() {
                Some(assignment) => self.work(state, assignment),
                None => match self.idle(state) {
                    Some(state) => state,
                    None => break,
                },
            };
        }
        let hook = self.scheduler.lanes[self.lane.index()].on_thread_stop.as_ref();
        if let Some(hook) = hook.filter(|_| self.begun) {
            self.scheduler.contain("a thread stop hook", &*hook.0);
        }
    }

    #[inline]
    fn work(&mut self, mut state: Guard<'a>, assignment: Assignment) -> Guard<'a> {
        self.stop_watching(&mut state);
        drop(state);
        if let Some((idle_since, _)) = self.idle_since.take() {
            self.eager = !MODELLED && assignment.since < idle_since + nanos(SPIN);
        }
        if !self.begun {
            self.begin();
        }
        self.last_served = assignment.pipeline;
        let Assignment { mut id, mut job, mut call, .. } = assignment;
        loop {
            let ending = run(id, &mut job, call, None);
            let mut state = self.scheduler.lock(self.lane);
            if let Ending::Returned(_) = ending
                && let Some(next) = state.succeed(&mut id)
            {
                drop(state);
                if let Job::Joined(task) = &job {
                    task.settle(None);
                }
                (job, call) = (next.job, next.call);
                continue;
            }
            self.watching =
                (MODELLED || self.eager && may_linger()) && state.watch(self.last_served);
            state.finish_closure(id, ending, job);
            return state;
        }
    }

    /// Done once it has work, so that a slow hook or a low priority holds up no other closure.
    #[cold]
    fn begin(&mut self) {
        let cell = &self.scheduler.lanes[self.lane.index()];
        self.begun = true;
        self._starter = os::be_nicer(cell.nice);
        if let Some(hook) = &cell.on_thread_start {
            self.scheduler.contain("a thread start hook", &*hook.0);
        }
    }

    #[inline]
    fn stop_watching(&mut self, state: &mut Guard<'_>) {
        if std::mem::take(&mut self.watching) {
            state.unwatch(self.last_served);
        }
    }

    /// Spins or sleeps. `None` retires the worker.
    fn idle(&mut self, mut state: Guard<'a>) -> Option<Guard<'a>> {
        let (_, since) = *self.idle_since.get_or_insert_with(|| (state.now(), Instant::now()));
        if self.watching {
            return Some(self.spin(state, since + SPIN));
        }
        let idle_for = if MODELLED { Duration::ZERO } else { since.elapsed() };
        let rest = state.rest(&self.bell, self.last_served, idle_for, self.scheduler.is_unowned());
        drop(state);
        let Rest::Sleep(at_most) = rest else { return None };
        self.bell.wait_at_most(at_most);
        let mut state = self.scheduler.lock(self.lane);
        state.wake_up(&self.bell);
        Some(state)
    }

    fn spin(&mut self, mut state: Guard<'a>, until: Instant) -> Guard<'a> {
        let cell = &self.scheduler.lanes[self.lane.index()];
        let inbox = &cell.inboxes[self.last_served as usize];
        let seen = cell.signal.load(Ordering::Relaxed);
        let gathering = state.begin_spinning(self.last_served);
        drop(state);
        let began = Instant::now();
        let gathered = began + gathering;
        let has_news = linger(|| {
            let has_gathered = gathering.is_zero() || !MODELLED && Instant::now() >= gathered;
            cell.signal.load(Ordering::Relaxed) != seen
                || (has_gathered && inbox.seems_to_have_arrivals())
        });
        let mut state = self.scheduler.lock(self.lane);
        state.end_spinning(self.last_served);
        // News that never turns into work for this worker must not keep it spinning.
        if !has_news || !MODELLED && began >= until {
            self.stop_watching(&mut state);
        }
        state
    }
}
