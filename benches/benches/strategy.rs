//! The adaptive strategy, beside dispatching every job and running every job inline.

#[path = "tasks/measure.rs"]
#[expect(dead_code, reason = "it also serves the benchmark of tasks")]
mod measure;

use std::hint::black_box;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use measure::{Countdown, compare, per_task};
use workload::{InvocationType, Job, Lane, Pipeline, StrategyCounts, WorkloadManager};

const EMPTY_JOBS: usize = 100_000;
const BUFFER_JOBS: usize = 10_000;
const BUFFER_BYTES: usize = 32 * 1024;

/// For the strategy. With very few, threads that the OS has paused in a job hold them all.
const SLOTS: usize = 16;

/// How far a producer can get ahead of the jobs that it has dispatched.
const BUFFERS: usize = 64;

/// What a producer does for each job.
trait Source: Clone + Send + 'static {
    const JOBS: usize;

    fn next(&self, countdown: &'static Countdown) -> impl FnOnce() + Send + 'static;
}

#[derive(Clone)]
struct Empty;

impl Source for Empty {
    const JOBS: usize = EMPTY_JOBS;

    fn next(&self, countdown: &'static Countdown) -> impl FnOnce() + Send + 'static {
        move || countdown.tick()
    }
}

/// Fills a buffer, which the job reads and gives back.
#[derive(Clone, Copy)]
struct Buffers(&'static Pool);

/// The buffer that came back last goes out first, as in a server's pool.
struct Pool {
    free: std::sync::Mutex<Vec<Vec<u64>>>,
    tokens: (Sender<()>, Receiver<()>),
}

impl Buffers {
    fn new() -> Self {
        let free = vec![vec![0; BUFFER_BYTES / size_of::<u64>()]; BUFFERS].into();
        Self(Box::leak(Box::new(Pool { free, tokens: crossbeam_channel::bounded(BUFFERS) })))
    }
}

impl Source for Buffers {
    const JOBS: usize = BUFFER_JOBS;

    fn next(&self, countdown: &'static Countdown) -> impl FnOnce() + Send + 'static {
        let Pool { free, tokens: (taken, returned) } = self.0;
        taken.send(()).unwrap();
        let mut buffer = free.lock().unwrap().pop().unwrap();
        buffer.fill(black_box(7));
        move || {
            black_box(black_box(&buffer).iter().sum::<u64>());
            free.lock().unwrap().push(buffer);
            returned.recv().unwrap();
            countdown.tick();
        }
    }
}

/// From the start of production until the last job has run.
fn timed<S: Source>(produce: impl FnOnce(&'static Countdown)) -> f64 {
    let (countdown, ended) = Countdown::new(S::JOBS);
    let began = Instant::now();
    produce(countdown);
    ended.recv().unwrap();
    per_task(began.elapsed(), S::JOBS)
}

fn adaptive<S: Source>(
    pipeline: &Pipeline,
    source: &S,
    invocation: InvocationType,
) -> (f64, StrategyCounts) {
    let mut kept = None;
    let time = timed::<S>(|countdown| {
        let (source, mut jobs) = (source.clone(), 0..S::JOBS);
        let producer = move || jobs.next().map(|_| Job::new(invocation, source.next(countdown)));
        kept.insert(pipeline.strategy(producer)).dispatch();
    });
    (time, kept.unwrap().counts())
}

fn dispatched<S: Source>(pipeline: &Pipeline, source: &S) -> f64 {
    let submit = |countdown| pipeline.execute(|error| panic!("{error}"), source.next(countdown));
    timed::<S>(|countdown| (0..S::JOBS).for_each(|_| submit(countdown)))
}

fn inline<S: Source>(source: &S) -> f64 {
    timed::<S>(|countdown| (0..S::JOBS).for_each(|_| black_box(source.next(countdown))()))
}

fn pipeline(slots: usize) -> Pipeline {
    let builder = WorkloadManager::builder().add_pipeline("bench", |pipeline| {
        pipeline.lane(Lane::WillBlock).max_concurrent(slots).max_queue_depth(EMPTY_JOBS)
    });
    builder.build().unwrap().pipeline_named("bench").unwrap()
}

fn section<S: Source>(title: &str, source: S) {
    let (ours, one_worker, two_workers) = (pipeline(SLOTS), pipeline(1), pipeline(2));
    for invocation in [InvocationType::NonBlocking, InvocationType::Blocking] {
        let modes = std::cell::Cell::new([0; 3]);
        let strategy = || {
            let (time, counts) = adaptive(&ours, &source, invocation);
            let [pc, epc, pec] = modes.get();
            modes.set([pc + counts.pc, epc + counts.epc, pec + counts.pec]);
            time
        };
        compare(
            &format!("{title}, {invocation:?}"),
            &[
                ("adaptive strategy", &strategy),
                ("always dispatch, 1 worker", &|| dispatched(&one_worker, &source)),
                ("always dispatch, 2 workers", &|| dispatched(&two_workers, &source)),
                ("always inline", &|| inline(&source)),
            ],
        );
        let all: u64 = modes.get().iter().sum();
        let [pc, epc, pec] = modes.get().map(|count| 100.0 * count as f64 / all as f64);
        println!("  modes: {pc:.1}% PC, {epc:.1}% EPC, {pec:.1}% PEC");
    }
}

fn main() {
    section("Near-empty jobs", Empty);
    section("Jobs that read 32 KiB", Buffers::new());
}
