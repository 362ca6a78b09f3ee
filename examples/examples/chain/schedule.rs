//! What the three tiers go through. Times are in seconds.

use std::ops::Range;

/// The last tier has so many workers, and a call takes about so long.
pub const WORKERS: usize = 12;
pub const CALL_TIME: f64 = 0.024;
/// A page makes so many calls to it.
pub const CALLS: f64 = 4.0;
/// Pages a second.
pub const CAPACITY: f64 = WORKERS as f64 / CALL_TIME / CALLS;
/// How long a user waits.
pub const PATIENCE: f64 = 2.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Stock {
    Healthy,
    /// This part of its calls fail.
    Failing(f64),
    /// Its calls take so many times longer.
    Slow(f64),
}

/// Loads are multiples of the healthy capacity.
pub struct Phase {
    pub name: &'static str,
    pub length: f64,
    /// So much of its start is left out of the table.
    pub settling: f64,
    pub pages: f64,
    /// Calls to the last tier from a program that sends no context.
    pub other_caller: f64,
    pub stock: Stock,
    /// Whether users try three more times.
    pub users_retry: bool,
}

const ORDINARY: Phase = Phase {
    name: "",
    length: 5.0,
    settling: 0.0,
    pages: 0.7,
    other_caller: 0.0,
    stock: Stock::Healthy,
    users_retry: false,
};
const TROUBLE: Phase = Phase { length: 15.0, settling: 5.0, ..ORDINARY };

/// Those with no name are pauses.
pub const PHASES: [Phase; 10] = [
    Phase { name: "healthy", length: 10.0, ..ORDINARY },
    Phase { name: "3% fail", stock: Stock::Failing(0.03), ..ORDINARY },
    Phase { name: "flood, 3x", pages: 3.0, ..TROUBLE },
    ORDINARY,
    Phase { name: "another caller, 2x", other_caller: 1.3, ..TROUBLE },
    Phase { pages: 0.85, ..ORDINARY },
    Phase {
        name: "5x slower",
        length: 10.0,
        pages: 0.85,
        stock: Stock::Slow(5.0),
        users_retry: true,
        ..TROUBLE
    },
    Phase { name: "recovered", pages: 0.85, users_retry: true, ..TROUBLE },
    ORDINARY,
    Phase { name: "down", stock: Stock::Failing(1.0), ..ORDINARY },
];

impl Phase {
    /// The part of the pages that an even split of the last tier would serve.
    pub fn even_share(&self) -> f64 {
        let slowdown = if let Stock::Slow(times) = self.stock { times } else { 1.0 };
        (1.0 / slowdown / (self.pages + self.other_caller)).min(1.0)
    }
}

pub fn spans() -> impl Iterator<Item = (&'static Phase, Range<f64>)> {
    PHASES
        .iter()
        .scan(0.0, |end, phase| Some((phase, std::mem::replace(end, *end + phase.length)..*end)))
}

pub fn length() -> f64 {
    PHASES.iter().map(|it| it.length).sum()
}

pub fn phase_at(time: f64) -> &'static Phase {
    spans().find(|(_, span)| span.contains(&time)).map_or(&ORDINARY, |(phase, _)| phase)
}
