//! EPC: putting the producer down for the next producer, in order to run a job or another strategy.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::consume::Placed;
use super::counts::Mode;
use super::job::Held;
use super::non_blocking::invoke_non_blocking;
use super::production::{Placement, Production};
use super::turn::Purpose;
use crate::admission::{Kind, Submission};
use crate::config::Target;
use crate::scheduler::{Guard, HandedOver, NextProducer, ProducerThread};
use crate::sync::{MODELLED, per_thread};

/// After a hand-over a thread can enter the same strategy again, so a cycle of chains would fill
/// its stack. Deeper than this it keeps the producer, and the cycle ends there.
const MAX_CHAIN_DEPTH: u8 = 8;

/// A job this short is over before another thread could have taken production over.
const BRIEF: Duration = Duration::from_micros(5);

per_thread! {
    static CHAIN_DEPTH: Cell<u8> = Cell::new(0);
}

impl Production {
    /// Runs the job here, and returns the producer if this thread has won it back. The error is the
    /// producer, never put down for want of a slot or a spare thread.
    pub(super) fn run_in_slot(
        self: &Arc<Self>,
        job: &mut Placed<'_>,
        target: Target,
        producer: Held,
        thread: &mut ProducerThread,
    ) -> Result<Option<Held>, Held> {
        let Placement { scheduler, params, .. } = &self.placement;
        let next_is_coming = || Some(self.turn()).filter(|turn| turn.is_coming(Purpose::TakeOver));
        let plainly = params
            .is_plain()
            .then(|| thread.hand_over_plainly(scheduler, target, job.call, next_is_coming));
        let HandedOver { holder, is_timed } =
            if let Some((handed_over, mut turn)) = plainly.flatten() {
                self.counter.raise(Mode::Epc);
                turn.interrupt(producer);
                handed_over
            } else {
                let (call, params) = (job.call.clone(), params.clone());
                let submission = Submission { call, params, ..Submission::unrelated(target) };
                let guard = scheduler.lock_caught_up(target.pipeline, Kind::Closure);
                let admit = |guard: &mut Guard<'_>, next: Option<NextProducer<'_>>| {
                    thread.hand_over(guard, &submission, next)
                };
                HandedOver { holder: self.hand_over(guard, producer, admit)?, is_timed: true }
            };
        let mut was_brief = None;
        let error = thread.run(scheduler, holder, job.call.clone(), || {
            let began = is_timed.then(Instant::now);
            job.work.run();
            was_brief = began.map(|it| it.elapsed() < BRIEF && !MODELLED);
        });
        let was_brief = if error.is_some() { Some(false) } else { was_brief };
        self.conclude(job.on_error, error);
        let mut turn = self.turn();
        turn.note_job(was_brief);
        Ok(turn.claim_from(thread))
    }

    /// Has `inner` produce here: after a hand-over if that can be, else in non-blocking mode.
    pub(super) fn chain(
        self: &Arc<Self>,
        inner: &Arc<Self>,
        producer: Held,
        may_block: bool,
        thread: &mut ProducerThread,
    ) -> Option<Held> {
        let depth = CHAIN_DEPTH.try_with(Cell::get).unwrap_or(MAX_CHAIN_DEPTH);
        let lane = self.placement.lane;
        let attempt = match may_block && depth < MAX_CHAIN_DEPTH {
            true => {
                self.hand_over(self.placement.scheduler.lock_lane(lane), producer, |guard, next| {
                    ProducerThread::step_aside(guard, lane, next).then_some(())
                })
            }
            false => Err(producer),
        };
        if let Err(producer) = attempt {
            self.counter.raise(Mode::Pic);
            invoke_non_blocking(|| inner.produce(&mut ProducerThread::of_caller()));
            return Some(producer);
        }
        let shares_lane = Arc::ptr_eq(&self.placement.scheduler, &inner.placement.scheduler)
            && self.placement.lane == inner.placement.lane;
        let mut elsewhere = ProducerThread::of_caller();
        CHAIN_DEPTH.with(|it| it.set(depth + 1));
        inner.produce(if shares_lane { thread } else { &mut elsewhere });
        CHAIN_DEPTH.with(|it| it.set(depth));
        self.turn().claim_from(thread)
    }

    /// Puts the producer down if `admit` agrees, which must then have started the next producer.
    #[inline(never)]
    fn hand_over<R>(
        self: &Arc<Self>,
        mut guard: Guard<'_>,
        producer: Held,
        admit: impl FnOnce(&mut Guard<'_>, Option<NextProducer<'_>>) -> Option<R>,
    ) -> Result<R, Held> {
        let label = self.label();
        let mut turn = self.turn();
        let job = &mut || self.closure_for(Purpose::TakeOver);
        let next =
            (!turn.is_coming(Purpose::TakeOver)).then_some(NextProducer { label: &label, job });
        let Some(admitted) = admit(&mut guard, next) else { return Err(producer) };
        self.counter.raise(Mode::Epc);
        turn.set_coming(Purpose::TakeOver, true);
        turn.interrupt(producer);
        Ok(admitted)
    }
}
