//! The ways in which a backend or its traffic changes, with load not the cause.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::scenario::{Conditions, Health};
use crate::random::{log_uniform, normal, uniform};

/// One ingredient of a random scenario. Times are in service times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drift {
    /// Every 200 to 1,000, the service time jumps to anything up to five times the first.
    Steps,
    /// The service time wanders by 10 to 30%, with a memory of 20 to 500.
    Wander,
    /// The service time rises up to fivefold, over 100 to 1,500.
    Ramp,
    /// Every 200 to 1,000, the backend stops for 2 to 20.
    Stalls,
    /// A cache's hit rate swings by up to 20 points, within 40 to 90%, every 50 to 1,000.
    Mix,
    /// Up to 30% of the callers leave early.
    Leavers,
    /// Every 100 to 500, traffic is up to five times as heavy for 2 to 30.
    Bursts,
    /// Traffic grows tenfold, over 1 to 1,000.
    Growth,
}

impl Drift {
    /// Every drift.
    pub const ALL: [Self; 8] = [
        Self::Steps,
        Self::Wander,
        Self::Ramp,
        Self::Stalls,
        Self::Mix,
        Self::Leavers,
        Self::Bursts,
        Self::Growth,
    ];

    /// Draws its figures, and changes the timeline by them.
    pub fn apply(self, timeline: &mut [Conditions], random: &mut Rng) {
        match self {
            Self::Steps => spells(timeline, random, 200..1000, |spell, random| {
                let factor = uniform(random, 1.0..5.0);
                spell.iter_mut().for_each(|it| it.slowness *= factor);
            }),
            Self::Wander => {
                let (size, memory) = (uniform(random, 0.1..0.3), log_uniform(random, 20.0..500.0));
                wander(timeline, random, size, memory);
            }
            Self::Ramp => {
                let (factor, length) = (uniform(random, 1.5..5.0), uniform(random, 100.0..1500.0));
                rise(timeline, random, factor, length, |it| &mut it.slowness);
            }
            Self::Stalls => spells(timeline, random, 200..1000, |spell, random| {
                let stall = spell.iter_mut().take(random.usize(2..=20));
                stall.for_each(|it| it.health = Health::Stalled);
            }),
            Self::Mix => {
                let (mean, swing) = (uniform(random, 0.5..0.8), uniform(random, 0.03..0.1));
                let period = log_uniform(random, 50.0..1000.0);
                for (time, it) in timeline.iter_mut().enumerate() {
                    it.hit_rate = mean + swing * (TAU * time as f64 / period).sin();
                    it.rate /= 1.0 - mean;
                }
            }
            Self::Leavers => {
                let leavers = uniform(random, 0.05..0.3);
                timeline.iter_mut().for_each(|it| it.leavers = leavers);
            }
            Self::Bursts => spells(timeline, random, 100..500, |spell, random| {
                let factor = uniform(random, 2.0..5.0);
                spell.iter_mut().take(random.usize(2..=30)).for_each(|it| it.rate *= factor);
            }),
            Self::Growth => {
                let length = log_uniform(random, 1.0..1000.0);
                rise(timeline, random, 10.0, length, |it| &mut it.rate);
            }
        }
    }
}

/// Multiplies the service time by a random walk that keeps returning to 1.
pub(super) fn wander(timeline: &mut [Conditions], random: &mut Rng, size: f64, memory: f64) {
    let (kept, mut position) = ((-1.0 / memory).exp(), 0.0);
    for it in timeline {
        position = kept * position + size * (1.0 - kept * kept).sqrt() * normal(random);
        it.slowness *= position.exp();
    }
}

/// Cuts the timeline into spells of random lengths, and changes each but the first.
fn spells(
    timeline: &mut [Conditions],
    random: &mut Rng,
    lengths: std::ops::Range<usize>,
    change: impl Fn(&mut [Conditions], &mut Rng),
) {
    let mut start = random.usize(lengths.clone());
    while start < timeline.len() {
        let end = (start + random.usize(lengths.clone())).min(timeline.len());
        change(&mut timeline[start..end], random);
        start = end;
    }
}

/// From some time in the first half, a value grows by `factor` over `length`.
fn rise(
    timeline: &mut [Conditions],
    random: &mut Rng,
    factor: f64,
    length: f64,
    value: fn(&mut Conditions) -> &mut f64,
) {
    let start = random.usize(..timeline.len() / 2);
    for (time, it) in timeline[start..].iter_mut().enumerate() {
        *value(it) *= factor.powf((time as f64 / length).min(1.0));
    }
}
