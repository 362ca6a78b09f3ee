//! How fast a route's requests arrive. Times are in seconds.

/// A period is at least this long, and has at least this many arrivals unless it is far longer.
const PERIOD: f64 = 0.25;
const ARRIVALS: f64 = 16.0;

#[derive(Debug, Default)]
pub(super) struct Demand {
    began: f64,
    arrivals: f64,
    /// Of the last periods, newest first. A burst, or the backlog of a stall, does not fill them all.
    rates: [f64; 3],
}

impl Demand {
    #[inline]
    pub fn add(&mut self, now: f64) {
        let length = now - self.began;
        if length >= PERIOD && (self.arrivals >= ARRIVALS || length >= 8.0 * PERIOD) {
            self.rates = [self.arrivals / length, self.rates[0], self.rates[1]];
            (self.began, self.arrivals) = (now, 0.0);
        }
        self.arrivals += 1.0;
    }

    pub fn latest(&self) -> f64 {
        self.rates[0]
    }

    /// The rate that it has kept up.
    pub fn lasting(&self) -> f64 {
        self.rates.into_iter().fold(f64::INFINITY, f64::min)
    }

    /// The rate that it has lately stayed under.
    pub fn at_most(&self) -> f64 {
        self.rates[0].max(self.rates[1])
    }
}
