//! A job that is started again and again.
//!
//! Its state has a lock of its own, which is never held while the lane or the timer is called. So
//! each submission carries a ticket and each timer its alarm, and one that finds the state naming
//! another does nothing. The body is out of the state while it runs, so it never runs twice at once.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use super::LaneHandle;
use crate::clock::{Nanos, nanos};
use crate::config::{Lane, Target};
use crate::contain;
use crate::error::{Error, ErrorKind, Label};
use crate::lane::{Owner, Scheduler, Submission};
use crate::sync::{Mutex, MutexGuard};
use crate::task::{Host, WorkId};
use crate::timer::AlarmId;

type Body = Box<dyn FnMut() + Send>;

/// A job in one lane that runs each time it is started, and never twice at once.
///
/// Dropping the handle cancels nothing. Timers end at shutdown, or with the last handle on a
/// private manager. A panic in the body goes to the hook for unobserved errors, and the job can
/// run again.
#[derive(Clone)]
pub struct Schedulable {
    job: Arc<Job>,
    _owner: Owner,
}

/// What a [`Schedulable`] is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SchedulableState {
    /// Nothing, though a timer may be set.
    Idle,
    /// It has been started, and its body has not begun.
    Queued,
    /// Its body is running.
    Running,
    /// It will not run until it is resumed.
    Suspended,
}

struct Job {
    scheduler: Arc<Scheduler>,
    lane: Lane,
    label: Arc<Label>,
    state: Mutex<State>,
}

struct State {
    /// `None` while it runs.
    body: Option<Body>,
    /// The submission that may run the body, and its id once that is known.
    queued: Option<(u64, Option<WorkId>)>,
    tickets: u64,
    /// A run is owed, once it is neither running nor suspended.
    wanted: bool,
    suspended: bool,
    timer: Option<Timer>,
}

#[derive(Clone, Copy)]
struct Timer {
    alarm: AlarmId,
    /// `None` while a fixed delay waits for the end of a run.
    due: Option<Nanos>,
    repeat: Repeat,
}

#[derive(Clone, Copy)]
enum Repeat {
    Never,
    AfterDelay(Nanos),
    AtRate(Nanos),
}

impl Schedulable {
    pub(super) fn new(lane: &LaneHandle, label: Arc<Label>, body: Body) -> Self {
        let state = Mutex::new(State {
            body: Some(body),
            queued: None,
            tickets: 0,
            wanted: false,
            suspended: false,
            timer: None,
        });
        let job = Job { scheduler: Arc::clone(&lane.scheduler), lane: lane.lane, label, state };
        Self { job: Arc::new(job), _owner: lane.scheduler.clone() }
    }

    /// Runs or queues it. While it is queued this does nothing. While it is running or suspended,
    /// any number of calls ask for one more run.
    pub fn start(&self) {
        self.job.start(self.job.lock());
    }

    /// Withdraws the run that is queued or asked for, and cancels the timer. Says whether there was
    /// such a run. A run under way goes on, and the job can be started again.
    pub fn cancel(&self) -> bool {
        self.cancel_timer();
        let mut state = self.job.lock();
        let was_wanted = mem::take(&mut state.wanted) || state.queued.is_some();
        self.job.withdraw(state);
        was_wanted
    }

    /// Keeps it from running until [`resume`](Self::resume). A run under way goes on.
    pub fn suspend(&self) {
        let mut state = self.job.lock();
        state.suspended = true;
        state.wanted |= state.queued.is_some();
        self.job.withdraw(state);
    }

    /// Ends a suspension. If it was queued then, or has been started since, it runs once.
    pub fn resume(&self) {
        let mut state = self.job.lock();
        state.suspended = false;
        self.job.submit_if_wanted(state);
    }

    /// What it is doing.
    pub fn state(&self) -> SchedulableState {
        match *self.job.lock() {
            State { body: None, .. } => SchedulableState::Running,
            State { suspended: true, .. } => SchedulableState::Suspended,
            State { queued: Some(_), .. } => SchedulableState::Queued,
            _ => SchedulableState::Idle,
        }
    }

    /// Starts it once, after `delay`. Like the other two timers, this replaces any that is set.
    pub fn start_after(&self, delay: Duration) {
        self.set_timer(delay, Repeat::Never);
    }

    /// Starts it after `first`, and again `delay` after the end of each run.
    pub fn start_with_fixed_delay(&self, first: Duration, delay: Duration) {
        self.set_timer(first, Repeat::AfterDelay(nanos(delay)));
    }

