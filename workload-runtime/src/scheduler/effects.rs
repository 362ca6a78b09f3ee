//! Doing what a critical section left to be done, with no lock held.

use std::sync::Arc;

use super::{FleetEvent, Guard, Scheduler, worker};
use crate::clock::Nanos;
use crate::config::{Lane, PipelineId};
use crate::contain;
use crate::effect::{AlarmOwner, Effect, Effects};
use crate::error::{Error, ErrorKind};
use crate::hooks::Notice;
use crate::report::{Incident, IncidentKind};
use crate::sync::Ordering;
use crate::task::Job;

/// What goes wrong here leads to more effects, which join the list instead of the stack.
pub(crate) fn perform(scheduler: &Arc<Scheduler>, mut effects: Effects) {
    if let [Effect::Wake(_)] = effects[..]
        && let Some(Effect::Wake(waker)) = effects.pop()
    {
        return contain::shield(|| waker.wake());
    }
    while !effects.is_empty() {
        let mut more = Effects::new();
        effects.sort_by_key(Effect::order);
        for effect in effects {
            if let Some(further) = perform_one(scheduler, effect) {
                more.extend(further);
            }
        }
        effects = more;
    }
}

#[inline]
fn perform_one(scheduler: &Arc<Scheduler>, effect: Effect) -> Option<Effects> {
    match effect {
        Effect::Wake(waker) => contain::shield(|| waker.wake()),
        Effect::Unpark(parker) => parker.unpark(),
        Effect::SignalSpinners(lane) => {
            scheduler.lane(lane).signal.fetch_add(1, Ordering::Relaxed);
        }
        Effect::Settle(task) => drop(task.settle(None)),
        Effect::StartThread(lane) => {
            let error = worker::start_worker(scheduler, lane).err()?;
            let mut guard = scheduler.lock_lane(lane);
            guard.lane().thread_refused(error.kind());
            guard.refuse_stranded(true);
            guard.lane().review();
            return Some(guard.into_effects());
        }
        Effect::SetAlarm(owner, at) => return set_alarm(scheduler, owner, at),
        Effect::Fail(failure) => {
            let (job, error, pipeline) = *failure;
            return fail(scheduler, job, error, pipeline);
        }
        Effect::Refused(error) => scheduler.hooks.notice(Notice::RefusedLater(&error)),
        Effect::Unobserved(error) => {
            scheduler.post(move |it| it.call_handler(|| it.reporter.unobserved(&error)));
        }
        Effect::LimitChanged(change) => {
            let (label, from, to) = *change;
            let (pipeline, workload) = (&*label.consumer, &*label.name);
            scheduler.hooks.notice(Notice::LimitChanged { pipeline, workload, from, to });
        }
        Effect::AdaptiveChange(change) => {
            let (label, change) = &*change;
            scheduler.hooks.notice(Notice::AdaptiveChange { pipeline: &label.consumer, change });
        }
        Effect::Report(incident) => scheduler.report(*incident),
        Effect::Discard(value) => contain::discard(value),
        Effect::Announce(lane) => scheduler.post(move |scheduler| announce(scheduler, lane)),
        Effect::Publish => scheduler.publisher.schedule(scheduler),
        Effect::RunInline(lane) => worker::run_inline(scheduler, lane),
        Effect::WakeFleet(id) => scheduler.fleet.send(FleetEvent::Demand(id)),
        Effect::Drained => super::shutdown::close(scheduler),
    }
    None
}

fn set_alarm(scheduler: &Arc<Scheduler>, owner: AlarmOwner, at: Nanos) -> Option<Effects> {
    let alarm = match owner {
        AlarmOwner::Lane(lane) => scheduler.lane(lane).alarm,
        AlarmOwner::Pipeline(id) => scheduler.pipeline(id).alarm,
    };
    let weak = Arc::downgrade(scheduler);
    let ring = move || weak.upgrade().iter().for_each(|scheduler| ring(scheduler, owner));
    let error = scheduler.timer.set(alarm, at, ring).err()?;
    scheduler.report_no_timer(&error);
    let mut effects = match owner {
        AlarmOwner::Lane(lane) => {
            let mut guard = scheduler.lock_lane(lane);
            guard.refuse_stranded(false);
            guard.lane().alarm_failed();
            guard.into_effects()
        }
        AlarmOwner::Pipeline(id) => {
            let (mut effects, mut is_behind) = (Effects::new(), true);
            // No alarm will go on with what a dispatch leaves.
            while is_behind {
                let mut guard = scheduler.lock_pipeline(id);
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

fn ring(scheduler: &Arc<Scheduler>, owner: AlarmOwner) {
    match owner {
        AlarmOwner::Lane(lane) => scheduler.lock_lane(lane).lane().ring(),
        AlarmOwner::Pipeline(id) => {
            scheduler.let_others_in(id);
            let mut guard = scheduler.lock_pipeline(id);
            let (admission, section) = guard.pipeline(id.index);
            admission.ring(section);
        }
    }
}

/// A waiting task, and an integration, hear at once. Handlers and destructors go to the
/// callback pool.
fn fail(
    scheduler: &Arc<Scheduler>,
    job: Job,
    error: Error,
    pipeline: PipelineId,
) -> Option<Effects> {
    if !matches!(error.kind(), ErrorKind::Panicked | ErrorKind::Cancelled | ErrorKind::TimedOut) {
        scheduler.hooks.notice(Notice::RefusedLater(&error));
    }
    let task = match job {
        Job::Joined(task) => task,
        Job::Detached(mut job) => {
            scheduler.post(move |scheduler| {
                scheduler.call_handler(|| job.fail(error));
                drop(delivered(scheduler, pipeline));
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
        return Some(delivered(scheduler, pipeline).into_effects());
    }
    scheduler.post(move |scheduler| {
        if needs_discard {
            task.discard();
        }
        unobserved.inspect(|error| scheduler.call_handler(|| scheduler.reporter.unobserved(error)));
        drop(delivered(scheduler, pipeline));
    });
    None
}

fn delivered(scheduler: &Arc<Scheduler>, id: PipelineId) -> Guard<'_> {
    let mut guard = scheduler.lock_pipeline(id);
    guard.pipeline(id.index).0.delivered();
    guard
}

fn announce(scheduler: &Arc<Scheduler>, lane: Lane) {
    loop {
        let (dropped, batch) = scheduler.lock_lane(lane).lane().events().take();
        if dropped > 0 {
            let message = format!("slow listeners of lane {lane} missed {dropped} events");
            scheduler.report(Incident::new(IncidentKind::EventsDropped, message));
        }
        let Some((events, listeners)) = batch else { return };
        for event in &events {
            for listener in &listeners {
                scheduler.contain("a listener", || listener(event));
            }
        }
        listeners.into_iter().for_each(contain::discard);
    }
}
