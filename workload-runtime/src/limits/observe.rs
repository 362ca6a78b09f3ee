//! `observe`: the queue that work would have met.
//!
//! Observed work starts at once, so the queue is only worked out. Work that would have waited counts
//! against the limits, and so rates keep their true debts. Work that would have been refused does not.
//! Behind a full limit, a slot is taken to come free at the mean pace of recent runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use smallvec::SmallVec;

use super::kind::Kinds;
use super::{Ahead, Claim, Grant, LimitKind, Limits, Nested, Subject};
use crate::clock::{LONGEST, Nanos, nanos};
use crate::config::{PipelinePlan, WhenFull};
use crate::error::Limit;
use crate::index::WorkloadIndex;
use crate::report::Forecast;

/// These bound its memory.
const MOST_WAITING: usize = 100_000;
const MOST_LINES: usize = 1024;

type LineKey = (LimitKind, Subject);

#[derive(Default)]
pub(super) struct SimulatedQueue {
    lines: BTreeMap<LineKey, SimulatedLine>,
    /// When each piece of work in it would start.
    starts: BinaryHeap<Reverse<Nanos>>,
}

/// The work that waits for one limit on what runs at once.
#[derive(Clone, Copy)]
struct SimulatedLine {
    last_start: Nanos,
    calls_at_once: f64,
}

/// What the limits say of one piece of work.
#[derive(Default)]
struct Prospect {
    is_refused: bool,
    start: Nanos,
    lines: SmallVec<[(LineKey, SimulatedLine); 2]>,
}

/// The times that a forecast goes by.
#[derive(Clone, Copy)]
pub(crate) struct Outlook {
    pub(crate) now: Nanos,
    pub(crate) deadline: Nanos,
    /// How long such work usually runs.
    pub(crate) run: Nanos,
}

impl Limits {
    /// What the observed limits would have done with work that starts now, unless that was counted `on_arrival`.
    pub(crate) fn forecast(
        &mut self,
        claim: &Claim<'_>,
        grant: &mut Grant,
        outlook: Outlook,
        on_arrival: Option<Forecast>,
    ) -> Option<Forecast> {
        let observed = Some(self.workloads[claim.workload].observed).filter(|it| !it.is_empty())?;
        let (mut prospect, mut skipped, now) = (Prospect::default(), Kinds::default(), outlook.now);
        for kind in grant.owned().filter(|kind| observed.has(*kind)) {
            let full = self.check_one(kind, claim, now).err();
            // The controller must see even the work that it would have refused.
            skipped.set(kind, kind != LimitKind::Route);
            prospect.is_refused |= full.and_then(|_| self.refusal_of(kind, claim, now)).is_some();
            if kind.nested() != Nested::Waits && on_arrival.is_none() {
                let size = full.and_then(|it| it.calls_at_once(claim.cost)).or(match kind {
                    LimitKind::PipelineSlots => Some(self.slots(None).limit as f64),
                    LimitKind::WorkloadSlots => {
                        Some(self.partition_slots(claim.partition).limit as f64)
                    }
                    _ => None,
                });
                let key = (kind, kind.scope().subject(claim));
                self.simulated.consider(key, (full.is_some(), size), outlook, &mut prospect);
            } else if let Some(room) = self.room_in(kind, claim, Ahead::default(), true, now) {
                prospect.start = prospect.start.max(room.at);
            }
        }
        let forecast = match on_arrival {
            Some(Forecast::Refused) => on_arrival,
            Some(_) => self.simulated.join(prospect, &self.plan, now, outlook),
            None => self.simulated.join(prospect, &self.plan, claim.since, outlook),
        };
        if forecast == Some(Forecast::Refused) {
            grant.skipped = skipped;
            self.count_skipped(claim.workload, *grant, 1);
        }
        forecast.filter(|it| Some(*it) != on_arrival)
    }

