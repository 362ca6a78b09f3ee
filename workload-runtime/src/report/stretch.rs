//! The calls since a pipeline was last calm, and whether they are a flood.
//!
//! They are if they keep up a backlog far above what is being worked on, or keep losing callers.

use super::sample::Call;
use crate::clock::{Nanos, seconds};

/// So many of its first calls are kept.
const MOST_CALLS: usize = 2048;
/// A flood lasts this long, unless most callers leave. After the second time and so many runs with no sign of one, the
/// backlog is the new usual one.
const FLOOD_LASTS: Nanos = 2_000_000_000;
const SETTLED: Nanos = 3_000_000_000;
const SETTLED_RUNS: f64 = 20.0;
/// A flood's backlog is this many times what is being worked on, and so many more.
const FAR_ABOVE: f64 = 2.0;
const MORE: f64 = 8.0;
/// A backlog is kept up while it is within this part of its peak. That of a burst soon falls.
const KEPT_UP: f64 = 0.8;
/// It loses callers if over one in so many is refused or gives up.
const LOSSY: u64 = 10;
/// A caller that leaves sooner than this has not been kept waiting.
const LEAST_PATIENCE: Nanos = 1_000_000;
/// Throughput goes by this long, and by this many runs. So many callers that leave show their patience.
const SPAN: Nanos = 800_000_000;
const ENOUGH: u64 = 24;
/// The time of a run without a queue goes by at least the first number of a flood's calls, and by the second times
/// as many as are worked on at once.
const FIRST_CALLS: usize = 12;
const FIRST_ROUNDS: f64 = 1.3;
/// Ends are counted over so many of their run times, and the lower pace holds. The short count is noisy, and the long one
/// can take in cheaper calls that had queued behind the first.
const COUNTED_RUNS: [f64; 2] = [2.5, 5.5];

/// What a flood has shown. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flood {
    /// The mean run time of its first calls, which met no queue further on, and how many were worked on at once.
    pub(crate) first_run: f64,
    pub(crate) at_once: f64,
    /// The most over any span: of calls completed a second, of the mean run time, and of the slots in use.
    pub(crate) throughput: f64,
    pub(crate) slowest_run: f64,
    pub(crate) concurrency: f64,
    /// After how long callers left.
    pub(crate) patience: Option<f64>,
}

/// Runs that have ended. Times are in seconds.
#[derive(Clone, Copy, Debug, Default)]
struct Runs {
    count: u64,
    completed: u64,
    slot_time: f64,
}

/// Of runs over a span of time, or the most of each over several.
#[derive(Clone, Copy, Debug, Default)]
struct Rates {
    throughput: f64,
    mean_run: f64,
    concurrency: f64,
}

