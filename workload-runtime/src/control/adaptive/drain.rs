//! The first half of an experiment: nothing starts until what is in flight has ended. Times are in seconds.
//!
//! If there is a bottleneck, that costs nothing: the queue only moves from there to the layer. The pace
//! at which the backlog ends is then the bottleneck's capacity.

use super::measure::Mean;

/// The backlog has ended but for stragglers when requests end at under this part of their mean pace.
const DRIED_UP: f64 = 1.0 / 3.0;
/// A pace from fewer ends is chance.
const LEAST_ENDS: f64 = 8.0;
/// If fewer than this part were answered, abandoned work may still be ahead of any new request.
const ANSWERED: f64 = 0.9;
/// When nothing has ended for this many latencies, and for a second, one request is sent ahead.
const STUCK: f64 = 4.0;

/// A count at a time.
#[derive(Clone, Copy, Debug)]
struct Mark {
    at: f64,
    count: f64,
}

#[derive(Debug)]
pub(super) struct Drain {
    began: f64,
    /// How many may stay in flight.
    floor: f64,
    /// Of the backlog that has ended: how old each was when the drain began.
    ages: Mean,
    /// Of those that were answered: how long they took, and how long they usually do.
    latency: Mean,
    usual: Mean,
    /// The answers when the backlog began to end, and their pace from then until half of it had.
    first_ends: Mark,
    peak_pace: f64,
    half_time: Option<f64>,
    last_look: Mark,
    scouts: Scouts,
}

/// Single requests that are sent ahead, to see whether the way is clear.
#[derive(Debug, Default)]
struct Scouts {
    is_wanted: bool,
    in_flight: usize,
    sent_at: f64,
    has_answer: bool,
    has_quick_answer: bool,
}

/// The state of the bottleneck.
#[derive(Clone, Copy)]
pub(super) struct Backlog {
    /// The ages of the requests in flight.
    pub ages: Mean,
    pub latency: f64,
    pub last_end: f64,
}

/// What a drain has measured.
#[derive(Clone, Copy, Debug)]
pub(super) struct Drained {
    /// They are still in flight, and are not waited for.
    pub stragglers: f64,
    /// Answers a second: over the whole drain, and at their best.
    pub pace: f64,
    pub peak_pace: f64,
    /// The same without the slow tail.
    pub likely_pace: f64,
    pub latency: f64,
    pub usual: f64,
    /// What to multiply that latency by, since the requests in flight at any moment are the slower ones.
    /// It is infinite if callers gave up, and so hid how long they would have waited.
    pub bias: f64,
}

impl Drained {
    /// Whether callers gave up, so that the work on their requests went unseen.
    pub fn hides_work(&self) -> bool {
        self.bias.is_infinite()
    }
}

impl Drain {
    pub fn new(floor: f64, now: f64) -> Self {
        let mark = Mark { at: now, count: 0.0 };
        Self {
            began: now,
            floor,
            ages: Mean::default(),
            latency: Mean::default(),
            usual: Mean::default(),
            first_ends: mark,
            peak_pace: 0.0,
            half_time: None,
            last_look: mark,
            scouts: Scouts::default(),
        }
    }

    /// One after probes were abandoned, which waits for an answer.
    pub fn of_abandoned_work(now: f64) -> Self {
        let mut drain = Self::new(1.0, now);
        drain.ages.add(0.0);
        drain
    }

    pub fn began(&self) -> f64 {
        self.began
    }

    pub fn floor(&self) -> f64 {
        self.floor
    }

    pub fn has_room(&self, in_flight: usize) -> bool {
        self.scouts.is_wanted || (in_flight as f64) < self.floor.round()
    }

    pub fn pace(&self, now: f64) -> f64 {
        self.latency.count() / (now - self.began).max(1e-3)
    }

    /// The usual latency of the backlog, once a few have told it.
    pub fn usual(&self) -> Option<f64> {
        (self.usual.count() >= 4.0).then(|| self.usual.get())
    }

    pub fn has_halved(&self) -> bool {
        self.half_time.is_some()
    }

