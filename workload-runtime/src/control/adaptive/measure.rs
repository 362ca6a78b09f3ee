//! Sums from which the controller works out rates and latencies. Times are in seconds.

/// Requests that have started. Those still in flight count with their age, so slow ones show at once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Batch {
    in_flight: InFlight,
    latencies: Mean,
}

impl Batch {
    pub fn start(&mut self, now: f64) {
        self.in_flight.add(now);
    }

    pub fn end(&mut self, started: f64, now: f64) {
        self.in_flight.remove(started);
        self.latencies.add(now - started);
    }

    pub fn started(&self) -> f64 {
        self.latencies.count() + self.in_flight()
    }

    pub fn in_flight(&self) -> f64 {
        self.in_flight.count() as f64
    }

    /// Their mean latency is at least this.
    pub fn least_latency(&self, now: f64) -> f64 {
        let time = self.latencies.sum() + self.in_flight() * self.in_flight.mean_age(now);
        time / self.started().max(1.0)
    }
}

/// The requests in flight, or some of them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InFlight {
    count: usize,
    starts: f64,
}

impl InFlight {
    #[inline]
    pub fn add(&mut self, started: f64) {
        self.add_all(Self { count: 1, starts: started });
    }

    #[inline]
    pub fn add_all(&mut self, others: Self) {
        (self.count, self.starts) = (self.count + others.count, self.starts + others.starts);
    }

    pub fn remove(&mut self, started: f64) {
        self.remove_all(Self { count: 1, starts: started });
    }

    pub fn remove_all(&mut self, some: Self) {
        self.count -= some.count;
        // Rounding errors go whenever they can.
        self.starts = if self.count == 0 { 0.0 } else { self.starts - some.starts };
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn mean_age(&self, now: f64) -> f64 {
        if self.count == 0 { 0.0 } else { (now - self.starts / self.count as f64).max(0.0) }
    }
}

/// A sum whose parts fade, by a factor of e in each `memory`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fading {
    sum: f64,
    at: f64,
}

impl Fading {
    pub fn add(&mut self, part: f64, now: f64, memory: f64) {
        *self = Self { sum: self.get(now, memory) + part, at: now };
    }

    pub fn get(&self, now: f64, memory: f64) -> f64 {
        self.sum * ((self.at - now) / memory).exp()
    }
}

/// Moves an average towards a sample, by this part of the way.
pub(super) fn blend(average: &mut f64, sample: f64, weight: f64) {
    *average += weight * (sample - *average);
}

/// Whether two positive numbers differ by less than this factor.
pub(super) fn is_within(factor: f64, a: f64, b: f64) -> bool {
    a < factor * b && b < factor * a
}

/// A count, and the sum of what was counted.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mean {
    count: f64,
    sum: f64,
}

impl Mean {
    pub fn add(&mut self, sample: f64) {
        self.add_weighted(sample, 1.0);
    }

    pub fn add_weighted(&mut self, sample: f64, weight: f64) {
        (self.count, self.sum) = (self.count + weight, self.sum + weight * sample);
    }

    pub fn count(&self) -> f64 {
        self.count
    }

    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// Zero if nothing was counted.
    pub fn get(&self) -> f64 {
        if self.count > 0.0 { self.sum / self.count } else { 0.0 }
    }
}

/// The evidence that a Poisson count is above its expected value, as the log of a likelihood ratio.
/// Chance gives more than `x` about once in `e^x` times.
pub(super) fn surprise(count: f64, expected: f64) -> f64 {
    if count <= expected {
        0.0
    } else {
        count * (count / expected.max(1e-9)).ln() - (count - expected)
    }
}
