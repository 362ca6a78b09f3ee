//! The locks, threads and effects around a manager's pipelines and lanes. `README.md` states the
//! invariants.

mod drain;
mod effects;
mod frame;
mod guard;
mod hand_over;
mod handles;
mod poll_timer;
mod publisher;
mod shutdown;
mod slot;
mod submit;
pub(crate) mod view;
mod worker;

use std::any::Any;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::admission::{Admission, Bypass, Inbox};
use crate::callbacks::CallbackPool;
use crate::clock::{Clock, Nanos};
use crate::config::{Lane, LanePlan, PipelineId, Target, ThreadHook};
use crate::contain;
use crate::effect::Effects;
use crate::error::Label;
use crate::fleet::lease::{Allowance, Usage};
use crate::fleet::link::{FleetEvent, FleetLink};
use crate::hooks::{Hooks, Notice};
use crate::index::{PipelineIndex, WorkloadIndex};
use crate::lane::LaneThreads;
use crate::os::Spawner;
use crate::report::{Incident, IncidentKind, Reporter};
use crate::sync::{AtomicU32, YieldableMutex};
use crate::timer::{AlarmId, Timer};
use drain::Drain;
pub use drain::ShutdownReport;
pub(crate) use effects::perform;
use frame::Frame;
pub use frame::{
    Scope, Scoped, caller_is_gone, report, report_adaptive_host, report_implied, report_refused,
    report_served, time_left,
};
pub(crate) use frame::{current_scheduler, innermost_holder, runs_in};
pub(crate) use guard::Guard;
pub(crate) use hand_over::{HandedOver, NextProducer, ProducerThread};
use handles::Handles;
pub(crate) use handles::{SchedulerHandle, SchedulerRef};
use publisher::Publisher;
pub use shutdown::Shutdown;
pub(crate) use slot::Slot;

pub(crate) struct Scheduler {
    /// Tells this manager from any other, in any process.
    pub(crate) id: u64,
    pub(crate) started: Nanos,
    pub(crate) fleet: FleetLink,
    pub(crate) clock: Clock,
    pub(crate) hooks: Hooks,
    pub(crate) timer: Arc<Timer>,
    pub(crate) reporter: Reporter,
    /// What the manager keeps here, so that nested work can find its names and routes.
    pub(crate) catalog: Box<dyn Any + Send + Sync>,
    callbacks: Arc<CallbackPool>,
    publisher: Publisher,
    is_inline: bool,
    checks_invariants: bool,
    pub(crate) spawner: Spawner,
    drain: Drain,
    lanes: [LaneCell; 4],
    handles: Handles,
}

struct LaneCell {
    threads: CachePadded<YieldableMutex<LaneThreads>>,
    /// Changes when spinning workers should look at the lane.
    signal: CachePadded<AtomicU32>,
    pipelines: Vec<PipelineCell>,
    alarm: AlarmId,
    stack_size: Option<usize>,
    nice: u8,
    on_thread_start: Option<ThreadHook>,
    on_thread_stop: Option<ThreadHook>,
}

struct PipelineCell {
    admission: CachePadded<YieldableMutex<Admission>>,
    inbox: Arc<CachePadded<Inbox>>,
    bypass: Option<Arc<Bypass>>,
    labels: Vec<Arc<Label>>,
    alarm: AlarmId,
}

/// What a scheduler is built from, beside its lanes' plans.
pub(crate) struct Parts {
    pub(crate) clock: Clock,
    pub(crate) hooks: Hooks,
    pub(crate) reporter: Reporter,
    pub(crate) spawner: Spawner,
    pub(crate) inline: bool,
    pub(crate) testing: Testing,
    pub(crate) publish: Option<fn(&Arc<Scheduler>)>,
    pub(crate) catalog: Box<dyn Any + Send + Sync>,
}

impl Parts {
    /// For a scheduler that starts no thread, has no manager, and tells nobody of its work.
    pub(crate) fn bare(clock: Clock) -> Self {
        let (hooks, reporter, spawner, testing) = Default::default();
        Self {
            clock,
            hooks,
            reporter,
            spawner,
            inline: true,
            testing,
            publish: None,
            catalog: Box::new(()),
        }
    }
}

/// How this project's tests make a manager differ from the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct Testing {
    /// Each critical section ends with a check of the invariants, whose time grows with the work.
    pub checks_invariants: bool,
    /// Every submission takes the locks, and is judged as one that may have to wait.
    pub avoids_short_cuts: bool,
}

