//! A job that is started again and again.
//!
//! Its state has a lock of its own, which is never held while the lane or the timer is called. So
//! each submission carries a ticket and each timer its alarm, and one that finds the state naming
//! another does nothing. The body is out of the state while it runs, so it never runs twice at once.

mod timers;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{fmt, mem};

use super::LaneHandle;
use crate::admission::Submission;
use crate::call::CallContext;
use crate::config::{Lane, Target};
use crate::contain;
use crate::error::{Cause, Error, ErrorKind, Label};
use crate::scheduler::{Scheduler, SchedulerHandle, innermost_holder};
use crate::sync::{Mutex, MutexGuard};
use crate::task::WorkId;

type Body = Box<dyn FnMut() + Send>;

/// A job in one lane that runs each time it is started, and never twice at once.
///
/// Dropping the handle cancels nothing. Timers end at shutdown, or with the last handle on a
/// private manager. A panic in the body goes to the hook for unobserved errors, and the job can
/// run again.
///
/// It takes no thread between runs, and a thread that has run it stays idle for up to 60 s. A run
/// inherits no tenant, priority or deadline.
#[derive(Clone)]
pub struct Schedulable {
    job: Arc<ScheduledJob>,
    _owner: SchedulerHandle,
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

struct ScheduledJob {
    scheduler: Arc<Scheduler>,
    lane: Lane,
    label: Arc<Label>,
    state: Mutex<Runs>,
}

struct Runs {
    /// `None` while it runs.
    body: Option<Body>,
    /// The submission that may run the body, and its id once that is known.
    queued: Option<(u64, Option<WorkId>)>,
    tickets: u64,
    last_run: Option<WorkId>,
    /// A run is owed, once it is neither running nor suspended.
    wanted: bool,
    suspended: bool,
    timer: Option<timers::Timer>,
}

impl Schedulable {
    pub(super) fn new(lane: &LaneHandle, label: Arc<Label>, body: Body) -> Self {
        let state = Mutex::new(Runs {
            body: Some(body),
            queued: None,
            tickets: 0,
            last_run: None,
            wanted: false,
            suspended: false,
            timer: None,
        });
        let job =
            ScheduledJob { scheduler: Arc::clone(&lane.scheduler), lane: lane.lane, label, state };
        Self { job: Arc::new(job), _owner: lane.scheduler.clone() }
    }

    /// Runs or queues it. While it is queued this does nothing. While it is running or suspended,
    /// any number of calls ask for one more run.
    ///
    /// A shutdown drains the runs that were asked for before it began, and by running work since.
    pub fn start(&self) {
        let ScheduledJob { scheduler, label, .. } = &*self.job;
        let state = self.job.lock();
        // A run that is asked for now would be submitted later, as nested work.
        if state.body.is_none()
            && !scheduler.is_in_service()
            && innermost_holder(scheduler).is_none()
        {
            drop(state);
            let error = Error::new(Cause::ShutDown, Arc::clone(label), None);
            return scheduler.unobserved(error);
        }
        self.job.start(state);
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
            Runs { body: None, .. } => SchedulableState::Running,
            Runs { suspended: true, .. } => SchedulableState::Suspended,
            Runs { queued: Some(_), .. } => SchedulableState::Queued,
            _ => SchedulableState::Idle,
        }
    }
}

impl ScheduledJob {
    fn lock(&self) -> MutexGuard<'_, Runs> {
        contain::forbid_in_policy();
        self.state.lock()
    }

    fn start(self: &Arc<Self>, mut state: MutexGuard<'_, Runs>) {
        state.wanted |= state.queued.is_none();
        self.submit_if_wanted(state);
    }

    fn submit_if_wanted(self: &Arc<Self>, mut state: MutexGuard<'_, Runs>) {
        if !state.wanted || state.suspended || state.body.is_none() {
            return;
        }
        state.tickets += 1;
        let (ticket, follows) = (state.tickets, state.last_run);
        (state.wanted, state.queued) = (false, Some((ticket, None)));
        drop(state);

        // A run serves every start before it, so it takes no one caller's tenant or deadline.
        let (label, call) = (Some(Arc::clone(&self.label)), CallContext::new());
        let nested = self.scheduler.submission(Target::own_queue(self.lane), &call);
        let submission = Submission { label, call, follows, ..nested };
        let (failed, job) = (Arc::clone(self), Arc::clone(self));
        let on_error = move |error| failed.failed(ticket, error);
        let id = self.scheduler.execute(&submission, on_error, move || job.run(ticket));

        let mut state = self.lock();
        match &mut state.queued {
            Some((current, known)) if *current == ticket => *known = id,
            _ => self.withdraw_id(state, id),
        }
    }

    fn withdraw(&self, mut state: MutexGuard<'_, Runs>) {
        let id = state.queued.take().and_then(|(_, id)| id);
        self.withdraw_id(state, id);
    }

    fn withdraw_id(&self, state: MutexGuard<'_, Runs>, id: Option<WorkId>) {
        drop(state);
        id.inspect(|id| self.scheduler.withdraw(*id));
    }

    fn run(self: &Arc<Self>, ticket: u64) {
        let mut state = self.lock();
        let claimed = state.queued.take_if(|(current, _)| *current == ticket);
        let Some(mut body) = claimed.and_then(|_| state.body.take()) else { return };
        state.last_run = innermost_holder(&self.scheduler).map(|holder| holder.id);
        drop(state);
        let result = panic::catch_unwind(AssertUnwindSafe(&mut body));
        let mut state = self.lock();
        state.body = Some(body);
        self.after_run(state);
        if let Err(payload) = result {
            panic::resume_unwind(payload);
        }
    }

    fn after_run(self: &Arc<Self>, state: MutexGuard<'_, Runs>) {
        if state.wanted { self.submit_if_wanted(state) } else { self.begin_delay(state) }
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
            None => self.scheduler.unobserved(error),
        }
    }
}

impl fmt::Debug for Schedulable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schedulable({})", self.job.label)
    }
}
