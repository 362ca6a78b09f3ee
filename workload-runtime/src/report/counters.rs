//! The counters of one pipeline: what has been submitted, how it ended, and how long it took.
//!
//! Counts are exact. Times are sampled under a stream of futures that neither wait nor run for a
//! tick of the coarse clock, since two readings of the exact one would double their cost.

use std::mem::take;
use std::sync::Arc;

use super::demand::{Marks, Totals, WINDOW};
use super::{
    AdaptiveChange, Call, Caller, Demand, Forecast, ObservedLog, OverloadLog, Profile, Reason,
    RouteLog, Stats, Times,
};
use crate::clock::{Clock, Nanos};
use crate::index::WorkloadIndex;
use crate::sync::{AtomicUsize, Ordering};

/// In each tick, a workload's first starts are all timed, and after those one in `SAMPLE`.
const ALL_TIMED: u32 = 128;
const SAMPLE: u32 = 16;

pub(crate) struct Counters {
    workloads: Vec<WorkloadCounters>,
    /// Accepted submissions that have no outcome yet, or whose failure is undelivered.
    unfinished: usize,
    /// Failed closures whose handlers and destructors have not run yet.
    undelivered: usize,
    has_changed: bool,
    mean_run: MeanRun,
    profile: Profile,
    marks: Marks,
    overloads: OverloadLog,
    observed: ObservedLog,
    /// Only the adaptive pipeline has one.
    routes: Option<RouteLog>,
    last_end: Nanos,
    /// During a shutdown: the manager's count of pipelines with unfinished work, and whether this
    /// one is in it.
    busy: Option<(Arc<AtomicUsize>, bool)>,
}

/// The history of one workload.
#[derive(Clone, Default)]
struct WorkloadCounters {
    totals: Totals,
    outcomes: [u64; Reason::ALL.len()],
    forecasts: [u64; 3],
    retries: u64,
    retries_denied: u64,
    /// The last run that was entered, which is an estimate if it was not timed.
    last_run: Nanos,
    wait_times: Times,
    run_times: Times,
    executor_delays: Times,
    mean_run: MeanRun,
    tick: Nanos,
    starts_in_tick: u32,
    /// The last timed run that began in this tick, which stands in for those that are not timed.
    brief_run: Option<Nanos>,
    /// Starts with no wait, and runs as long as `brief_run`, that are yet to be recorded as of `tick`.
    prompt_starts: u64,
    brief_runs: u64,
}

impl WorkloadCounters {
    fn record_counted(&mut self) {
        self.wait_times.record_many(0, take(&mut self.prompt_starts), self.tick);
        self.run_times.record_many(
            self.brief_run.unwrap_or(0),
            take(&mut self.brief_runs),
            self.tick,
        );
    }

    #[cold]
    fn begin_tick(&mut self, tick: Nanos) {
        self.record_counted();
        (self.tick, self.starts_in_tick, self.brief_run) = (tick, 0, None);
    }
}

/// The recent mean of run times. It is zero until a run has ended.
#[derive(Clone, Copy, Default)]
struct MeanRun(Nanos);

impl MeanRun {
    #[inline]
    fn record(&mut self, ran: Nanos) {
        self.0 = if self.0 == 0 { ran } else { self.0 - self.0 / 16 + ran / 16 };
    }
}

impl Counters {
    pub(crate) fn new(workloads: usize, is_adaptive: bool, now: Nanos) -> Self {
        Self {
            workloads: (0..workloads).map(|_| WorkloadCounters::default()).collect(),
            unfinished: 0,
            undelivered: 0,
            has_changed: false,
            mean_run: MeanRun::default(),
            profile: Profile::new(!is_adaptive),
            marks: Marks::new(workloads, now),
            observed: ObservedLog::default(),
            routes: is_adaptive.then(RouteLog::new),
            overloads: OverloadLog::default(),
            last_end: 0,
            busy: None,
        }
    }

    /// Work is here from `entered` until `left`. In between it is `submitted` and `ended`, or neither.
    #[inline]
    pub(crate) fn entered(&mut self) {
        (self.unfinished, self.has_changed) = (self.unfinished + 1, true);
    }

    #[inline]
    pub(crate) fn left(&mut self) {
        (self.unfinished, self.has_changed) = (self.unfinished - 1, true);
    }

    #[inline]
    pub(crate) fn submitted(&mut self, workload: WorkloadIndex) {
        self.workloads[workload].totals.submitted += 1;
    }

    pub(crate) fn was_polled(&mut self, workload: WorkloadIndex, delay: Nanos, now: Nanos) {
        self.workloads[workload].executor_delays.record(delay, now);
    }

    /// Whether a start that could do without the time should have it.
    #[inline(always)]
    pub(crate) fn wants_time(&mut self, workload: WorkloadIndex, clock: &Clock) -> bool {
        let Some(tick) = clock.tick() else { return true };
        let own = &mut self.workloads[workload];
        if own.tick != tick {
            own.begin_tick(tick);
        }
        own.starts_in_tick += 1;
        let is_sampled =
            own.starts_in_tick <= ALL_TIMED || own.starts_in_tick.is_multiple_of(SAMPLE);
        is_sampled || own.brief_run.is_none()
    }

