//! What is likely of a bottleneck, given the latencies that have been seen at each concurrency.
//!
//! The model has two unknowns. The *size* is how many requests the bottleneck works on at once. The
//! *slowdown* is how many times their usual latency they take when they meet no queue. With `n` in flight,
//! they take `slowdown × max(1, n / size)` times their usual latency. That factor is their *stretch*.
//!
//! Bayes' rule is applied to a grid of both, in logs. Either may change at any time.

/// Neighbours on the grid differ by a fifth, which is less than a round of requests can tell.
const STEP: f64 = 0.2;
/// Sizes go from 1 to over 100,000, which stands for no bottleneck.
const SIZES: usize = 60;
/// Slowdowns go from 1/150 to 2,000. `USUAL` is the place of 1.
const SLOWDOWNS: usize = 64;
const USUAL: usize = 25;
/// The chance that an observation is an outlier. So no single one settles the matter.
const OUTLIER: f64 = 0.001;
/// The chances in one round that an unknown moves to a neighbour, and that it becomes anything else.
/// More would call for frequent dips, and less would follow a backend that slows too late.
const DRIFT: f64 = 0.01;
const JUMP: f64 = 0.003;
/// That both become anything else is this many times as likely as that one does.
const BOTH_JUMP: f32 = 0.3;
/// What was seen still holds while this part of the work is left under the limit.
const ENOUGH_LEFT: f64 = 0.5;
/// Keeps the weights away from subnormal numbers, which are slow.
const LEAST_WEIGHT: f32 = 1e-20;

type Row = [f32; SLOWDOWNS];

/// What some requests have shown.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub concurrency: f64,
    /// The two differ while some have not been answered.
    pub least_stretch: f64,
    pub most_stretch: f64,
    /// Of the log of the stretch.
    pub variance: f64,
}

/// What is known of the usual latencies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Prior {
    /// They were measured without a queue, and more requests arrive than then. They probably still hold.
    Likely,
    /// They were measured, but no more arrive than then. So something has probably got slower.
    Doubtful,
    /// They may have met a queue, as in a flood from start-up.
    Guessed,
}

#[derive(Clone, Debug)]
pub(super) struct Posterior {
    rows: Box<[Row; SIZES]>,
    prior: Row,
}

/// How likely each value of one unknown is.
#[derive(Clone, Debug)]
pub(super) struct Marginal<const COUNT: usize> {
    weights: [f32; COUNT],
    /// The place of 1.
    one: usize,
}

pub(super) type Sizes = Marginal<SIZES>;
pub(super) type Slowdowns = Marginal<SLOWDOWNS>;

impl<const COUNT: usize> Marginal<COUNT> {
    pub fn quantile(&self, part: f64) -> f64 {
        let (mut left, mut place) = (part as f32, COUNT as f32);
        for (at, weight) in self.weights.iter().enumerate() {
            if left < *weight {
                place = at as f32 + left / weight;
                break;
            }
            left -= weight;
        }
        ((f64::from(place) - 0.5 - self.one as f64) * STEP).exp()
    }

    pub fn chance_above(&self, value: f64) -> f64 {
        let place = (value.ln() / STEP + self.one as f64).ceil().clamp(0.0, COUNT as f64 - 1.0);
        self.weights[place as usize..].iter().sum::<f32>().into()
    }
}

/// A normal distribution of the log of the slowdown.
fn bell(middle: f64, width: f64) -> Row {
    let distance = |place| ((place as f64 - USUAL as f64) * STEP - middle) / width;
    let row: Row = std::array::from_fn(|at| (-distance(at).powi(2) / 2.0).exp() as f32 + 1e-9);
    let sum: f32 = row.iter().sum();
    row.map(|it| it / sum)
}

impl Prior {
    /// A narrow bell for latencies that are about right, and a wide one for those that are not.
    fn slowdowns(self) -> Row {
        let (part, narrow, wide) = match self {
            Self::Likely => (0.9, bell(-0.05, 0.2), bell(1.5, 1.7)),
            Self::Doubtful => (0.4, bell(-0.05, 0.2), bell(1.5, 1.7)),
            Self::Guessed => (0.6, bell(-0.3, 0.9), bell(0.0, 2.5)),
        };
        std::array::from_fn(|at| part * narrow[at] + (1.0 - part) * wide[at])
    }
}

impl Posterior {
    /// Every size is as likely as any other.
    pub fn new(prior: Prior) -> Self {
        let prior = prior.slowdowns();
        Self { rows: Box::new([prior.map(|it| it / SIZES as f32); SIZES]), prior }
    }

    pub fn sizes(&self) -> Sizes {
        Marginal { weights: std::array::from_fn(|size| self.rows[size].iter().sum()), one: 0 }
    }

    pub fn slowdowns(&self) -> Slowdowns {
        let mut weights = [0.0; SLOWDOWNS];
        for row in self.rows.iter() {
            weights.iter_mut().zip(row).for_each(|(sum, it)| *sum += it);
        }
        Marginal { weights, one: USUAL }
    }