impl Rates {
    fn raise(self, runs: Runs, length: Nanos) -> Self {
        let length = seconds(length.max(1));
        Self {
            throughput: self.throughput.max(runs.completed as f64 / length),
            mean_run: self.mean_run.max(runs.slot_time / runs.count.max(1) as f64),
            concurrency: self.concurrency.max(runs.slot_time / length),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Stretch {
    calm_at: Nanos,
    /// The first arrival since then. The pipeline may have been idle in between.
    began: Option<Nanos>,
    calls: Vec<Call>,
    peak: usize,
    backlogs: u64,
    /// When a run last ended, when the backlog was last kept up, and when a caller was last lost.
    last_end: Nanos,
    kept_up: Nanos,
    last_loss: Nanos,
    refused: u64,
    left: u64,
    left_after: f64,
    runs: Runs,
    span: Runs,
    span_began: Option<Nanos>,
    most: Rates,
    has_been_flood: bool,
}

impl Stretch {
    pub(super) fn restart(&mut self, now: Nanos) {
        let mut calls = std::mem::take(&mut self.calls);
        calls.clear();
        *self = Self { calm_at: now, calls, ..Self::default() };
    }

    pub(super) fn ran(&mut self, call: Call, backlog: usize, now: Nanos) {
        self.keep(call, backlog, now);
        (self.last_end, self.backlogs) = (now, self.backlogs + backlog as u64);
        for runs in [&mut self.runs, &mut self.span] {
            (runs.count, runs.completed) =
                (runs.count + 1, runs.completed + u64::from(call.is_completed));
            runs.slot_time += seconds(call.run());
        }
    }

    pub(super) fn refused(&mut self, call: Call, backlog: usize, now: Nanos) {
        self.keep(call, backlog, now);
        (self.refused, self.last_loss) = (self.refused + 1, now);
    }

    pub(super) fn left(&mut self, arrived: Nanos, now: Nanos) {
        if arrived >= self.calm_at && now >= arrived + LEAST_PATIENCE {
            self.note_arrival(arrived);
            (self.left, self.last_loss) = (self.left + 1, now);
            self.left_after += seconds(now - arrived);
        }
    }

    fn note_arrival(&mut self, at: Nanos) {
        self.began = Some(self.began.map_or(at, |it| it.min(at)));
    }

    fn keep(&mut self, call: Call, backlog: usize, now: Nanos) {
        if call.arrived >= self.calm_at {
            self.note_arrival(call.arrived);
        }
        self.peak = self.peak.max(backlog);
        if backlog as f64 >= KEPT_UP * self.peak as f64 {
            self.kept_up = now;
        }
        if self.calls.len() < MOST_CALLS {
            self.calls.push(call);
        }
    }

    /// Ends a span, if it is time to. Says whether the backlog has settled.
    pub(super) fn review(&mut self, backlog: usize, now: Nanos) -> bool {
        let Some(began) = self.began else { return false };
        let length = now.saturating_sub(self.span_began.unwrap_or(began));
        if length < SPAN || self.span.count < ENOUGH {
            return false;
        }
        (self.most, self.span_began) =
            (self.most.raise(std::mem::take(&mut self.span), length), Some(now));
        self.has_been_flood = self.flood().is_some();
        let measured = self.measure(began);
        let since = if self.has_been_flood { self.kept_up.max(self.last_loss) } else { began };
        now >= since + SETTLED
            && seconds(now - since) >= SETTLED_RUNS * measured.first_run
            && !is_far_above(backlog as f64, measured)
    }

    /// What it has shown, if it is one.
    pub(super) fn flood(&self) -> Option<Flood> {
        let (began, completed) = (self.began?, self.runs.completed);
        let have_most_left = self.left >= completed.max(2 * ENOUGH);
        let is_lossy = self.last_loss >= began + FLOOD_LASTS
            && LOSSY * (self.refused + self.left) > completed.max(ENOUGH * LOSSY);
        let is_sure = self.has_been_flood || have_most_left || is_lossy;
        let measured =
            (is_sure || self.kept_up >= began + FLOOD_LASTS).then(|| self.measure(began))?;
        (is_sure || is_far_above(self.mean_backlog(), measured)).then_some(measured)
    }

    fn measure(&self, began: Nanos) -> Flood {
        let Rates { throughput, mean_run, concurrency } =
            self.most.raise(self.runs, self.last_end.saturating_sub(began));
        let (first_run, at_once) = self.onset(began).unwrap_or((mean_run, throughput * mean_run));
        let at_once = at_once.min(concurrency);
        Flood {
            first_run,
            at_once,
            throughput: throughput.max(at_once / first_run),
            slowest_run: mean_run,
            concurrency,
            patience: (self.left >= ENOUGH).then(|| self.left_after / self.left as f64),
        }
    }

    /// The mean run time of the first calls, and how many were worked on at once. By Little's law, that is how many end
    /// in such a time. The first calls are about that many, since any later one has met a queue.
    fn onset(&self, began: Nanos) -> Option<(f64, f64)> {
        let mut calls = Vec::from_iter(self.calls.iter().filter(|it| it.arrived >= began));
        calls.sort_by_key(|it| it.order());
        let mut ends = Vec::from_iter(
            calls
                .iter()
                .filter(|it| it.is_completed)
                .map(|it| seconds(it.arrived - began + it.run())),
        );
        ends.sort_by(f64::total_cmp);
        let (last_end, mut sum, mut found) = (*ends.last()?, 0.0, None);
        for (count, call) in (1..).zip(calls) {
            sum += seconds(call.run());
            let run = sum / count as f64;
            let [short, long] = COUNTED_RUNS.map(|runs| {
                let window = (runs * run).min(last_end);
                // None ends for the first half of a run, on average.
                ends.partition_point(|it| *it <= window) as f64 / (window / run - 0.5).max(1.0)
            });
            let at_once = short.min(long);
            found = Some((run, at_once));
            if count >= FIRST_CALLS && count as f64 >= FIRST_ROUNDS * at_once {
                break;
            }
        }
        found
    }

    pub(super) fn calls(&self) -> &[Call] {
        &self.calls
    }

    pub(super) fn peak(&self) -> usize {
        self.peak
    }

    /// As the runs that ended saw it, themselves included.
    pub(super) fn mean_backlog(&self) -> f64 {
        self.backlogs as f64 / self.runs.count.max(1) as f64
    }
}

fn is_far_above(backlog: f64, flood: Flood) -> bool {
    backlog >= FAR_ABOVE * flood.at_once + MORE
}
