//! The work, which is the same for both ways of running it, and its measurement.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

pub const MESSAGES: usize = 300;
pub const DESTINATIONS: usize = 10;
const CALL: Duration = Duration::from_millis(50);
const EVENT_GAP: Duration = Duration::from_millis(1);

pub const HEADING: &str = "                    peak threads  calls at once  delivered in  agent p50  agent p99  job steps/s";

#[derive(Default)]
pub struct Scenario {
    outstanding: [AtomicUsize; DESTINATIONS],
    /// The most calls that one destination has had at once.
    most_outstanding: AtomicUsize,
    delivered: AtomicUsize,
    steps: AtomicUsize,
    latencies: Mutex<Vec<Duration>>,
}

pub struct Observed {
    peak_threads: Option<usize>,
    took: Duration,
    steps: usize,
}

pub fn cpus() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// A fraction of a millisecond of arithmetic.
fn step() {
    black_box((0..100_000_u64).fold(1, |sum: u64, n| black_box(sum.wrapping_mul(31) ^ n)));
}

/// The threads of the whole process, where Linux counts them.
fn threads() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("Threads:")?.trim().parse().ok())
}

impl Scenario {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// Sends one message. The sleep stands for a remote call.
    pub fn call(&self, destination: usize) {
        let at_once = self.outstanding[destination].fetch_add(1, Relaxed) + 1;
        self.most_outstanding.fetch_max(at_once, Relaxed);
        thread::sleep(CALL);
        self.outstanding[destination].fetch_sub(1, Relaxed);
        self.delivered.fetch_add(1, Relaxed);
    }

    /// Keeps one CPU busy until the last message is delivered.
    pub fn compute(&self) {
        while !self.is_over() {
            step();
            self.steps.fetch_add(1, Relaxed);
        }
    }

    /// What the agent does with an event. Its latency runs to the end of that work.
    pub fn react(&self, sent: Instant) {
        step();
        self.latencies.lock().unwrap().push(sent.elapsed());
    }

    /// Sends events to the agent, from the start of the burst to its last delivery.
    pub fn observe(&self, burst: impl FnOnce() + Send, mut send: impl FnMut(Instant)) -> Observed {
        let (began, steps_before, mut peak_threads) =
            (Instant::now(), self.steps.load(Relaxed), None);
        thread::scope(|scope| {
            scope.spawn(burst);
            while !self.is_over() {
                peak_threads = peak_threads.max(threads());
                send(Instant::now());
                thread::sleep(EVENT_GAP);
            }
        });
        Observed {
            peak_threads,
            took: began.elapsed(),
            steps: self.steps.load(Relaxed) - steps_before,
        }
    }

    fn is_over(&self) -> bool {
        self.delivered.load(Relaxed) == MESSAGES
    }
}

impl Observed {
    pub fn row(&self, name: &str, scenario: &Scenario) -> String {
        let mut latencies = scenario.latencies.lock().unwrap();
        latencies.sort_unstable();
        let [p50, p99] = [50, 99].map(|percent| latencies[latencies.len() * percent / 100]);
        format!(
            "{name:<18} {:>13} {:>14} {:>13.2?} {p50:>10.1?} {p99:>10.1?} {:>12.0}",
            self.peak_threads.map_or("unknown".to_owned(), |count| count.to_string()),
            scenario.most_outstanding.load(Relaxed),
            self.took,
            self.steps as f64 / self.took.as_secs_f64(),
        )
    }
}
