//! Doing what a critical section left to be done, with no lock held.

use std::sync::Arc;

use super::{FleetEvent, Frame, Guard, Scheduler};
use crate::clock::Nanos;
use crate::config::{Lane, PipelineId};
use crate::contain;
use crate::effect::{AlarmOwner, Effect, Effects};
use crate::error::{Error, ErrorKind};
use crate::hooks::Notice;
use crate::incident::{Incident, IncidentKind};
use crate::sync::Ordering;
use crate::task::Job;

impl Scheduler {
    /// What goes wrong here leads to more effects, which join the list instead of the stack.
    pub(crate) fn perform(self: &Arc<Self>, mut effects: Effects) {
        if let [Effect::Wake(_)] = effects[..]
            && let Some(Effect::Wake(waker)) = effects.pop()
        {
            return contain::shield(|| waker.wake());
        }
        while !effects.is_empty() {
            let mut more = Effects::new();
            effects.sort_by_key(Effect::order);
            for effect in effects {
                if let Some(further) = self.perform_one(effect) {
                    more.extend(further);
                }
            }
            effects = more;
        }
    }

    #[inline]
    fn perform_one(self: &Arc<Self>, effect: Effect) -> Option<Effects> {
        match effect {
            Effect::Wake(waker) => contain::shield(|| waker.wake()),
            Effect::Unpark(parker) => parker.unpark(),
            Effect::SignalSpinners(lane) => {
                self.lane(lane).signal.fetch_add(1, Ordering::Relaxed);
            }
            Effect::Settle(task) => drop(task.settle(None)),
            Effect::StartThread(lane) => {
                let error = self.start_worker(lane).err()?;
                let mut guard = self.lock_lane(lane);
                guard.lane().thread_refused(error.kind());
                guard.refuse_stranded(true);
                guard.lane().review();
                return Some(guard.into_effects());
            }
            Effect::SetAlarm(owner, at) => return self.set_alarm(owner, at),
            Effect::Fail(failure) => {
                let (job, error, pipeline) = *failure;
                return self.fail(job, error, pipeline);
            }
            Effect::Refused(error) => self.hooks.notice(Notice::RefusedLater(&error)),
            Effect::Unobserved(error) => {
                self.post(move |it| it.call_handler(|| it.reporter.unobserved(&error)));
            }
            Effect::LimitChanged(change) => {
                let (label, from, to) = *change;
                let (pipeline, workload) = (&*label.consumer, &*label.name);
                self.hooks.notice(Notice::LimitChanged { pipeline, workload, from, to });
            }
            Effect::AdaptiveChange(change) => {
                let (label, change) = &*change;
                self.hooks.notice(Notice::AdaptiveChange { pipeline: &label.consumer, change });
            }
            Effect::Report(incident) => self.report(*incident),
            Effect::Discard(value) => contain::discard(value),
            Effect::Announce(lane) => self.post(move |scheduler| scheduler.announce(lane)),
            Effect::Publish => self.publisher.schedule(self),
            Effect::RunInline(lane) => self.run_inline(lane),
            Effect::WakeFleet(id) => self.fleet.send(FleetEvent::Demand(id)),
            Effect::Drained => self.close(),
        }
        None
    }

    fn set_alarm(self: &Arc<Self>, owner: AlarmOwner, at: Nanos) -> Option<Effects> {
        let alarm = match owner {
            AlarmOwner::Lane(lane) => self.lane(lane).alarm,
            AlarmOwner::Pipeline(id) => self.pipeline(id).alarm,
        };
        let weak = Arc::downgrade(self);
        let ring = move || weak.upgrade().iter().for_each(|scheduler| scheduler.ring(owner));
        let error = self.timer.set(alarm, at, ring).err()?;
        self.report_no_timer(&error);
        let mut effects = match owner {
            AlarmOwner::Lane(lane) => {
                let mut guard = self.lock_lane(lane);
                guard.refuse_stranded(false);
                guard.lane().alarm_failed();
                guard.into_effects()
            }
            AlarmOwner::Pipeline(id) => {
                let (mut effects, mut is_behind) = (Effects::new(), true);
                // No alarm will go on with what a dispatch leaves.
                while is_behind {
                    let mut guard = self.lock_pipeline(id);
                    let (admission, section) = guard.pipeline(id.index);
                    // A submission that went to the inbox would not ask for the timer again.
                    admission.ring(section);
                    guard.settle();
                    let (admission, _) = guard.pipeline(id.index);
                    admission.alarm_failed();
                    is_behind = admission.is_behind();
                    effects.extend(guard.into_effects());
                }
                effects
            }
        };
        // Asking again now would get the same answer.
        effects.retain(|effect| !matches!(effect, Effect::SetAlarm(whose, _) if *whose == owner));
        Some(effects)
    }

    fn ring(self: &Arc<Self>, owner: AlarmOwner) {
        match owner {
            AlarmOwner::Lane(lane) => self.lock_lane(lane).lane().ring(),
            AlarmOwner::Pipeline(id) => {
                self.let_others_in(id);
                let mut guard = self.lock_pipeline(id);
                let (admission, section) = guard.pipeline(id.index);
                admission.ring(section);
            }
        }
    }

    /// A waiting task, and an integration, hear at once. Handlers and destructors go to the
    /// callback pool.
    fn fail(self: &Arc<Self>, job: Job, error: Error, pipeline: PipelineId) -> Option<Effects> {
        if !matches!(error.kind(), ErrorKind::Panicked | ErrorKind::Cancelled | ErrorKind::TimedOut)
        {
            self.hooks.notice(Notice::RefusedLater(&error));
        }
        let task = match job {
            Job::Joined(task) => task,
            Job::Detached(mut job) => {
                self.post(move |scheduler| {
                    scheduler.call_handler(|| job.fail(error));
                    drop(scheduler.delivered(pipeline));
                });
                return None;
            }
        };
        // Only the holder of the handle cancels, and expects what the closure owns to be released.
        if error.kind() == ErrorKind::Cancelled {
            task.discard();
        }
        // The thread of one that has timed out may not have taken the closure yet.
        let needs_discard = error.kind() != ErrorKind::TimedOut && task.needs_discard();
        let unobserved = task.settle(Some(error));
        if unobserved.is_none() && !needs_discard {
            return Some(self.delivered(pipeline).into_effects());
        }
        self.post(move |scheduler| {
            if needs_discard {
                task.discard();
            }
            unobserved
                .inspect(|error| scheduler.call_handler(|| scheduler.reporter.unobserved(error)));
            drop(scheduler.delivered(pipeline));
        });
        None
    }

    fn delivered(self: &Arc<Self>, id: PipelineId) -> Guard<'_> {
        let mut guard = self.lock_pipeline(id);
        guard.pipeline(id.index).0.delivered();
        guard
    }

    fn announce(self: &Arc<Self>, lane: Lane) {
        loop {
            let (dropped, batch) = self.lock_lane(lane).lane().events().take();
            if dropped > 0 {
                let message = format!("slow listeners of lane {lane} missed {dropped} events");
                self.report(Incident::new(IncidentKind::EventsDropped, message));
            }
            let Some((events, listeners)) = batch else { return };
            for event in &events {
                for listener in &listeners {
                    self.contain("a listener", || listener(event));
                }
            }
            listeners.into_iter().for_each(contain::discard);
        }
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
}