    pub fn observe(&mut self, seen: &Observation) {
        // A mean of latencies has about a gamma distribution.
        let likelihood = |place: f64| {
            let expected = ((place - USUAL as f64) * STEP).exp();
            let ratio = expected.max(seen.least_stretch).min(seen.most_stretch) / expected;
            (((1.0 + ratio.ln() - ratio) / seen.variance).exp() + OUTLIER) as f32
        };
        // The expected stretch depends only on the slowdown, and on how far the size is exceeded.
        let place = (seen.concurrency.ln() / STEP).clamp(0.0, SIZES as f64 - 2.0);
        let unqueued: Row = std::array::from_fn(|at| likelihood(at as f64));
        let places = (0..SLOWDOWNS + place as usize).map(|at| at as f64 + place.fract());
        let queued = Vec::from_iter(places.map(likelihood));
        for (size, row) in self.rows.iter_mut().enumerate() {
            let excess = (place as usize).checked_sub(size);
            let factors = excess.map_or(&unqueued[..], |by| &queued[by..]);
            row.iter_mut().zip(factors).for_each(|(it, factor)| *it *= factor);
        }
        self.normalise();
    }

    /// Allows for what may change in so many rounds. More than twenty would make weights negative.
    pub fn let_rounds_pass(&mut self, rounds: f64) {
        let (drift, jump) = ((DRIFT * rounds) as f32, (JUMP * rounds) as f32);
        let (sizes, slowdowns) = (self.sizes().weights, self.slowdowns().weights);
        let old = self.rows.clone();
        for (size, row) in self.rows.iter_mut().enumerate() {
            let (smaller, larger) = (&old[size.saturating_sub(1)], &old[(size + 1).min(SIZES - 1)]);
            for (at, it) in row.iter_mut().enumerate() {
                let (own, prior) = (*it, self.prior[at]);
                let quicker = old[size][at.saturating_sub(1)];
                let slower = old[size][(at + 1).min(SLOWDOWNS - 1)];
                *it += drift * (quicker + slower + smaller[at] + larger[at] - 4.0 * own)
                    + jump * (sizes[size] * prior - own)
                    + jump * (slowdowns[at] / SIZES as f32 - own)
                    + jump * BOTH_JUMP * (prior / SIZES as f32 - own);
            }
        }
    }

    /// Only this part of the bottleneck's work is left under the limit. What was seen of the rest says
    /// less of it, the less is left.
    pub fn keep_part(&mut self, part: f64) {
        let by = -part.clamp(1e-3, 1.0).ln() / STEP;
        let (old, kept) = (self.rows.clone(), (part / ENOUGH_LEFT).min(1.0) as f32);
        for (size, row) in self.rows.iter_mut().enumerate() {
            let from = |size: usize| &old[(size + by as usize).min(SIZES - 1)];
            // Sizes under 1 gather at the first, and the last is open at the top.
            let below = &old[..if size == 0 { by as usize } else { 0 }];
            for (at, it) in row.iter_mut().enumerate() {
                let (lower, upper) = (from(size)[at], from(size + 1)[at]);
                let moved = lower + by.fract() as f32 * (upper - lower);
                let gathered = moved + below.iter().map(|row| row[at]).sum::<f32>();
                *it = kept * gathered + (1.0 - kept) * self.prior[at] / SIZES as f32;
            }
        }
        self.normalise();
    }

    fn normalise(&mut self) {
        let scale = 1.0 / self.slowdowns().weights.iter().sum::<f32>();
        self.rows.as_flattened_mut().iter_mut().for_each(|it| *it = *it * scale + LEAST_WEIGHT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of rounds at these concurrencies, with these stretches.
    fn after(prior: Prior, rounds: &[(f64, f64)]) -> Posterior {
        let mut posterior = Posterior::new(prior);
        for &(concurrency, stretch) in rounds {
            let (least_stretch, most_stretch) = (stretch, stretch);
            posterior.observe(&Observation {
                concurrency,
                least_stretch,
                most_stretch,
                variance: 0.03,
            });
            posterior.let_rounds_pass(1.0);
        }
        posterior
    }

    #[test]
    fn a_dip_tells_a_queue_from_a_slowdown() {
        let vague = after(Prior::Guessed, &[(100.0, 5.0)]).slowdowns();
        assert!(vague.quantile(0.8) > 3.0 * vague.quantile(0.2));

        let queue = after(Prior::Guessed, &[(100.0, 5.0), (8.0, 1.0), (8.0, 1.0)]);
        assert!((16.0..25.0).contains(&queue.sizes().quantile(0.5)));
        let slowdown = after(Prior::Guessed, &[(100.0, 5.0), (8.0, 5.0), (8.0, 5.0)]);
        assert!(slowdown.sizes().chance_above(100.0) > 0.9);
        assert!((4.0..6.0).contains(&slowdown.slowdowns().quantile(0.5)));
    }

    #[test]
    fn it_follows_a_size_that_changes() {
        let rounds =
            [[(20.0, 2.0); 50].as_slice(), &[(20.0, 1.0), (40.0, 1.0), (80.0, 2.0), (80.0, 2.0)]];
        let size = after(Prior::Likely, &rounds.concat()).sizes().quantile(0.5);
        assert!((30.0..50.0).contains(&size), "{size}");
    }

    #[test]
    fn routes_that_leave_take_their_part_of_a_size_and_make_no_bottleneck() {
        let mut known = after(Prior::Likely, &[(8.0, 1.0), (80.0, 2.0), (80.0, 2.0)]);
        known.keep_part(0.5);
        assert!((16.0..25.0).contains(&known.sizes().quantile(0.5)));

        let mut none = after(Prior::Likely, &[(100.0, 1.0)]);
        none.keep_part(0.001);
        assert!(none.sizes().chance_above(1000.0) > 0.3);
    }
}