impl Scheduler {
    pub(crate) fn build(plans: &[LanePlan; 4], parts: Parts) -> SchedulerHandle {
        let Parts { clock, hooks, reporter, spawner, inline, testing, publish, catalog } = parts;
        let timer = Timer::new(clock.clone(), spawner.clone());
        let lanes = plans.each_ref().map(|lane| {
            let pipelines = lane.pipelines.iter().enumerate().map(|(place, plan)| {
                let id = PipelineId { lane: lane.lane, index: PipelineIndex::new(place) };
                let (inbox, has_short_cuts) = (Arc::default(), !testing.avoids_short_cuts);
                let bypass =
                    (plan.is_adaptive && has_short_cuts).then(|| Arc::new(Bypass::new(id)));
                let admission = Admission::new(
                    id,
                    plan,
                    Arc::clone(&inbox),
                    bypass.clone(),
                    clock.clone(),
                    has_short_cuts,
                );
                let admission = YieldableMutex::new(admission).into();
                PipelineCell {
                    admission,
                    inbox,
                    bypass,
                    labels: plan.labels(),
                    alarm: timer.new_alarm(),
                }
            });
            LaneCell {
                threads: YieldableMutex::new(LaneThreads::new(lane, inline)).into(),
                signal: AtomicU32::new(0).into(),
                pipelines: pipelines.collect(),
                alarm: timer.new_alarm(),
                stack_size: lane.stack_size,
                nice: lane.nice,
                on_thread_start: lane.on_thread_start.clone(),
                on_thread_stop: lane.on_thread_stop.clone(),
            }
        });
        SchedulerHandle::first(Self {
            id: RandomState::new().hash_one(std::process::id()),
            started: clock.now(),
            fleet: FleetLink::default(),
            callbacks: CallbackPool::new((!inline).then(|| spawner.clone())),
            drain: Drain::new(timer.new_alarm()),
            publisher: Publisher::new(publish, timer.new_alarm()),
            handles: Handles::default(),
            is_inline: inline,
            checks_invariants: testing.checks_invariants,
            clock,
            hooks,
            timer,
            reporter,
            catalog,
            spawner,
            lanes,
        })
    }

    #[inline]
    pub(crate) fn share(self: &Arc<Self>) -> SchedulerRef {
        self.handles.share(self)
    }

    #[inline(always)]
    fn checks_invariants(&self) -> bool {
        cfg!(feature = "test-hooks") && self.checks_invariants
    }

    #[inline]
    fn lane(&self, lane: Lane) -> &LaneCell {
        &self.lanes[lane.index()]
    }

    #[inline]
    fn pipeline(&self, id: PipelineId) -> &PipelineCell {
        &self.lane(id.lane).pipelines[id.index]
    }

    fn pipelines_of(&self, lane: Lane) -> impl Iterator<Item = PipelineId> + use<> {
        let places = 0..self.lane(lane).pipelines.len();
        places.map(move |place| PipelineId { lane, index: PipelineIndex::new(place) })
    }

    fn all_pipelines(&self) -> impl Iterator<Item = PipelineId> {
        Lane::ALL.into_iter().flat_map(|lane| self.pipelines_of(lane))
    }

    /// For a thread that is about to take the same locks again.
    fn let_others_in(&self, id: PipelineId) {
        self.lane(id.lane).threads.let_waiters_in();
        self.pipeline(id).admission.let_waiters_in();
    }

    pub(crate) fn label(&self, target: Target) -> &Arc<Label> {
        &self.pipeline(target.pipeline).labels[target.workload]
    }

    /// Whether timers should go on: somebody has a handle, and no shutdown has begun.
    pub(crate) fn is_in_service(&self) -> bool {
        !self.handles.are_gone() && !self.drain.has_begun()
    }

    /// Has the callback pool run this, with this manager as the current one.
    pub(crate) fn post(self: &Arc<Self>, callback: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let scheduler = Arc::clone(self);
        self.callbacks.post(move || Frame::callback(&scheduler).enter(|| callback(&scheduler)).0);
    }

    /// Runs a user's callback, and reports its panic as an incident.
    pub(crate) fn contain(self: &Arc<Self>, what: &str, callback: impl FnOnce()) {
        if let Err(message) = contain::catch(callback) {
            self.report(Incident::new(
                IncidentKind::Panic,
                format!("{what} panicked: {message:?}"),
            ));
        }
    }

    pub(crate) fn report(self: &Arc<Self>, incident: Incident) {
        if self.reporter.admits_incident() {
            self.post(move |scheduler| {
                scheduler.hooks.notice(Notice::Incident(&incident));
                scheduler.reporter.incident(&incident);
            });
        }
    }

    pub(crate) fn report_no_timer(self: &Arc<Self>, error: &std::io::Error) {
        let message = format!("the timer got no thread from the OS: {error}");
        self.report(Incident::new(IncidentKind::NoTimer, message));
    }

    /// Reads an item and sets what it may use in one step, so that nothing starts in between.
    pub(crate) fn renew(
        self: &Arc<Self>,
        id: PipelineId,
        item: Option<WorkloadIndex>,
        decide: impl FnOnce(&Usage) -> Allowance,
    ) {
        let mut guard = self.lock_pipeline(id);
        let (admission, section) = guard.pipeline(id.index);
        if admission.renew(section, item, decide) {
            guard.note_change();
        }
    }

    /// Takes a lane and its pipelines from one plan to the next, all in one step. `and` makes any
    /// further change. The effects are left to the caller.
    pub(crate) fn retune(
        self: &Arc<Self>,
        (old, new): (&LanePlan, &LanePlan),
        and: impl FnOnce(&mut LaneThreads),
    ) -> Effects {
        let mut guard = self.lock_lane(new.lane);
        for (id, plan) in self.pipelines_of(new.lane).zip(&new.pipelines) {
            let (admission, section) = guard.pipeline(id.index);
            admission.retune(section, plan);
        }
        guard.lane().retune(old, new);
        and(guard.lane());
        guard.note_change();
        guard.into_effects()
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.fleet.send(FleetEvent::Leave);
        let of_pipelines = self.all_pipelines().map(|id| self.pipeline(id).alarm);
        let alarms = self.lanes.iter().map(|lane| lane.alarm).chain(of_pipelines);
        alarms.chain([self.publisher.alarm()]).for_each(|alarm| self.timer.cancel(alarm));
    }
}
