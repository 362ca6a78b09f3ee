//! EPC: putting the producer down for a relief, in order to run a job or another strategy.

use std::cell::Cell;
use std::sync::Arc;

use super::consume::Placed;
use super::job::Held;
use super::non_blocking::invoke_non_blocking;
use super::production::Production;
use super::roster::Mode;
use super::turn::Errand;
use crate::config::Target;
use crate::lane::{Guard, Relief, Station};
use crate::sync::per_thread;
use crate::task::WorkId;

/// After a hand-over a thread can enter the same strategy again, so a cycle of chains would fill
/// its stack. Deeper than this it keeps the producer, and the cycle ends there.
const MAX_CHAIN_DEPTH: u8 = 8;

per_thread! {
    static CHAIN_DEPTH: Cell<u8> = Cell::new(0);
}

impl Production {
    /// Runs the job here, and returns the producer if this thread has won it back. The error is the
    /// producer, never put down for want of a slot or a relief.
    #[inline(always)]
    pub(super) fn run_in_slot(
        self: &Arc<Self>,
        job: &mut Placed<'_>,
        target: Target,
        producer: Held,
        station: &mut Station,
    ) -> Result<Option<Held>, Held> {
        let mut turn = self.turn.lock();
        if job.call.is_empty()
            && turn.is_coming(Errand::Relief)
            && let Some(id) = turn.pass.as_mut().and_then(|it| it.begin(target, station.seat()))
        {
            self.member.raise(Mode::Epc);
            turn.interrupt(producer);
            drop(turn);
            return Ok(self.run_under_pass(job, id, station));
        }
        drop(turn);
        let (scheduler, seat, call) = (&self.site.scheduler, station.seat(), job.call);
        let id =
            self.hand_over(producer, |lane, relief| lane.hand_over(target, call, seat, relief))?;
        let error = station.run(scheduler, (id, target, call), &self.turn, || job.work.run());
        self.conclude(job.on_error, error);
        let mut turn = self.turn();
        turn.in_stride = turn.pass.is_some();
        Ok(turn.claim_from(station))
    }

    #[inline(always)]
    fn run_under_pass(
        &self,
        job: &mut Placed<'_>,
        id: WorkId,
        station: &mut Station,
    ) -> Option<Held> {
        let result = station.run_under_pass(id, || job.work.run());
        if result.is_ok() {
            // Its destructor could block, so it goes before the producer is taken up.
            self.conclude(job.on_error, None);
            let mut turn = self.turn.lock();
            if turn.pass.as_mut().is_some_and(|pass| pass.end(id)) {
                return turn.claim();
            }
        }
        let error = station.finish(&mut self.site.scheduler.lock(id.lane), id, result, None);
        self.conclude(job.on_error, error);
        self.turn().claim_from(station)
    }

    /// Has `inner` produce here: after a hand-over if that can be, else in non-blocking mode.
    pub(super) fn chain(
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
        self.turn().claim_from(station)
    }

    /// Puts the producer down if `admit` agrees, which must then have started the relief it is given.
    #[inline(never)]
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
}