    pub fn started(&mut self, now: f64) {
        let scouts = &mut self.scouts;
        (scouts.is_wanted, scouts.in_flight, scouts.sent_at) = (false, scouts.in_flight + 1, now);
    }

    pub fn scout_ended(&mut self, latency: Option<f64>, now: f64) {
        let scouts = &mut self.scouts;
        scouts.in_flight = scouts.in_flight.saturating_sub(1);
        scouts.has_answer |= latency.is_some();
        scouts.has_quick_answer |= latency.is_some_and(|it| it < (now - self.began) / 2.0);
    }

    /// One of the backlog has ended. `usual` is its route's latency, if it was answered.
    pub fn ended(&mut self, started: f64, usual: Option<f64>, now: f64) {
        self.ages.add((self.began - started).max(0.0));
        if let Some(usual) = usual {
            self.latency.add(now - started);
            self.usual.add(usual);
        }
    }

    pub fn review(&mut self, backlog: Backlog, now: f64) -> Option<Drained> {
        let (left, ended, elapsed) = (backlog.ages.count(), self.ages.count(), now - self.began);
        self.measure_pace(left, now);
        // The last few of a large backlog are no queue any more.
        let rest = (0.5 * self.usual.sum() / elapsed).min((left + ended) / 16.0);
        let is_over = self.has_dried_up(backlog, now) || left <= self.floor.round().max(rest);
        let hides_work = self.latency.count() < ANSWERED * ended;
        let quiet = now - backlog.last_end.max(self.scouts.sent_at);
        self.scouts.is_wanted |= quiet > (STUCK * backlog.latency).max(1.0)
            || (self.scouts.in_flight == 0 && (is_over || self.scouts.has_quick_answer));
        if !is_over || (hides_work && !self.scouts.has_answer) {
            return None;
        }
        let (pace, half_time) = (self.pace(now), self.half_time.unwrap_or(elapsed).max(1e-3));
        let first_half = (self.latency.count() + left) / 2.0 / half_time;
        Some(Drained {
            stragglers: if left > self.floor.round() { left } else { 0.0 },
            pace,
            peak_pace: self.peak_pace.max(pace),
            likely_pace: if hides_work { pace } else { first_half.min(self.peak_pace).max(pace) },
            latency: self.latency.get(),
            usual: self.usual.get(),
            // A queue takes its latency to end, and half of that to halve.
            bias: match hides_work {
                true => f64::INFINITY,
                false => (2.0 * half_time / self.latency.get()).clamp(0.5, 1.0),
            },
        })
    }

    /// Routes can join meanwhile, so half of the backlog may come to be more.
    fn measure_pace(&mut self, left: f64, now: f64) {
        let (ended, answers) = (self.ages.count(), self.latency.count());
        if ended < 0.15 * (left + ended) {
            self.first_ends = Mark { at: now, count: answers };
        }
        if ended < left {
            self.half_time = None;
        } else if self.half_time.is_none() {
            self.half_time = Some(now - self.began);
            self.peak_pace =
                (answers - self.first_ends.count) / (now - self.first_ends.at).max(1e-3);
        }
    }

    /// Whether those that are left are slow by themselves, and not the end of a queue.
    fn has_dried_up(&mut self, backlog: Backlog, now: f64) -> bool {
        let (ended, elapsed, span) = (self.ages.count(), now - self.began, now - self.last_look.at);
        let expected = span * ended / elapsed;
        let is_telling = ended == 0.0 || expected >= LEAST_ENDS || span > elapsed / 2.0;
        if span < 0.3 * elapsed + 0.01 || !is_telling {
            return false;
        }
        let lately =
            ended - std::mem::replace(&mut self.last_look, Mark { at: now, count: ended }).count;
        // The end of a queue is its newest requests, and comes in waves with short gaps.
        let are_old = backlog.ages.get() - elapsed >= self.ages.get() / 2.0;
        let are_stragglers =
            self.has_halved() && (are_old || now - backlog.last_end > elapsed / 2.0);
        lately <= DRIED_UP * expected && (are_stragglers || self.scouts.has_quick_answer)
    }
}
