//! The production loop, and how threads come to it and leave it.

use std::sync::Arc;
use std::time::Duration;

use super::counts::{AllStrategyCounts, StrategyCounter};
use super::job::Held;
use super::non_blocking::is_non_blocking;
use super::turn::{Purpose, Turn};
use crate::admission::Submission;
use crate::call::{CallContext, CallParams};
use crate::clock::nanos;
use crate::config::{InvocationType, Lane, Target};
use crate::contain::{self, Panic};
use crate::error::{Error, ErrorKind, Label};
use crate::report::{Incident, IncidentKind};
use crate::routing::RequestType;
use crate::scheduler::{ProducerThread, Scheduler, SchedulerHandle};
use crate::sync::{AtomicBool, Mutex, MutexGuard, Ordering};
use crate::task;
use crate::timer::AlarmId;

/// The pause before production is tried again, after repeated panics or a refused thread.
const RETRY: Duration = Duration::from_millis(100);

/// How often a thread that stands by looks whether a job has blocked.
const STAND_BY: Duration = Duration::from_micros(50);

/// Where a strategy produces, and where its jobs go.
pub(crate) struct Placement {
    pub(crate) scheduler: SchedulerHandle,
    pub(crate) lane: Lane,
    /// For jobs that carry no request.
    pub(crate) target: Option<Target>,
    pub(crate) call: CallContext,
    pub(crate) params: CallParams,
    pub(crate) route: fn(&Scheduler, &RequestType<'_>) -> Option<(Target, InvocationType)>,
}

pub(super) struct Production {
    pub(super) placement: Placement,
    pub(super) counter: StrategyCounter,
    turn: Mutex<Turn>,
    stopped: AtomicBool,
    retry: AlarmId,
}

impl Production {
    pub(super) fn new(
        placement: Placement,
        counters: &Arc<AllStrategyCounts>,
        producer: Held,
    ) -> Self {
        let home = placement.target.unwrap_or(Target::own_queue(placement.lane));
        let new_label =
            if placement.target.is_some() { Label::new } else { Label::without_pipeline };
        let label = new_label(&placement.scheduler.label(home).consumer, "strategy");
        Self {
            counter: AllStrategyCounts::join(counters, label),
            turn: Mutex::new(Turn::new(producer)),
            stopped: AtomicBool::new(false),
            retry: placement.scheduler.timer.new_alarm(),
            placement,
        }
    }

    pub(super) fn label(&self) -> Arc<Label> {
        self.counter.label()
    }

    #[inline]
    pub(super) fn turn(&self) -> MutexGuard<'_, Turn> {
        contain::forbid_in_policy();
        self.turn.lock()
    }

    pub(super) fn set_stopped(&self, stopped: bool) {
        self.stopped.store(stopped, Ordering::Relaxed);
    }

    #[inline]
    fn is_halted(&self) -> bool {
        self.stopped.load(Ordering::Relaxed) || !self.placement.scheduler.is_in_service()
    }

    /// Produces on this thread, unless another is producing.
    pub(super) fn produce(self: &Arc<Self>, thread: &mut ProducerThread) {
        let mut turn = self.turn();
        turn.request();
        let Some(producer) = turn.claim() else { return };
        drop(turn);
        thread.enter(&self.placement.scheduler, |thread| self.run(producer, thread));
    }

    /// Sends a lane thread, if a request has nobody to serve it.
    pub(super) fn summon(self: &Arc<Self>) {
        let mut turn = self.turn();
        if !turn.is_neglected() || self.is_halted() {
            return;
        }
        turn.set_coming(Purpose::Dispatch, true);
        drop(turn);
        let own_queue = Submission::unrelated(Target::own_queue(self.placement.lane));
        let submission = Submission { label: Some(self.label()), ..own_queue };
        let submitted = self
            .placement
            .scheduler
            .submit(&submission, &mut || self.closure_for(Purpose::Dispatch));
        if let Err(error) = submitted {
            self.never_came(Purpose::Dispatch, error);
        }
    }

    /// The closure that brings a lane thread here.
    pub(super) fn closure_for(self: &Arc<Self>, purpose: Purpose) -> task::Job {
        let (this, that) = (Arc::clone(self), Arc::clone(self));
        task::detached(move || this.arrive(purpose), move |why| that.never_came(purpose, why), None)
    }

    fn arrive(self: &Arc<Self>, purpose: Purpose) {
        let mut turn = self.turn();
        while matches!(purpose, Purpose::TakeOver) && turn.should_stand_by() {
            drop(turn);
            std::thread::sleep(STAND_BY);
            turn = self.turn();
        }
        turn.set_coming(purpose, false);
        let producer = turn.claim();
        drop(turn);
        if let Some(producer) = producer {
            let scheduler = &self.placement.scheduler;
            ProducerThread::of_worker(scheduler)
                .enter(scheduler, |thread| self.run(producer, thread));
        }
    }

    fn never_came(self: &Arc<Self>, purpose: Purpose, error: Error) {
        self.turn().set_coming(purpose, false);
        if error.kind() != ErrorKind::ShutDown {
            self.summon_later();
            self.fail(None, error);
        }
    }

    fn summon_later(self: &Arc<Self>) {
        if !self.turn().is_neglected() {
            return;
        }
        let (scheduler, this) = (&self.placement.scheduler, Arc::clone(self));
        // The last reference drops the producer, which is no work for the timer's thread.
        let ring = move || Arc::clone(&this.placement.scheduler).post(move |_| this.summon());
        let at = scheduler.clock.now() + nanos(RETRY);
        if let Err(error) = scheduler.timer.set(self.retry, at, ring) {
            scheduler.report_no_timer(&error);
        }
    }

    fn run(self: &Arc<Self>, mut producer: Held, thread: &mut ProducerThread) {
        let may_block = !is_non_blocking();
        let (mut job, mut has_panicked) = (None, false);
        loop {
            if self.is_halted() {
                self.turn().interrupt(producer);
                // It may have been started again since the check.
                return self.summon();
            }
            let next = match (producer.produce_into(&mut job), &mut job) {
                (Ok(()), Some(job)) => {
                    has_panicked = false;
                    self.consume(job, producer, may_block, thread)
                }
                (Ok(()), None) => self.rest(producer),
                (Err(message), _) => {
                    self.recover(producer, &message, std::mem::replace(&mut has_panicked, true))
                }
            };
            let Some(next) = next else { return };
            producer = next;
        }
    }

    /// Gives the producer back at once if a request came while it was running dry.
    fn rest(&self, producer: Held) -> Option<Held> {
        let mut turn = self.turn();
        turn.rest(producer);
        turn.claim()
    }

    /// A panic counts as running dry. A producer that asks for itself and panics must not spin.
    #[cold]
    fn recover(self: &Arc<Self>, producer: Held, message: &Panic, again: bool) -> Option<Held> {
        let next = if again {
            self.turn().rest(producer);
            self.summon_later();
            None
        } else {
            self.rest(producer)
        };
        let message = format!("the producer of {} panicked: {message:?}", self.label());
        self.placement.scheduler.report(Incident::new(IncidentKind::Panic, message));
        next
    }
}

impl Drop for Production {
    fn drop(&mut self) {
        let producer = self.turn.lock().clear();
        contain::discard(producer);
    }
}