    /// What an observed pipeline would have done with work that arrives now, and waits for slots or threads that
    /// are in force.
    pub(crate) fn forecast_wait(
        &mut self,
        claim: &Claim<'_>,
        by: Limit,
        outlook: Outlook,
    ) -> Option<Forecast> {
        let (of_pipeline, of_partition) =
            (self.slots(None).limit, self.partition_limit(claim.partition));
        let at_once = match by {
            Limit::LaneThreads(_) => of_pipeline.min(self.running(None).max(1)),
            Limit::WorkloadSlots(_) | Limit::ElasticSlots(_) => of_pipeline,
            _ => return None,
        };
        let mut prospect = Prospect::default();
        for (kind, size) in
            [(LimitKind::PipelineSlots, at_once), (LimitKind::WorkloadSlots, of_partition)]
        {
            let key = (kind, kind.scope().subject(claim));
            self.simulated.consider(key, (true, Some(size as f64)), outlook, &mut prospect);
        }
        self.simulated.join(prospect, &self.plan, claim.since, outlook)
    }

    /// Has running work count against the slots and costs that are active or enforced only now.
    pub(crate) fn catch_up(&mut self, claim: &Claim<'_>, grant: &mut Grant, now: Nanos) {
        self.count_skipped(claim.workload, *grant, -1);
        for kind in self.kinds(claim) {
            let is_due = !grant.met.has(kind)
                || (grant.skipped.has(kind) && self.enforces(kind, claim.workload));
            grant.met.set(kind, true);
            if is_due && kind.nested() != Nested::Waits {
                grant.skipped.set(kind, false);
                self.acquire_one(kind, claim, now);
            }
        }
        self.count_skipped(claim.workload, *grant, 1);
    }

    pub(super) fn count_skipped(&mut self, of: WorkloadIndex, grant: Grant, change: isize) {
        for kind in grant.skipped.among(Kinds::COMMON) {
            let skipped = &mut self.item_mut(kind, of).skipped;
            *skipped = skipped.wrapping_add_signed(change);
        }
    }
}

impl SimulatedQueue {
    /// `size` is how many calls the limit lets run at once, where that is known. Work stays behind a line
    /// that there is, even if the limit has room.
    fn consider(
        &self,
        key: LineKey,
        (is_full, size): (bool, Option<f64>),
        Outlook { now, run, .. }: Outlook,
        to: &mut Prospect,
    ) {
        let line = self.lines.get(&key).filter(|line| line.last_start > now);
        let size = size.or(line.map(|line| line.calls_at_once));
        let Some(calls_at_once) = size.filter(|_| is_full || line.is_some()) else { return };
        if calls_at_once == 0.0 {
            to.start = LONGEST;
            return;
        }
        let gap = ((run.max(1) as f64 / calls_at_once) as Nanos).clamp(1, LONGEST);
        let last_start = (line.map_or(now, |line| line.last_start) + gap).min(LONGEST);
        to.start = to.start.max(last_start);
        to.lines.push((key, SimulatedLine { last_start, calls_at_once }));
    }

    /// Their limits may have other sizes now.
    pub(super) fn forget_lines(&mut self) {
        self.lines.clear();
    }

    /// `None` if it would have started at once.
    fn join(
        &mut self,
        prospect: Prospect,
        plan: &PipelinePlan,
        since: Nanos,
        Outlook { now, deadline, .. }: Outlook,
    ) -> Option<Forecast> {
        while self.starts.peek().is_some_and(|Reverse(start)| *start <= now) {
            self.starts.pop();
        }
        let expiry = plan.max_latency.map_or(Nanos::MAX, |wait| since + nanos(wait));
        let waits = prospect.start > now;
        let is_full =
            self.starts.len() >= plan.max_queue_depth && plan.when_full != WhenFull::Block;
        if prospect.is_refused
            || (waits && is_full)
            || prospect.start.max(now) >= expiry.min(deadline)
        {
            return Some(Forecast::Refused);
        }
        if waits && prospect.start < LONGEST && self.starts.len() < MOST_WAITING {
            self.starts.push(Reverse(prospect.start));
        }
        for (key, line) in prospect.lines {
            if self.lines.insert(key, line).is_none() && self.lines.len() > MOST_LINES {
                self.lines.retain(|_, line| line.last_start > now);
                while self.lines.len() > MOST_LINES / 2 {
                    self.lines.pop_first();
                }
            }
        }
        waits.then_some(Forecast::Waited)
    }
}
