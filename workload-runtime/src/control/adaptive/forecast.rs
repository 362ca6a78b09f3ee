//! `observe`: which requests a limit would have refused. Times are in seconds.
//!
//! No experiment can be made. So the best throughput since the backlog began stands for the capacity,
//! and arrivals that keep outrunning it stand for the proof.

/// A period lasts this many seconds and has this many arrivals, unless it is far longer.
const PERIOD: f64 = 0.125;
const ARRIVALS: f64 = 32.0;
/// Arrivals must outrun the capacity by this factor, in this many periods in a row.
const OVERLOAD: f64 = 1.1;
const PERIODS: u32 = 6;
/// A limit would let requests wait for about this many seconds.
const QUEUE: f64 = 0.05;

#[derive(Debug)]
pub(super) struct Forecast {
    capacity: f64,
    began: f64,
    arrivals: f64,
    answers: f64,
    /// Periods in a row in which arrivals have outrun the capacity, and in which they have not.
    outrun: u32,
    calm: u32,
    /// When the capacity has room for another request.
    room_at: f64,
}

impl Forecast {
    /// The capacity is at least `usual_rate`.
    pub fn new(usual_rate: f64, now: f64) -> Self {
        let capacity = usual_rate.max(1e-3);
        Self { capacity, began: now, arrivals: 0.0, answers: 0.0, outrun: 0, calm: 0, room_at: now }
    }

    pub fn capacity(&self) -> f64 {
        self.capacity
    }

    pub fn would_refuse(&self, now: f64) -> bool {
        self.outrun >= PERIODS && self.room_at > now + QUEUE.max(2.0 / self.capacity)
    }

    pub fn started(&mut self, now: f64) {
        self.arrivals += 1.0;
        if self.outrun >= PERIODS && !self.would_refuse(now) {
            self.room_at = self.room_at.max(now) + 1.0 / self.capacity;
        }
    }

    pub fn answered(&mut self) {
        self.answers += 1.0;
    }

    /// Whether the overload is over, or never was one. `base` is the usual latency.
    pub fn is_over(&mut self, base: f64, now: f64) -> bool {
        let (length, least) = (now - self.began, PERIOD.max(base));
        if length >= least && (self.arrivals >= ARRIVALS || length >= 16.0 * least) {
            self.capacity = self.capacity.max(self.answers / length);
            (self.outrun, self.calm) = match self.arrivals / length > OVERLOAD * self.capacity {
                true => (self.outrun.saturating_add(1), 0),
                false => (0, self.calm + 1),
            };
            (self.began, self.arrivals, self.answers) = (now, 0.0, 0.0);
        }
        self.calm >= PERIODS
    }
}
