//! Choosing a mode for each job, and running it that way.

use std::cell::Cell;
use std::sync::Arc;

use super::job::{Closure, Job, OnError, Work};
use super::non_blocking::invoke_non_blocking;
use super::production::{Held, Production};
use super::roster::Mode;
use super::turn::Errand;
use crate::call::CallContext;
use crate::config::{InvocationType, Target};
use crate::contain;
use crate::error::{Cause, Error, Label};
use crate::lane::{Frame, Guard, Patience, Relief, Started, Station, current_scheduler};
use crate::sync::{Ordering, per_thread};

/// After a hand-over a thread can enter the same strategy again, so a cycle of chains would fill
/// its stack. Deeper than this it keeps the producer, and the cycle ends there.
const MAX_CHAIN_DEPTH: u8 = 8;

per_thread! {
    static CHAIN_DEPTH: Cell<u8> = Cell::new(0);
}

/// A job whose request has been looked up.
struct Placed {
    invocation: InvocationType,
    target: Option<Target>,
    call: CallContext,
    work: Closure,
    on_error: OnError,
}

impl Production {
    /// Returns the producer if this thread is to go on producing.
    #[inline]
    pub(super) fn consume(
        self: &Arc<Self>,
        Job { work, on_error }: Job,
        producer: Held,
        may_block: bool,
        station: &mut Station,
    ) -> Option<Held> {
        let site = &self.site;
        let job = match work {
            Work::Typed(invocation, work) => {
                Placed { invocation, target: site.target, call: site.call.clone(), work, on_error }
            }
            Work::Mapped(request, work) => {
                let found = (site.route)(&site.scheduler, &request.name());
                let (target, invocation) = found.unzip();
                let invocation = invocation.unwrap_or(InvocationType::Blocking);
                Placed { invocation, target, call: request.call.inside(&site.call), work, on_error }
            }
            Work::Chained(inner) => {
                contain::discard(on_error);
                let next = self.chain(&inner, producer, may_block, station);
                contain::discard(inner);
                return next;
            }
        };
        if job.invocation == InvocationType::NonBlocking {
            self.run_in_passing(Mode::Pc, job);
            return Some(producer);
        }
        // A thread has the stack, priority and hooks of its lane, so it runs no other lane's jobs.
        let attempt = match job.target.filter(|target| may_block && target.lane == site.lane) {
            Some(target) => self.trade_for_slot(producer, target, &job.call, station),
            None => Err(producer),
        };
        match attempt {
            Ok(started) => {
                self.run_in_slot(started, job, station);
                self.compete(station)
            }
            Err(producer) if job.invocation == InvocationType::Either => {
                invoke_non_blocking(|| self.run_in_passing(Mode::Pic, job));
                Some(producer)
            }
            Err(producer) => {
                self.enqueue(job, may_block);
                Some(producer)
            }
        }
    }

    /// PC and PIC.
    #[inline]
    fn run_in_passing(&self, mode: Mode, job: Placed) {
        self.member.raise(mode);
        let Placed { target, call, work, on_error, .. } = job;
        if call.deadline().is_some_and(|it| it <= self.site.scheduler.clock.instant()) {
            contain::discard(work);
            return self.fail(on_error, self.error(target, Cause::Deadline));
        }
        let is_plain =
            call.tenant().is_none() && call.priority().is_none() && call.deadline().is_none();
        let result = contain::catch(|| if is_plain { work() } else { call.scope(work) });
        self.conclude(on_error, result.err().map(|it| self.error(target, Cause::Panicked(it))));
    }

    /// EPC.
    #[inline]
    fn run_in_slot(&self, started: Started, job: Placed, station: &mut Station) {
        let error = station.run(&self.site.scheduler, started, job.call, job.work);
        if self.in_stride.load(Ordering::Relaxed) != station.is_in_stride() {
            self.in_stride.store(station.is_in_stride(), Ordering::Relaxed);
        }
        self.conclude(job.on_error, error);
    }

