//! Mean latencies, and how far each can be trusted.

/// Sums over a set of latencies, in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub count: f64,
    sum: f64,
    sum_of_squares: f64,
}

impl Tally {
    pub fn add(&mut self, latency: f64) {
        self.count += 1.0;
        self.sum += latency;
        self.sum_of_squares += latency * latency;
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count.max(1.0)
    }

    /// The variance over the squared mean: 0 for constant latencies, 1 for exponential ones.
    pub fn spread(&self) -> f64 {
        (self.sum_of_squares * self.count / (self.sum * self.sum) - 1.0).max(0.0)
    }
}

/// A mean latency with its uncertainty.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub mean: f64,
    /// The standard error, as a fraction of the mean.
    pub error: f64,
}

impl Estimate {
    /// Latencies are never quite independent, so no number of them gives certainty.
    const LEAST_ERROR: f64 = 0.02;
    /// How far a backend may drift between two measurements.
    const DRIFT: f64 = 0.012;

    pub fn new(mean: f64, error: f64) -> Self {
        Self { mean, error: error.max(Self::LEAST_ERROR) }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { mean: self.mean * factor, ..self }
    }

    /// By how many standard errors this is above `other`. Negative if it is below.
    pub fn errors_above(self, other: Self) -> f64 {
        self.excess_over(other) / self.error.hypot(other.error)
    }

    /// Weighs in a newer measurement, by its precision. The more that it differs beyond chance,
    /// the likelier the backend has changed, and the less the old one counts.
    pub fn updated_by(self, newer: Self) -> Self {
        let chance = 2.5 * self.error.hypot(newer.error);
        let change = (newer.excess_over(self).abs() - chance).max(0.0);
        let own = (self.error.powi(2) + Self::DRIFT.powi(2) + (2.0 * change).powi(2)).recip();
        let newers = newer.error.powi(-2);
        let mean = (self.mean * own + newer.mean * newers) / (own + newers);
        Self::new(mean, (own + newers).sqrt().recip())
    }

    /// A relative difference, taken the cautious way in each direction.
    fn excess_over(self, other: Self) -> f64 {
        let ratio = self.mean / other.mean;
        if ratio > 1.0 { ratio.ln() } else { ratio - 1.0 }
    }
}

/// How much latencies vary, remembered across windows: a short one may hold none of the rare slow
/// calls, and so look more certain than it is.
#[derive(Debug)]
pub(super) struct Spread {
    pub value: f64,
    weight: f64,
}

impl Default for Spread {
    fn default() -> Self {
        Self { value: 1.0, weight: 16.0 }
    }
}

impl Spread {
    /// In samples.
    const MEMORY: f64 = 2000.0;

    pub fn learn(&mut self, tally: &Tally) {
        let total = self.weight + tally.count;
        self.value += (tally.spread() - self.value) * tally.count / total;
        self.weight = total.min(Self::MEMORY);
    }

    /// The tally's own spread counts only when it is far greater. Otherwise windows that happen to
    /// lack slow calls would weigh more, and bias every mean downwards.
    pub fn estimate(&self, tally: &Tally) -> Estimate {
        Estimate::new(tally.mean(), (self.value.max(tally.spread() / 2.0) / tally.count).sqrt())
    }

    /// The length, in mean latencies, of the call that holds a slot at a random instant. It is how
    /// long a change of limit takes to show.
    pub fn turnover(&self) -> f64 {
        1.0 + self.value
    }
}