    #[inline]
    pub(crate) fn started(&mut self, workload: WorkloadIndex, waited: Nanos, now: Nanos) {
        self.workloads[workload].wait_times.record(waited, now);
    }

    /// So many have been submitted, and have started at once.
    pub(crate) fn started_together(&mut self, workload: WorkloadIndex, count: usize, now: Nanos) {
        (self.unfinished, self.has_changed) = (self.unfinished + count, true);
        self.workloads[workload].totals.submitted += count as u64;
        self.workloads[workload].wait_times.record_many(0, count as u64, now);
    }

    /// For a start that has not wanted the time.
    #[inline(always)]
    pub(crate) fn started_untimed(&mut self, workload: WorkloadIndex) {
        self.workloads[workload].prompt_starts += 1;
    }

    /// Enters a run that was not timed, if it has ended in the tick in which it began.
    #[inline(always)]
    pub(crate) fn ran_briefly(&mut self, of: WorkloadIndex, started: Nanos, clock: &Clock) -> bool {
        let own = &mut self.workloads[of];
        let Some(ran) = own.brief_run else { return false };
        if started < own.tick || clock.tick() != Some(own.tick) {
            return false;
        }
        (own.brief_runs, own.last_run) = (own.brief_runs + 1, ran);
        true
    }

    #[inline(always)]
    pub(crate) fn ran(&mut self, of: WorkloadIndex, started: Nanos, now: Nanos, is_exact: bool) {
        let (own, ran) = (&mut self.workloads[of], now - started);
        if own.prompt_starts + own.brief_runs > 0 {
            own.record_counted();
        }
        own.run_times.record(ran, now);
        own.mean_run.record(ran);
        own.last_run = ran;
        if is_exact && started >= own.tick {
            own.brief_run = Some(ran);
        }
        self.mean_run.record(ran);
        self.last_end = now;
    }

    /// Comes after `ran` or `ran_briefly`.
    #[inline(always)]
    pub(crate) fn used(&mut self, reason: Reason, caller: Caller<'_>, now: Nanos) {
        let WorkloadCounters { totals, last_run: ran, .. } = &mut self.workloads[caller.workload];
        (totals.runs, totals.slot_time) = (totals.runs + 1, totals.slot_time.wrapping_add(*ran));
        self.overloads.used(caller, *ran, now);
        if self.profile.keeps(*ran) {
            let call = Call::new(reason, &caller, *ran);
            self.profile.ran(call, self.unfinished, now);
        }
    }

    /// If the work `IS_PLAIN`, it is not the adaptive pipeline's.
    #[inline(always)]
    pub(crate) fn ended<const IS_PLAIN: bool>(
        &mut self,
        reason: Reason,
        caller: Caller<'_>,
        now: Nanos,
    ) {
        self.workloads[caller.workload].outcomes[reason as usize] += 1;
        self.has_changed = true;
        if reason != Reason::Completed {
            self.failed(reason, caller, now);
        }
        if let Some(routes) = self.routes.as_mut().filter(|_| !IS_PLAIN) {
            routes.ended(reason, &caller, now);
        }
        if self.marks.is_due(now) {
            self.mark(now);
        }
    }

    fn failed(&mut self, reason: Reason, caller: Caller<'_>, now: Nanos) {
        use Reason::{Cancelled, Deadline, Evicted, MaxLatency, QueueFull, Stale, TimedOut};
        let MeanRun(run) = self.workloads[caller.workload].mean_run;
        match reason {
            Cancelled | Deadline | TimedOut => self.profile.left(caller.since, now),
            QueueFull | Evicted | MaxLatency | Stale => {
                self.profile.refused(Call::new(reason, &caller, run), self.unfinished, now)
            }
            _ => {}
        }
        if reason.is_overload() {
            self.overloads.refused(reason, caller, now);
        }
    }

    #[cold]
    fn mark(&mut self, now: Nanos) {
        self.marks.mark(self.workloads.iter().map(|it| it.totals), self.mean_run.0, now);
    }

    pub(crate) fn forecast(&mut self, workload: WorkloadIndex, forecast: Forecast, now: Nanos) {
        self.workloads[workload].forecasts[forecast as usize] += 1;
        if forecast == Forecast::Refused {
            self.observed.would_refuse(now);
        }
    }

    /// Work of an observed pipeline has waited from `since` until now.
    pub(crate) fn waited_observed(&mut self, since: Nanos, now: Nanos) {
        self.observed.waited(since, now);
    }

    pub(crate) fn called_own_service(&mut self) {
        self.profile.called_own_service();
    }

    pub(crate) fn wanted_retry(&mut self, workload: WorkloadIndex, is_allowed: bool) {
        let own = &mut self.workloads[workload];
        *if is_allowed { &mut own.retries } else { &mut own.retries_denied } += 1;
        self.has_changed = true;
    }

    pub(crate) fn limit_changed(&mut self, change: AdaptiveChange, now: Nanos) {
        self.overloads.limit_changed(change, now);
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.profile
    }