    /// PEC.
    fn enqueue(&self, job: Placed, may_block: bool) {
        self.member.raise(Mode::Pec);
        let (scheduler, Placed { target, call, work, on_error, .. }) = (&self.site.scheduler, job);
        let Some(target) = target else {
            contain::discard(work);
            return self.fail(on_error, Error::no_pipeline());
        };
        let mut submission = scheduler.submission(target, &CallContext::new());
        submission.call = call;
        submission.patience = if may_block { Patience::AsConfigured } else { Patience::NeverBlock };
        match on_error {
            Some(handler) => scheduler.execute(&submission, handler, work),
            None => scheduler.execute(&submission, report_unobserved, work),
        };
    }

    fn chain(
        self: &Arc<Self>,
        inner: &Arc<Self>,
        producer: Held,
        may_block: bool,
        station: &mut Station,
    ) -> Option<Held> {
        let depth = CHAIN_DEPTH.try_with(Cell::get).unwrap_or(MAX_CHAIN_DEPTH);
        let attempt = match may_block && depth < MAX_CHAIN_DEPTH {
            true => self.hand_over(producer, |lane, relief| lane.relieve(relief).then_some(())),
            false => Err(producer),
        };
        if let Err(producer) = attempt {
            self.member.raise(Mode::Pic);
            invoke_non_blocking(|| inner.produce(&mut Station::of_caller()));
            return Some(producer);
        }
        let shares_lane = Arc::ptr_eq(&self.site.scheduler, &inner.site.scheduler)
            && self.site.lane == inner.site.lane;
        let mut elsewhere = Station::of_caller();
        CHAIN_DEPTH.with(|it| it.set(depth + 1));
        inner.produce(if shares_lane { station } else { &mut elsewhere });
        CHAIN_DEPTH.with(|it| it.set(depth));
        self.compete(station)
    }

    #[inline]
    fn trade_for_slot(
        self: &Arc<Self>,
        producer: Held,
        target: Target,
        call: &CallContext,
        station: &mut Station,
    ) -> Result<Started, Held> {
        if station.is_in_stride() {
            let mut turn = self.turn();
            if turn.is_coming(Errand::Relief)
                && let Some(started) = station.start_by_pass(target, call)
            {
                self.member.raise(Mode::Epc);
                turn.interrupt(producer);
                return Ok(started);
            }
        }
        self.hand_over(producer, |lane, relief| station.start(lane, target, call, relief))
    }

    /// Puts the producer down if `admit` agrees, which must then have started the relief it is given.
    fn hand_over<R>(
        self: &Arc<Self>,
        producer: Held,
        admit: impl FnOnce(&mut Guard<'_>, Option<Relief<'_>>) -> Option<R>,
    ) -> Result<R, Held> {
        let label = self.label();
        let mut lane = self.site.scheduler.lock(self.site.lane);
        let mut turn = self.turn();
        let job = &mut || self.errand(Errand::Relief);
        let relief = (!turn.is_coming(Errand::Relief)).then_some(Relief { label: &label, job });
        let Some(admitted) = admit(&mut lane, relief) else { return Err(producer) };
        self.member.raise(Mode::Epc);
        turn.set_coming(Errand::Relief, true);
        turn.interrupt(producer);
        Ok(admitted)
    }

    #[inline]
    fn compete(&self, station: &Station) -> Option<Held> {
        if station.must_leave() { None } else { self.turn().claim() }
    }

    #[inline]
    fn conclude(&self, on_error: OnError, error: Option<Error>) {
        match error {
            Some(error) => self.fail(on_error, error),
            None => contain::discard(on_error),
        }
    }

    #[cold]
    fn error(&self, target: Option<Target>, cause: Cause) -> Error {
        let label = target.map(|target| self.site.scheduler.label(target));
        let label = label.map(|label| Label::new(&label.consumer, &label.name));
        Error::new(cause, label.unwrap_or_else(|| self.label()), None)
    }

    #[cold]
    pub(super) fn fail(&self, on_error: OnError, error: Error) {
        let scheduler = &self.site.scheduler;
        let handler = on_error.unwrap_or_else(|| Box::new(report_unobserved));
        Frame::of_manager(scheduler).enter(|| scheduler.refuse_now(handler, error));
    }
}

/// A handler runs with its manager as the current one.
pub(super) fn report_unobserved(error: Error) {
    current_scheduler().inspect(|scheduler| scheduler.reporter.unobserved(&error));
}
