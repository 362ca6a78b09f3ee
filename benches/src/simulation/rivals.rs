//! The limits to compare with, written from the formulas and defaults that Netflix's
//! concurrency-limits publishes. Each decides once for each window of samples.

use std::time::Duration;

use workload::{LimitAlgorithm, Sample};

/// Theirs, and the library's too.
const INITIAL: usize = 20;

/// What limits the work of each replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limiter {
    /// The library's default algorithm.
    Elastic,
    /// The limit of a route behind the adaptive layer, with that pipeline's own options.
    Adaptive,
    /// A limit that never moves.
    Fixed(usize),
    /// Adds one, or takes off a tenth when latency passes a time-out. The time-out is tuned for it,
    /// to twice the backend's first service time.
    Aimd,
    /// Keeps a few calls queued, judged by the least latency seen, which it resets now and then.
    Vegas,
    /// Follows the ratio of a long average of latency to a short one.
    Gradient2,
}

impl Limiter {
    /// The default algorithm, then its rivals.
    pub const ALL: [Self; 5] =
        [Self::Elastic, Self::Fixed(INITIAL), Self::Aimd, Self::Vegas, Self::Gradient2];

    /// The rival's algorithm, if it has one, for calls of `service_time` seconds.
    pub(super) fn rival(self, service_time: f64) -> Option<Rival> {
        let formula = match self {
            Self::Elastic | Self::Adaptive | Self::Fixed(_) => return None,
            Self::Aimd => Formula::Aimd { timeout: 2.0 * service_time },
            Self::Vegas => Formula::Vegas { least: f64::INFINITY, windows: 0.0 },
            Self::Gradient2 => Formula::Gradient2 { long: 0.0, windows: 0.0 },
        };
        // A window of a fixed second would leave them no chance to settle at a millisecond.
        let length = Duration::from_secs_f64(5.0 * service_time);
        Some(Rival { formula, limit: INITIAL as f64, length, window: Window::default() })
    }
}

#[derive(Clone, Default)]
struct Window {
    ends: Duration,
    count: u32,
    total_latency: f64,
    most_in_flight: usize,
}

#[derive(Clone)]
pub(super) struct Rival {
    formula: Formula,
    limit: f64,
    length: Duration,
    window: Window,
}

impl LimitAlgorithm for Rival {
    fn next_limit(&mut self, sample: &Sample) -> usize {
        let window = &mut self.window;
        window.count += 1;
        window.total_latency += sample.latency.as_secs_f64();
        window.most_in_flight = window.most_in_flight.max(sample.in_flight);
        if sample.now >= window.ends && window.count >= 10 {
            let latency = window.total_latency / f64::from(window.count);
            let in_use = window.most_in_flight as f64 * 2.0 >= self.limit;
            self.limit =
                self.formula.next(self.limit, latency, in_use).clamp(1.0, sample.bounds.max as f64);
            *window = Window { ends: sample.now + self.length, ..Window::default() };
        }
        self.limit as usize
    }
}

#[derive(Clone)]
enum Formula {
    Aimd { timeout: f64 },
    Vegas { least: f64, windows: f64 },
    Gradient2 { long: f64, windows: f64 },
}

impl Formula {
    fn next(&mut self, limit: f64, latency: f64, in_use: bool) -> f64 {
        match self {
            Self::Aimd { timeout } if latency > *timeout => (limit * 0.9).floor(),
            Self::Aimd { .. } => limit + f64::from(in_use),
            Self::Vegas { least, windows } => {
                *windows += 1.0;
                let probes = *windows >= 30.0 * limit;
                if probes {
                    *windows = 0.0;
                }
                if probes || latency < *least {
                    *least = latency;
                    return limit;
                }
                let unit = limit.log10().floor().max(1.0);
                match (limit * (1.0 - *least / latency)).ceil() {
                    _ if !in_use => limit,
                    queued if queued <= unit => limit + 6.0 * unit,
                    queued if queued < 3.0 * unit => limit + unit,
                    queued if queued > 6.0 * unit => limit - unit,
                    _ => limit,
                }
            }
            Self::Gradient2 { long, windows } => {
                *windows += 1.0;
                let gain = if *windows <= 10.0 { 1.0 / *windows } else { 2.0 / 601.0 };
                *long += gain * (latency - *long);
                if *long > 2.0 * latency {
                    *long *= 0.95;
                }
                let gradient = (1.5 * *long / latency).clamp(0.5, 1.0);
                if in_use { 0.8 * limit + 0.2 * (limit * gradient + 4.0) } else { limit }
            }
        }
    }
}
