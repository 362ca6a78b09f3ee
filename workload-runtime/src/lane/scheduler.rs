//! The four lanes of one manager, and the lock on each.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::inbox::Inbox;
use super::shutdown::Drains;
use super::state::{Mode, Outbox, State};
use crate::clock::Clock;
use crate::config::{Lane, LanePlan, Target, ThreadHook};
use crate::contain;
use crate::courier::Courier;
use crate::error::Label;
use crate::hooks::Hooks;
use crate::incident::Reporter;
use crate::os::Spawner;
use crate::sync::{AtomicU32, AtomicUsize, Mutex, MutexGuard, Ordering, Padded};
use crate::timer::{AlarmId, Timer};

/// The alignment keeps the reference count off the line of the fields that every submitter reads.
#[repr(align(128))]
pub(crate) struct Scheduler {
    pub(crate) clock: Clock,
    pub(crate) hooks: Hooks,
    pub(crate) timer: Arc<Timer>,
    pub(crate) courier: Arc<Courier>,
    pub(crate) reporter: Reporter,
    /// What the manager keeps here, so that nested work can find its names and routes.
    pub(crate) catalog: Box<dyn Any + Send + Sync>,
    pub(super) publish: Option<fn(&Arc<Scheduler>)>,
    pub(super) inline: bool,
    pub(super) spawner: Spawner,
    pub(super) drains: Drains,
    pub(super) lanes: [LaneCell; 4],
    owners: Padded<AtomicUsize>,
}

pub(super) struct LaneCell {
    pub(super) state: Padded<Mutex<State>>,
    /// Changes when spinning workers should look at the state.
    pub(super) signal: Padded<AtomicU32>,
    pub(super) inboxes: Box<[Arc<Inbox>]>,
    labels: Vec<Vec<Arc<Label>>>,
    pub(super) alarm: AlarmId,
    pub(super) stack_size: Option<usize>,
    pub(super) nice: u8,
    pub(super) on_thread_start: Option<ThreadHook>,
    pub(super) on_thread_stop: Option<ThreadHook>,
}

/// What a scheduler is built from, beside its lanes' plans.
pub(crate) struct Parts {
    pub(crate) clock: Clock,
    pub(crate) hooks: Hooks,
    pub(crate) reporter: Reporter,
    pub(crate) spawner: Spawner,
    pub(crate) inline: bool,
    pub(crate) publish: Option<fn(&Arc<Scheduler>)>,
    pub(crate) catalog: Box<dyn Any + Send + Sync>,
}

impl Scheduler {
    pub(crate) fn new(plans: &[LanePlan; 4], parts: Parts) -> Arc<Self> {
        let Parts { clock, hooks, reporter, spawner, inline, publish, catalog } = parts;
        let timer = Timer::new(clock.clone(), spawner.clone());
        let mode = Mode { inline, publishes: publish.is_some() };
        let lanes = plans.each_ref().map(|plan| {
            let inboxes: Box<[_]> = plan.pipelines.iter().map(|_| Arc::default()).collect();
            let state = State::new(plan, &inboxes, clock.clone(), mode);
            LaneCell {
                labels: state.labels(),
                state: Padded(Mutex::new(state)),
                signal: Padded(AtomicU32::new(0)),
                inboxes,
                alarm: timer.new_alarm(),
                stack_size: plan.stack_size,
                nice: plan.nice,
                on_thread_start: plan.on_thread_start.clone(),
                on_thread_stop: plan.on_thread_stop.clone(),
            }
        });
        Arc::new(Self {
            courier: Courier::new((!inline).then(|| spawner.clone())),
            drains: Drains::new(timer.new_alarm()),
            owners: Padded(AtomicUsize::new(0)),
            clock,
            hooks,
            timer,
            reporter,
            catalog,
            publish,
            inline,
            spawner,
            lanes,
        })
    }

    #[inline(always)]
    pub(crate) fn lock(self: &Arc<Self>, lane: Lane) -> Guard<'_> {
        contain::forbid_in_policy();
        let now = self.clock.now();
        let mut state = self.lanes[lane.index()].state.lock_patiently();
        state.open(now);
        Guard { scheduler: self, lane, state: Some(state) }
    }

    /// Locks every lane, in the one order in which more than one is ever locked. What `change`
    /// returns is kept until all are unlocked.
    pub(crate) fn lock_all<R>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut [Guard<'_>; 4]) -> R,
    ) -> R {
        let mut guards = Lane::ALL.map(|lane| self.lock(lane));
        let result = change(&mut guards);
        self.perform_all(guards.map(Guard::into_outbox));
        result
    }

    pub(crate) fn label(&self, target: Target) -> &Label {
        &self.lanes[target.lane.index()].labels[target.pipeline as usize][target.workload as usize]
    }

    /// Whether timers should go on: somebody has a handle, and no shutdown has begun.
    pub(crate) fn is_in_service(&self) -> bool {
        !self.is_unowned() && !self.drains.has_begun()
    }

    pub(super) fn is_unowned(&self) -> bool {
        self.owners.load(Ordering::Acquire) == 0
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.lanes.iter().for_each(|lane| self.timer.cancel(lane.alarm));
    }
}

/// A locked lane. Dropping it restores the invariants, unlocks, and performs the effects.
pub(crate) struct Guard<'a> {
    scheduler: &'a Arc<Scheduler>,
    lane: Lane,
    state: Option<MutexGuard<'a, State>>,
}

impl Guard<'_> {
    /// Unlocks, and leaves the effects to the caller.
    pub(super) fn into_outbox(mut self) -> Option<Outbox> {
        let mut state = self.state.take()?;
        state.close().then(|| state.take_outbox())
    }

    #[inline(never)]
    fn unlock_and_perform(&mut self) {
        let outbox = self.state.take().map(|mut state| state.take_outbox());
        self.scheduler.perform(self.lane, outbox.unwrap_or_default());
    }
}

impl Deref for Guard<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        self.state.as_ref().expect("it is taken only at the end")
    }
}

impl DerefMut for Guard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        self.state.as_mut().expect("it is taken only at the end")
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.state.as_mut().is_some_and(|state| state.close()) {
            self.unlock_and_perform();
        }
    }
}

/// A user's handle on a scheduler. With the last one gone, its threads end as they become idle.
pub(crate) struct Owner(Arc<Scheduler>);

impl Owner {
    pub(crate) fn new(scheduler: Arc<Scheduler>) -> Self {
        scheduler.owners.fetch_add(1, Ordering::Relaxed);
        Self(scheduler)
    }
}

impl Clone for Owner {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.0))
    }
}

impl Deref for Owner {
    type Target = Arc<Scheduler>;

    #[inline]
    fn deref(&self) -> &Arc<Scheduler> {
        &self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.0.owners.fetch_sub(1, Ordering::AcqRel) == 1 {
            Lane::ALL.into_iter().for_each(|lane| self.0.lock(lane).rouse_idle());
            self.0.timer.end_schedules();
        }
    }
}
