//! The distributions that the simulation draws from.

use std::ops::Range;

use fastrand::Rng;

/// How service times are distributed. Each has a mean of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Always the same.
    Constant,
    /// Without memory: a call that has run long is as near its end as a new one.
    Exponential,
    /// Log-normal with σ = 1: one call in a hundred takes ten times the median.
    LogNormal,
    /// Nine calls in ten are quick, and the tenth takes eleven times as long.
    TwoHumped,
}

impl Shape {
    /// Every shape.
    pub const ALL: [Self; 4] =
        [Self::Constant, Self::Exponential, Self::LogNormal, Self::TwoHumped];

    pub(crate) fn draw(self, random: &mut Rng) -> f64 {
        match self {
            Self::Constant => 1.0,
            Self::Exponential => exponential(random),
            Self::LogNormal => (normal(random) - 0.5).exp(),
            Self::TwoHumped => {
                let hump = if random.u8(..10) == 0 { 5.5 } else { 0.5 };
                hump * uniform(random, 0.8..1.2)
            }
        }
    }
}

pub(crate) fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

pub(crate) fn normal(random: &mut Rng) -> f64 {
    (2.0 * exponential(random)).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

pub(crate) fn uniform(random: &mut Rng, range: Range<f64>) -> f64 {
    range.start + (range.end - range.start) * random.f64()
}

/// Each order of magnitude is as likely as any other.
pub(crate) fn log_uniform(random: &mut Rng, range: Range<f64>) -> f64 {
    uniform(random, range.start.ln()..range.end.ln()).exp()
}

pub(crate) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Uniform within a quarter of the mean.
pub(crate) fn about(random: &mut Rng, mean: f64) -> f64 {
    mean * uniform(random, 0.75..1.25)
}

pub(crate) fn log_normal(random: &mut Rng, median: f64, sigma: f64) -> f64 {
    median * (sigma * normal(random)).exp()
}
