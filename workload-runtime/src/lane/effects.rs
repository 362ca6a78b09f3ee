//! Doing what a critical section left to be done, with no lock held.

use std::sync::Arc;

use smallvec::smallvec;

use super::state::{Effect, Outbox};
use super::{Frame, Scheduler};
use crate::config::Lane;
use crate::contain;
use crate::error::{Error, ErrorKind};
use crate::hooks::Notice;
use crate::incident::{Incident, IncidentKind};
use crate::sync::Ordering;
use crate::task::Job;

impl Scheduler {
    /// What goes wrong here leads to more effects, which join the list instead of the stack.
    pub(super) fn perform(self: &Arc<Self>, lane: Lane, mut outbox: Outbox) {
        while !outbox.is_empty() {
            let mut more = Outbox::new();
            outbox.sort_by_key(Effect::turn);
            for effect in outbox {
                more.extend(self.perform_one(lane, effect).into_iter().flatten());
            }
            outbox = more;
        }
    }

    /// The same for all lanes, each turn in every lane before the next in any.
    pub(super) fn perform_all(self: &Arc<Self>, outboxes: [Option<Outbox>; 4]) {
        let of_lane = |(lane, outbox): (Lane, Option<Outbox>)| {
            outbox.into_iter().flatten().map(move |effect| (lane, effect))
        };
        let mut effects: Vec<_> = Lane::ALL.into_iter().zip(outboxes).flat_map(of_lane).collect();
        effects.sort_by_key(|(_, effect)| effect.turn());
        for (lane, effect) in effects {
            self.perform(lane, smallvec![effect]);
        }
    }

    #[inline]
    fn perform_one(self: &Arc<Self>, lane: Lane, effect: Effect) -> Option<Outbox> {
        match effect {
            Effect::Wake(waker) => contain::shield(|| waker.wake()),
            Effect::Ring(bell) => bell.ring(),
            Effect::Signal => drop(self.lanes[lane.index()].signal.fetch_add(1, Ordering::Relaxed)),
            Effect::Settle(task) => drop(task.settle(None)),
            Effect::StartThread => {
                let error = self.start_worker(lane).err()?;
                let mut state = self.lock(lane);
                state.thread_refused(error.kind());
                return state.into_outbox();
            }
            Effect::SetAlarm(at) => {
                let weak = Arc::downgrade(self);
                let ring = move || weak.upgrade().into_iter().for_each(|it| it.lock(lane).ring());
                let error = self.timer.set(self.lanes[lane.index()].alarm, at, ring).err()?;
                self.report_no_timer(&error);
                let mut state = self.lock(lane);
                state.alarm_failed();
                // Asking again now would get the same answer.
                let mut outbox = state.into_outbox()?;
                if outbox.iter().any(|effect| matches!(effect, Effect::SetAlarm(_))) {
                    outbox.retain(|effect| !matches!(effect, Effect::SetAlarm(_)));
                    self.lanes[lane.index()].state.lock().forget_alarm();
                }
                return Some(outbox);
            }
            Effect::Fail(failure) => {
                let (job, error, pipeline) = *failure;
                return self.fail(lane, job, error, pipeline);
            }
            Effect::Refused(error) => self.hooks.notice(Notice::RefusedLater(&error)),
            Effect::LimitChanged(change) => {
                let (label, from, to) = *change;
                let (pipeline, workload) = (&*label.consumer, &*label.name);
                self.hooks.notice(Notice::LimitChanged { pipeline, workload, from, to });
            }
            Effect::Report(incident) => self.report(*incident),
            Effect::Discard(value) => contain::discard(value),
            Effect::Announce => self.post(move |scheduler| scheduler.announce(lane)),
            Effect::Publish => self.post(self.publish?),
            Effect::RunInline => self.run_inline(lane),
            Effect::Drained => self.finish_if_drained(),
        }
        None
    }

    /// A waiting task, and an integration, hear at once. Handlers and destructors go to the courier.
    fn fail(self: &Arc<Self>, lane: Lane, job: Job, error: Error, pipeline: u32) -> Option<Outbox> {
        if !matches!(error.kind(), ErrorKind::Panicked | ErrorKind::Cancelled) {
            self.hooks.notice(Notice::RefusedLater(&error));
        }
        let task = match job {
            Job::Joined(task) => task,
            Job::Detached(mut job) => {
                self.post(move |scheduler| {
                    scheduler.call_handler(|| job.fail(error));
                    scheduler.lock(lane).delivered(pipeline);
                });
                return None;
            }
        };
        // Only the holder of the handle cancels, and expects what the closure owns to be released.
        if error.kind() == ErrorKind::Cancelled {
            task.discard();
        }
        let unobserved = task.settle(Some(error));
        if unobserved.is_none() && !task.needs_discard() {
            let mut state = self.lock(lane);
            state.delivered(pipeline);
            return state.into_outbox();
        }
        self.post(move |scheduler| {
            task.discard();
            unobserved
                .inspect(|error| scheduler.call_handler(|| scheduler.reporter.unobserved(error)));
            scheduler.lock(lane).delivered(pipeline);
        });
        None
    }

    fn announce(self: &Arc<Self>, lane: Lane) {
        loop {
            let Some((events, listeners)) = self.lock(lane).take_events() else { return };
            for event in &events {
                for listener in &listeners {
                    self.contain("a listener", || listener(event));
                }
            }
            listeners.into_iter().for_each(contain::discard);
        }
    }

    /// Has the courier run an errand, with this manager as the current one.
    pub(crate) fn post(self: &Arc<Self>, errand: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let scheduler = Arc::clone(self);
        self.courier.post(move || Frame::errand(&scheduler).enter(|| errand(&scheduler)));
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
