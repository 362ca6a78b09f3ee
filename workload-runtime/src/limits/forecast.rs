//! `observe`: the queue that work would have met.
//!
//! Observed work starts at once, so the queue is only worked out. Work that would have waited counts
//! against the limits, and so rates keep their true debts. Work that would have been refused does not.
//! Behind a full limit, a slot is taken to come free at the mean pace of recent runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use smallvec::SmallVec;

use super::LimitKind;
use super::limit::Subject;
use crate::clock::{LONGEST, Nanos, nanos};
use crate::config::{PipelinePlan, WhenFull};
use crate::report::Forecast;

/// These bound its memory.
const MOST_WAITING: usize = 100_000;
const MOST_LINES: usize = 1024;

type LineKey = (LimitKind, Subject);

#[derive(Default)]
pub(super) struct ImaginedQueue {
    lines: BTreeMap<LineKey, Line>,
    /// When each piece of work in it would start.
    starts: BinaryHeap<Reverse<Nanos>>,
}

/// The work that waits for one limit on what runs at once.
#[derive(Clone, Copy)]
struct Line {
    last_start: Nanos,
    calls_at_once: f64,
}

/// What the limits say of one piece of work.
#[derive(Default)]
pub(super) struct Prospect {
    pub(super) is_refused: bool,
    pub(super) start: Nanos,
    lines: SmallVec<[(LineKey, Line); 2]>,
}

impl ImaginedQueue {
    /// `size` is how many calls the limit lets run at once, where that is known. Work stays behind a line
    /// that there is, even if the limit has room.
    pub(super) fn consider(
        &self,
        key: LineKey,
        (is_full, size): (bool, Option<f64>),
        (now, run): (Nanos, Nanos),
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
        to.lines.push((key, Line { last_start, calls_at_once }));
    }

    /// Their limits may have other sizes now.
    pub(super) fn forget_lines(&mut self) {
        self.lines.clear();
    }

    /// `None` if it would have started at once.
    pub(super) fn join(
        &mut self,
        prospect: Prospect,
        plan: &PipelinePlan,
        times: [Nanos; 3],
    ) -> Option<Forecast> {
        let [since, now, deadline] = times;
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