    /// Starts it after `first`, and then every `period`. Starts that it misses become one run.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    pub fn start_at_fixed_rate(&self, first: Duration, period: Duration) {
        assert!(!period.is_zero(), "a fixed rate needs a period above zero");
        self.set_timer(first, Repeat::AtRate(nanos(period)));
    }

    /// Says whether a timer was set. A run that it has started already goes ahead.
    pub fn cancel_timer(&self) -> bool {
        let timer = self.job.lock().timer.take();
        timer.inspect(|timer| self.job.scheduler.timer.cancel(timer.alarm)).is_some()
    }

    /// Its lane.
    pub fn lane(&self) -> Lane {
        self.job.lane
    }

    fn set_timer(&self, first: Duration, repeat: Repeat) {
        let Scheduler { timer, clock, .. } = &*self.job.scheduler;
        let (alarm, due) = (timer.new_alarm(), clock.now() + nanos(first));
        let old = self.job.lock().timer.replace(Timer { alarm, due: Some(due), repeat });
        old.inspect(|old| timer.cancel(old.alarm));
        self.job.set_alarm(alarm, due);
    }
}

impl Job {
    fn lock(&self) -> MutexGuard<'_, State> {
        contain::forbid_in_policy();
        self.state.lock()
    }

    fn start(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        state.wanted |= state.queued.is_none();
        self.submit_if_wanted(state);
    }

    fn submit_if_wanted(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if !state.wanted || state.suspended || state.body.is_none() {
            return;
        }
        state.tickets += 1;
        let ticket = state.tickets;
        (state.wanted, state.queued) = (false, Some((ticket, None)));
        drop(state);

        let label = Some(Arc::clone(&self.label));
        let submission =
            Submission { label, ..Submission::unrelated(Target::own_queue(self.lane)) };
        let (failed, job) = (Arc::clone(self), Arc::clone(self));
        let on_error = move |error| failed.failed(ticket, error);
        let id = self.scheduler.execute(&submission, on_error, move || job.run(ticket));

        let mut state = self.lock();
        match &mut state.queued {
            Some((current, known)) if *current == ticket => *known = id,
            _ => self.withdraw_id(state, id),
        }
    }

    fn withdraw(&self, mut state: MutexGuard<'_, State>) {
        let id = state.queued.take().and_then(|(_, id)| id);
        self.withdraw_id(state, id);
    }

    fn withdraw_id(&self, state: MutexGuard<'_, State>, id: Option<WorkId>) {
        drop(state);
        id.map(|id| self.scheduler.lock(self.lane).withdraw(id));
    }

    fn run(self: &Arc<Self>, ticket: u64) {
        let mut state = self.lock();
        let claimed = state.queued.take_if(|(current, _)| *current == ticket);
        let Some(mut body) = claimed.and_then(|_| state.body.take()) else { return };
        drop(state);
        let result = panic::catch_unwind(AssertUnwindSafe(&mut body));
        let mut state = self.lock();
        state.body = Some(body);
        self.after_run(state);
        if let Err(payload) = result {
            panic::resume_unwind(payload);
        }
    }

    fn after_run(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if let State { wanted: false, timer: Some(timer), .. } = &mut *state
            && let Timer { due: None, repeat: Repeat::AfterDelay(delay), alarm } = *timer
        {
            let due = *timer.due.insert(self.scheduler.clock.now() + delay);
            drop(state);
            return self.set_alarm(alarm, due);
        }
        self.submit_if_wanted(state);
    }

    fn failed(self: &Arc<Self>, ticket: u64, error: Error) {
        let mut state = self.lock();
        let timer = state.timer.take_if(|_| error.kind() == ErrorKind::ShutDown);
        match state.queued.take_if(|(current, _)| *current == ticket) {
            Some(_) => self.after_run(state),
            None => drop(state),
        }
        match timer {
            Some(timer) => self.scheduler.timer.cancel(timer.alarm),
            None if error.kind() == ErrorKind::Cancelled => {}
            None => Arc::clone(&self.scheduler).unobserved(error),
        }
    }

    fn set_alarm(self: &Arc<Self>, alarm: AlarmId, due: Nanos) {
        let job = Arc::clone(self);
        if let Err(error) = self.scheduler.timer.set(alarm, due, move || job.ring(alarm)) {
            self.scheduler.report_no_timer(&error);
        }
        if self.lock().timer.is_none_or(|timer| timer.alarm != alarm) {
            self.scheduler.timer.cancel(alarm);
        }
    }

    fn ring(self: Arc<Self>, alarm: AlarmId) {
        let mut state = self.lock();
        let timer = state.timer.take_if(|timer| timer.alarm == alarm);
        if let Some(timer) = timer.filter(|_| self.scheduler.is_in_service()) {
            let due = match (timer.repeat, timer.due) {
                (Repeat::AtRate(period), Some(due)) => {
                    let missed = self.scheduler.clock.now().saturating_sub(due) / period;
                    Some(due + (missed + 1) * period)
                }
                _ => None,
            };
            state.timer =
                (!matches!(timer.repeat, Repeat::Never)).then_some(Timer { due, ..timer });
            self.start(state);
            due.inspect(|due| self.set_alarm(alarm, *due));
        } else {
            drop(state);
        }
        // The body's destructor must not run on the timer's thread.
        if let Some(last) = Arc::into_inner(self) {
            Arc::clone(&last.scheduler).post(move |_| drop(last));
        }
    }
}

impl fmt::Debug for Schedulable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schedulable({})", self.job.label)
    }
}