    pub(crate) fn overloads(&self) -> &OverloadLog {
        &self.overloads
    }

    pub(crate) fn observed(&self) -> &ObservedLog {
        &self.observed
    }

    pub(crate) fn routes(&self) -> Option<&RouteLog> {
        self.routes.as_ref()
    }

    pub(crate) fn slot_time(&self) -> u128 {
        self.workloads.iter().map(|it| u128::from(it.totals.slot_time)).sum()
    }

    pub(crate) fn demand(&self, of: WorkloadIndex, is_running: bool, now: Nanos) -> Demand {
        let WorkloadCounters { totals, mean_run: MeanRun(run), .. } = self.workloads[of];
        self.marks.demand(of, totals, run, is_running, now)
    }

    pub(crate) fn is_idle(&self, now: Nanos) -> bool {
        self.unfinished == 0 && now >= self.settled_from()
    }

    /// Until then, time alone changes its figures.
    pub(crate) fn settled_from(&self) -> Nanos {
        let has_run = self.workloads.iter().any(|it| it.totals.runs > 0);
        self.overloads.calm_from().max(if has_run { self.last_end + WINDOW } else { 0 })
    }

    pub(crate) fn await_delivery(&mut self) {
        (self.unfinished, self.undelivered) = (self.unfinished + 1, self.undelivered + 1);
    }

    pub(crate) fn delivered(&mut self) {
        (self.unfinished, self.undelivered) = (self.unfinished - 1, self.undelivered - 1);
    }

    /// From now on, the pipeline counts in `busy` while it has unfinished work.
    pub(crate) fn count_in(&mut self, busy: &Arc<AtomicUsize>) {
        self.busy = Some((Arc::clone(busy), false));
    }

    /// Says whether anything has changed since the last call. It calls `drained` if its work was the last of a
    /// manager that is shutting down.
    #[inline]
    pub(crate) fn end_section(&mut self, drained: impl FnOnce()) -> bool {
        if let Some((busy, is_counted)) = &mut self.busy {
            match (std::mem::replace(is_counted, self.unfinished > 0), *is_counted) {
                (false, true) => drop(busy.fetch_add(1, Ordering::AcqRel)),
                (true, false) if busy.fetch_sub(1, Ordering::AcqRel) == 1 => drained(),
                _ => {}
            }
        }
        take(&mut self.has_changed)
    }

    pub(crate) fn unfinished(&self) -> usize {
        self.unfinished
    }

    #[inline]
    pub(crate) fn undelivered(&self) -> usize {
        self.undelivered
    }

    pub(crate) fn last_end(&self) -> Nanos {
        self.last_end
    }

    /// The time for `ahead` runs and one more, `at_once` at a time, at the recent pace.
    pub(crate) fn time_for(
        &self,
        of: Option<WorkloadIndex>,
        ahead: usize,
        at_once: usize,
    ) -> Nanos {
        let MeanRun(mean) = of.map_or(self.mean_run, |workload| self.workloads[workload].mean_run);
        mean.saturating_mul(ahead as u64 + 1) / at_once.max(1) as u64
    }

    /// Submissions and outcomes, of a workload or else of all.
    pub(crate) fn counts(&self, of: Option<WorkloadIndex>) -> Stats {
        let workloads =
            of.map_or(&self.workloads[..], |it| std::slice::from_ref(&self.workloads[it]));
        let mut stats = Stats::default();
        for own in workloads {
            stats.add(own.totals.submitted, own.outcomes, own.forecasts);
            stats.retries += own.retries;
            stats.retries_denied += own.retries_denied;
        }
        stats
    }

    pub(crate) fn outcomes(&self, of: WorkloadIndex) -> Vec<(&'static str, u64)> {
        Reason::ALL.iter().map(|(name, _)| *name).zip(self.workloads[of].outcomes).collect()
    }

    /// Copies of the times of waits, runs and executor delays, to be worked out with no lock held.
    pub(crate) fn times(&self, of: WorkloadIndex) -> [Times; 3] {
        let mut copy = self.workloads[of].clone();
        copy.record_counted();
        [copy.wait_times, copy.run_times, copy.executor_delays]
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::clock::ManualClock;

    #[test]
    fn runs_that_are_not_timed_are_all_in_the_times() {
        let (manual, workload) = (ManualClock::new(), WorkloadIndex::DIRECT);
        let (clock, mut counters, mut untimed) =
            (Clock::new(Some(manual.clone())), Counters::new(1, false, 0), 0);
        for runs in 1..=1000 {
            let now = clock.now();
            if counters.wants_time(workload, &clock) {
                counters.started(workload, 0, now);
                counters.ran(workload, now, now, true);
            } else {
                counters.started_untimed(workload);
                untimed += u32::from(counters.ran_briefly(workload, now, &clock));
            }
            let count = |times: Times| times.buckets().iter().map(|it| it.1).sum::<u64>();
            assert_eq!(counters.times(workload).map(count), [runs, runs, 0]);
            manual.advance(Duration::from_millis(u64::from(runs % 300 == 0)));
        }
        assert!(untimed > 400, "{untimed}");
    }
}
