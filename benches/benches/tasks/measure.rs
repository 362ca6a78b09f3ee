//! Timing contestants in turn, and printing their ratios.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex, mpsc};
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

const ROUNDS: usize = 15;

/// A name, and a round that gives nanoseconds per task.
pub type Contestant<'a> = (&'a str, &'a dyn Fn() -> f64);

pub struct Comparison {
    pub title: String,
    pub medians: Vec<(String, f64)>,
}

/// Every comparison so far.
pub static COMPARISONS: Mutex<Vec<Comparison>> = Mutex::new(Vec::new());

/// The first contestant is the one that the others are compared with.
pub fn compare(title: &str, contestants: &[Contestant<'_>]) {
    let mut times = vec![Vec::new(); contestants.len()];
    // Taking turns spreads any drift of the machine over all of them. Round 0 warms up.
    for round in 0..=ROUNDS {
        for ((_, run), times) in contestants.iter().zip(&mut times) {
            times.extend(Some(run()).filter(|_| round > 0));
        }
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    println!("\n{title}");
    for (place, ((name, _), own)) in contestants.iter().zip(&times).enumerate() {
        let [low, median, high] = [1, 2, 3].map(|quartile| own[quartile * ROUNDS / 4]);
        print!("  {name:<34}{median:>8.0} ns  ({low:.0}-{high:.0})");
        match place {
            0 => println!(),
            _ => println!("  the first is {:.2}x as fast", median / times[0][ROUNDS / 2]),
        }
    }
    let median =
        |((name, _), own): (&Contestant<'_>, Vec<f64>)| (name.to_string(), own[ROUNDS / 2]);
    let medians = contestants.iter().zip(times).map(median).collect();
    COMPARISONS.lock().unwrap().push(Comparison { title: title.to_owned(), medians });
}

pub fn per_task(elapsed: Duration, tasks: usize) -> f64 {
    elapsed.as_nanos() as f64 / tasks as f64
}

/// The work of a near-empty closure: it counts itself, and the last one says so.
pub struct Countdown {
    left: AtomicUsize,
    done: Mutex<mpsc::Sender<()>>,
}

impl Countdown {
    /// It is leaked, so that closures copy a reference and count no `Arc`.
    pub fn new(tasks: usize) -> (&'static Self, mpsc::Receiver<()>) {
        let (done, ended) = mpsc::channel();
        (Box::leak(Box::new(Self { left: AtomicUsize::new(tasks), done: Mutex::new(done) })), ended)
    }

    pub fn tick(&self) {
        if self.left.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.done.lock().unwrap().send(()).unwrap();
        }
    }
}

/// Runs `each` on this many threads at once, then `finally`, and returns the time for all that.
pub fn on_threads(threads: usize, each: impl Fn() + Sync, finally: impl FnOnce()) -> Duration {
    let start = Barrier::new(threads);
    let began = std::thread::scope(|scope| {
        let run = || {
            start.wait();
            let began = Instant::now();
            each();
            began
        };
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).min().unwrap()
    });
    finally();
    began.elapsed()
}

/// From the first submission until the last closure has run.
pub fn flood(tasks: usize, submitters: usize, submit: impl Fn(&'static Countdown) + Sync) -> f64 {
    let (countdown, ended) = Countdown::new(tasks);
    let each = || (0..tasks / submitters).for_each(|_| submit(countdown));
    per_task(on_threads(submitters, each, || ended.recv().unwrap()), tasks)
}

/// Runs this many tokio tasks, and returns the time until the last has ended.
pub fn in_tasks<F>(runtime: &Runtime, tasks: usize, each: impl Fn() -> F) -> Duration
where
    F: Future<Output = ()> + Send + 'static,
{
    let began = Instant::now();
    let tasks = Vec::from_iter((0..tasks).map(|_| runtime.spawn(each())));
    runtime.block_on(futures_util::future::try_join_all(tasks)).unwrap();
    began.elapsed()
}
