//! Sums up a stretch of samples.

use crate::control::elastic::Sample;
use crate::judgement::Outcome;

/// The weight at which a window's cost can be compared with another's.
pub(super) const FULL_WEIGHT: f64 = 48.0;

/// A success that takes less than this part of the typical latency is instant, as a cache hit is.
const INSTANT: f64 = 0.1;

/// Sums over a stretch of time. Times are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Window {
    instant_below: f64,
    length: f64,
    /// The work in flight, integrated over time.
    slot_time: f64,
    saturated_time: f64,
    most_in_flight: f64,
    successes: f64,
    instants: f64,
    /// Of the successes: the sums of their latencies' square roots, latencies and squares.
    powers: [f64; 3],
}

impl Window {
    /// An empty window, for calls that may take as little as `part` of the time of this one's.
    pub fn next(&self, part: f64) -> Self {
        Self { instant_below: INSTANT * part * self.typical_latency(), ..Self::default() }
    }

    /// Forgets its samples.
    pub fn clear(&mut self) {
        *self = Self { instant_below: self.instant_below, ..Self::default() };
    }

    /// `previous` is the sample before this one.
    #[inline]
    pub fn add(&mut self, sample: &Sample, previous: &Sample) {
        let gap = sample.now.saturating_sub(previous.now).as_secs_f64();
        let latency = sample.latency.as_secs_f64().max(TINY);
        // Nothing ended in the gap, so what was left running ran through all of it.
        let stayed = previous.in_flight.saturating_sub(1).min(sample.in_flight);
        let started = sample.in_flight - stayed;
        self.length += gap;
        self.slot_time += stayed as f64 * gap + started as f64 * gap.min(latency);
        self.saturated_time += if sample.saturated { gap } else { 0.0 };
        self.most_in_flight = self.most_in_flight.max(sample.in_flight as f64);
        if sample.outcome == Outcome::Success {
            let [roots, sum, squares] = self.powers;
            self.powers = [roots + latency.sqrt(), sum + latency, squares + latency * latency];
            self.successes += 1.0;
            self.instants += f64::from(latency < self.instant_below);
        }
    }

    /// Adds a later window, and keeps only the part `kept` of this one.
    pub fn merge(&mut self, later: &Self, kept: f64) {
        *self = Self {
            instant_below: later.instant_below,
            length: kept * self.length + later.length,
            slot_time: kept * self.slot_time + later.slot_time,
            saturated_time: kept * self.saturated_time + later.saturated_time,
            most_in_flight: later.most_in_flight,
            successes: kept * self.successes + later.successes,
            instants: kept * self.instants + later.instants,
            powers: [0, 1, 2].map(|index| kept * self.powers[index] + later.powers[index]),
        };
    }

    /// As if every call had taken `by` times as long, at the same throughput.
    pub fn stretch(&mut self, by: f64) {
        let [roots, sum, squares] = self.powers;
        self.powers = [roots * by.sqrt(), sum * by, squares * by * by];
        self.slot_time *= by;
    }

    pub fn length(&self) -> f64 {
        self.length
    }

    pub fn successes(&self) -> f64 {
        self.successes
    }

    pub fn throughput(&self) -> f64 {
        ratio(self.successes, self.length)
    }

    pub fn in_flight(&self) -> f64 {
        ratio(self.slot_time, self.length)
    }

    pub fn most_in_flight(&self) -> f64 {
        self.most_in_flight
    }

    /// The part of the time in which the limit held work back.
    pub fn saturation(&self) -> f64 {
        self.saturated_time / self.length.max(TINY)
    }

    /// Slot time for each success. By Little's law it is the mean latency, but it does not wait for
    /// slow calls to end, and it counts the time that failed calls have wasted.
    pub fn cost(&self) -> f64 {
        ratio(self.slot_time, self.successes)
    }

    /// The cost, had no greater part of its successes been instant than of `other`'s. A lower limit
    /// can favour instant calls, such as preflights, and that is no relief.
    pub fn cost_with_mix_of(&self, other: &Self) -> f64 {
        let real_part = |it: &Self| (it.successes - it.instants + 1.0) / (it.successes + 1.0);
        self.cost() * (real_part(other) / real_part(self)).max(1.0)
    }

    pub fn mean_latency(&self) -> f64 {
        ratio(self.powers[1], self.successes)
    }

    /// The latency of the calls that fill the slots. It overlooks instant calls, such as cache
    /// hits, and one very slow call hardly moves it, so replicas agree on it.
    pub fn typical_latency(&self) -> f64 {
        ratio(self.powers[1], self.powers[0]).powi(2)
    }

    /// The successes, discounted for their spread. The noise of `cost` is about 1/√weight.
    pub fn weight(&self) -> f64 {
        ratio(self.powers[1] * self.powers[1], self.powers[2]).min(self.successes)
    }

    /// Whether it has that weight, and has lasted that many latencies.
    #[inline]
    pub fn covers(&self, weight: f64, latencies: f64) -> bool {
        self.successes >= weight
            && self.length >= latencies * self.cost()
            && self.length >= latencies * self.typical_latency()
            && self.weight() >= weight
    }
}

const TINY: f64 = 1e-12;

/// Positive and finite, even on a manual clock that has not moved.
#[inline]
fn ratio(numerator: f64, denominator: f64) -> f64 {
    numerator.max(f64::MIN_POSITIVE.sqrt()) / denominator.max(TINY * TINY)
}
