//! Chooses a pipeline's slots and queue, so that they refuse none of its ordinary traffic. Times are in seconds.

use super::replay::Trial;

/// Traffic that is yet to come may wait this many times longer, and in a queue this many times as long, as the sample.
const ROOM: f64 = 2.0;
/// A shorter `max_latency` would refuse work for a pause of the OS, and a longer one protects nothing.
const LEAST_WAIT: f64 = 0.1;
const LONGEST_WAIT: f64 = 60.0;
/// Callers with little patience can lower the first to this.
const LEAST_WAIT_IF_IMPATIENT: f64 = 0.05;
/// Limits do not keep up if they make a queue of this many times the largest backlog that there has been, and so many
/// more. That would go on growing, however little of it a sample shows.
const FALLING_BEHIND: usize = 4;
const BY_CHANCE: usize = 32;
/// Where ordinary traffic would wait long, slots are raised by this factor, up to so many times.
const STEP: f64 = 1.5;
const STEPS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Numbers {
    pub(super) slots: usize,
    /// `None` for a pipeline without one.
    pub(super) queue: Option<Queue>,
}

#[derive(Clone, Copy)]
pub(super) struct Queue {
    pub(super) wait_millis: u64,
    pub(super) depth: usize,
}

/// What the numbers must suit.
pub(super) struct Needs {
    /// The fewest slots that fill the bottleneck, and the most that can be had.
    pub(super) least_slots: usize,
    pub(super) most_slots: usize,
    pub(super) has_queue: bool,
    /// Of ordinary traffic: the mean run time, and the most work that waited and ran at once.
    pub(super) run_time: f64,
    pub(super) peak: usize,
    /// The sample has one call for so many.
    pub(super) calls_per_kept: f64,
    /// The calls a second that it can serve, if that is known, and that its rates allow.
    pub(super) throughput: Option<f64>,
    pub(super) most_per_second: f64,
    pub(super) patience: Option<f64>,
}

pub(super) fn with_margin(needed: f64) -> usize {
    (1.25 * needed + needed.sqrt()).ceil().max(1.0) as usize
}

impl Needs {
    pub(super) fn is_met_by(&self, trial: Trial) -> bool {
        trial.refused == 0 && trial.longest_queue <= FALLING_BEHIND * self.peak + BY_CHANCE
    }

    /// With what `try_out` says of them. They are the best that it has found, and may not meet the needs.
    pub(super) fn choose(&self, try_out: impl Fn(Numbers) -> Trial) -> (Numbers, Trial) {
        let numbers = match self.has_queue {
            true => self.with_queue(&try_out),
            false => Numbers {
                slots: self.least_slots.max(with_margin(self.peak as f64)).min(self.most_slots),
                queue: None,
            },
        };
        (numbers, try_out(numbers))
    }

    /// More slots shorten the wait of a burst, and lengthen the run of each call in a flood. It takes the least sum.
    fn with_queue(&self, try_out: impl Fn(Numbers) -> Trial) -> Numbers {
        let unbounded = Queue { wait_millis: (1e3 * LONGEST_WAIT) as u64, depth: usize::MAX / 2 };
        let trial_of = |slots| (slots, try_out(Numbers { slots, queue: Some(unbounded) }));
        let latency = |(slots, trial): (usize, Trial)| {
            self.wait(slots, trial) + self.throughput.map_or(0.0, |it| slots as f64 / it)
        };
        let mut best = trial_of(self.least_slots.min(self.most_slots));
        for _ in 0..STEPS {
            let (slots, trial) = best;
            let is_enough =
                self.is_met_by(trial) && ROOM * trial.longest_wait <= self.least_wait(slots);
            if is_enough || slots >= self.most_slots {
                break;
            }
            let next = trial_of(((STEP * slots as f64).ceil() as usize).min(self.most_slots));
            if next.1.refused >= trial.refused && latency(next) >= latency(best) {
                break;
            }
            best = next;
        }
        let (slots, trial) = best;
        let wait_millis = (100.0 * self.wait(slots, trial)).ceil() as u64 * 10;
        let served = self.pace(slots) * wait_millis as f64 / 1e3;
        let queued = trial.longest_queue.max(self.peak.saturating_sub(slots)) as f64;
        let depth = served.max(ROOM * queued * self.calls_per_kept).ceil() as usize;
        Numbers { slots, queue: Some(Queue { wait_millis, depth }) }
    }

    /// The calls a second that so many slots serve, of ordinary traffic or of a flood.
    fn pace(&self, slots: usize) -> f64 {
        (slots as f64 / self.run_time)
            .min(10_000.0)
            .max(self.throughput.unwrap_or(0.0))
            .min(self.most_per_second)
    }

    /// The sample may lack the end of the largest burst.
    fn wait(&self, slots: usize, trial: Trial) -> f64 {
        let of_peak = self.peak.saturating_sub(slots) as f64 / self.pace(slots);
        (ROOM * trial.longest_wait.max(of_peak)).max(self.least_wait(slots)).min(LONGEST_WAIT)
    }

    /// Random arrivals make long queues before few slots, and short ones before many. But no answer should come after
    /// its caller has left.
    fn least_wait(&self, slots: usize) -> f64 {
        let for_chance = ((24.0 / slots as f64).max(2.0) * self.run_time).max(LEAST_WAIT);
        let in_flood = self.throughput.map_or(self.run_time, |it| slots as f64 / it);
        self.patience.map_or(for_chance, |it| {
            for_chance.min((it / 2.0 - in_flood).max(it / 8.0).max(LEAST_WAIT_IF_IMPATIENT))
        })
    }
}
