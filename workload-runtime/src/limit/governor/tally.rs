//! Typical latencies, and how far each can be trusted.
//!
//! The *typical* latency is the square of the mean of the square roots. Rare slow calls sway it far
//! less than they sway the mean, and a queue, which adds the same wait to quick calls as to slow
//! ones, sways it more. Unlike a minimum or a geometric mean, no single fast call can move it.

#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    sum: f64,
    sum_of_squares: f64,
}

impl Moments {
    fn add(&mut self, value: f64) {
        self.sum += value;
        self.sum_of_squares += value * value;
    }

    /// The variance over the squared mean: 0 for constant values, 1 for exponential ones.
    fn spread(&self, count: f64) -> f64 {
        (self.sum_of_squares * count / (self.sum * self.sum) - 1.0).max(0.0)
    }
}

/// Sums over a set of latencies, in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub count: f64,
    latencies: Moments,
    roots: Moments,
}

impl Tally {
    pub fn add(&mut self, latency: f64) {
        self.count += 1.0;
        self.latencies.add(latency);
        self.roots.add(latency.sqrt());
    }

    pub fn mean(&self) -> f64 {
        self.latencies.sum / self.count.max(1.0)
    }

    fn typical(&self) -> f64 {
        (self.roots.sum / self.count.max(1.0)).powi(2)
    }

    /// The squared relative error of a typical latency that rests on one sample.
    fn noise(&self) -> f64 {
        4.0 * self.roots.spread(self.count)
    }
}

/// A typical latency with its uncertainty.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub value: f64,
    /// The standard error, as a fraction of the value.
    pub error: f64,
}

impl Estimate {
    /// Latencies are never quite independent, so no number of them gives certainty.
    const LEAST_ERROR: f64 = 0.02;
    /// How far a backend may drift between two measurements.
    const DRIFT: f64 = 0.012;

    pub fn new(value: f64, error: f64) -> Self {
        Self { value, error: error.max(Self::LEAST_ERROR) }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, ..self }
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
        let value = (self.value * own + newer.value * newers) / (own + newers);
        Self::new(value, (own + newers).sqrt().recip())
    }

    /// A relative difference, taken the cautious way in each direction.
    fn excess_over(self, other: Self) -> f64 {
        let ratio = self.value / other.value;
        if ratio > 1.0 { ratio.ln() } else { ratio - 1.0 }
    }
}

/// How much latencies vary, remembered across windows: a short one may hold none of the rare slow
/// calls, and so look more certain than it is.
#[derive(Debug)]
pub(super) struct Spread {
    /// The variance over the squared mean.
    pub value: f64,
    noise: f64,
    weight: f64,
}

impl Default for Spread {
    fn default() -> Self {
        Self { value: 1.0, noise: 1.0, weight: 16.0 }
    }
}

impl Spread {
    /// In samples.
    const MEMORY: f64 = 2000.0;

    pub fn is_under(&self, tally: &Tally) -> bool {
        self.noise < tally.noise()
    }

    pub fn learn(&mut self, tally: &Tally) {
        let total = self.weight + tally.count;
        let blend = |old: &mut f64, new: f64| *old += (new - *old) * tally.count / total;
        blend(&mut self.value, tally.latencies.spread(tally.count));
        blend(&mut self.noise, tally.noise());
        self.weight = total.min(Self::MEMORY);
    }

    /// The tally's own noise counts only when it is far greater. Otherwise windows that happen to
    /// lack slow calls would weigh more, and bias every estimate downwards.
    pub fn estimate(&self, tally: &Tally) -> Estimate {
        Estimate::new(tally.typical(), (self.noise.max(tally.noise() / 2.0) / tally.count).sqrt())
    }

    /// The length, in mean latencies, of the call that holds a slot at a random instant. It is how
    /// long a change of limit takes to show.
    pub fn turnover(&self) -> f64 {
        1.0 + self.value
    }
}
