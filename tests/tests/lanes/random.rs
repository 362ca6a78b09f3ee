//! Random starts, cancels, limit changes and policy changes lose no run, overlap none, and exceed
//! no limit. `LANE_SEEDS` sets how many seeds are tried.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;

use fastrand::Rng;
use workload::{
    CallContext, Contender, ErrorKind, Event, EventKind, IncidentKind, LaneHandle, QueueDiscipline,
    Schedulable, SchedulableState, TargetShares, Task, WorkloadManager,
};
use workload_tests::{Gate, assert_at_rest, eventually};

use crate::support::{Rig, SECOND, explode};

const STEPS: usize = 300;
const MAX_CAP: usize = 5;
const PIPELINES: [(&str, usize); 2] = [("a", 2), ("b", 3)];

/// How many are inside at once, as the work itself sees it.
#[derive(Clone, Default)]
struct Crowd(Arc<(AtomicUsize, AtomicUsize)>);

impl Crowd {
    fn visit(&self, work: impl FnOnce()) {
        let (now, peak) = &*self.0;
        peak.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        work();
        now.fetch_sub(1, SeqCst);
    }

    fn peak(&self) -> usize {
        self.0.1.load(SeqCst)
    }
}

#[derive(Default)]
struct Counts {
    starts: AtomicUsize,
    runs: AtomicUsize,
    /// `starts` when the last run began.
    served: AtomicUsize,
    inside: Crowd,
}

/// A schedulable that only one driver starts and cancels, so that it knows what is owed.
struct Tracked {
    job: Schedulable,
    counts: Arc<Counts>,
    owed: Option<usize>,
    cancelled: usize,
}

struct Crowds {
    lane: Crowd,
    pipelines: [Crowd; 2],
}

impl Tracked {
    fn new(lane: &LaneHandle, name: &str, crowd: Crowd) -> Self {
        let counts = Arc::new(Counts::default());
        let inner = Arc::clone(&counts);
        let job = lane.schedulable("job", name, move || {
            inner.served.store(inner.starts.load(SeqCst), SeqCst);
            inner.runs.fetch_add(1, SeqCst);
            crowd.visit(|| inner.inside.visit(thread::yield_now));
        });
        Self { job, counts, owed: None, cancelled: 0 }
    }

    fn step(&mut self, random: &mut Rng) {
        match random.u8(..10) {
            0 if self.job.cancel() => (self.owed, self.cancelled) = (None, self.cancelled + 1),
            0 => {}
            1 => self.job.suspend(),
            2..=4 => self.job.resume(),
            _ => {
                self.owed = Some(self.counts.starts.fetch_add(1, SeqCst) + 1);
                self.job.start();
            }
        }
    }

    fn check(&self) {
        let Counts { starts, runs, served, inside } = &*self.counts;
        assert!(inside.peak() <= 1, "two runs overlapped");
        assert_eq!(self.job.state(), SchedulableState::Idle);
        assert!(self.owed.is_none_or(|owed| served.load(SeqCst) == owed), "a start was lost");
        assert!(
            runs.load(SeqCst) + self.cancelled <= starts.load(SeqCst),
            "a run was not asked for"
        );
    }
}

/// Arbitrary answers, and now and then a panic.
fn whim(random: &mut Rng) -> impl Fn() -> usize + Send + use<> {
    let state = std::cell::RefCell::new(random.fork());
    move || match state.borrow_mut().usize(..60) {
        0 => explode(),
        answer => answer,
    }
}

fn change_policy(lane: &LaneHandle, random: &mut Rng) {
    let whim = whim(random);
    match random.u8(..13) {
        0 => lane.set_comparator(|a, b| b.priority.cmp(&a.priority)),
        1 => lane.set_comparator(move |_, _| [Ordering::Less, Ordering::Greater][whim() % 2]),
        2 => lane.set_rights_selector(TargetShares::new().pipeline("a", random.u32(..4))),
        3 => lane.set_rights_selector(move |all: &[Contender<'_>]| whim() % all.len()),
        4 => _ = lane.set_qualifier(move |_| whim() < 40),
        5 => _ = lane.set_child_qualifier(move |_| whim() < 40),
        6 => lane.clear_comparator(),
        7 => lane.clear_rights_selector(),
        8 => lane.clear_qualifier(),
        9 => lane.clear_child_qualifier(),
        10 => lane.reconsider(),
        // With none left, the short cuts of busy pipelines come back into use.
        _ => clear_policies(lane),
    }
}

fn clear_policies(lane: &LaneHandle) {
    lane.clear_comparator();
    lane.clear_rights_selector();
    lane.clear_qualifier();
    lane.clear_child_qualifier();
}

struct Driver {
    jobs: Vec<Tracked>,
    /// Each with its count of runs, and whether it was withdrawn.
    tasks: Vec<(Task<()>, Arc<AtomicUsize>, bool)>,
}

impl Driver {
    fn drive(manager: &WorkloadManager, crowds: &Crowds, mut random: Rng) -> Self {
        let lane = manager.default_lane();
        let job = |_| Tracked::new(&lane, &random.u64(..).to_string(), crowds.lane.clone());
        let mut driver = Self { jobs: (0..3).map(job).collect(), tasks: Vec::new() };
        for _ in 0..STEPS {
            match random.u8(..20) {
                0..=7 => driver.jobs[random.usize(..3)].step(&mut random),
                8..=14 => driver.submit(manager, crowds, &mut random),
                15 => {
                    if let Some((task, _, cancelled)) = driver.tasks.last_mut() {
                        *cancelled |= task.cancel();
                    }
                }
                16 => lane.set_max_running(random.usize(..=MAX_CAP)),
                17 | 18 => change_policy(&lane, &mut random),
                _ => thread::yield_now(),
            }
        }
        driver
    }

    fn submit(&mut self, manager: &WorkloadManager, crowds: &Crowds, random: &mut Rng) {
        let (which, runs) = (random.usize(..2), Arc::new(AtomicUsize::new(0)));
        let (lane, own, counter) =
            (crowds.lane.clone(), crowds.pipelines[which].clone(), runs.clone());
        let call = CallContext::new().with_priority(random.i32(0..4));
        let pipeline = manager.pipeline_named(PIPELINES[which].0).unwrap().with_context(call);
        let task = pipeline.spawn(move || {
            counter.fetch_add(1, SeqCst);
            lane.visit(|| own.visit(thread::yield_now));
        });
        self.tasks.push((task, runs, false));
    }

    fn check(self) {
        self.jobs.iter().for_each(Tracked::check);
        for (task, runs, cancelled) in self.tasks {
            let expected = if cancelled { (Err(ErrorKind::Cancelled), 0) } else { (Ok(()), 1) };
            assert_eq!((task.wait().map_err(|error| error.kind()), runs.load(SeqCst)), expected);
        }
    }
}

/// The lane's own account: every count comes back to nothing, and none passes its limit.
fn check_events(events: impl Iterator<Item = Event>) {
    let mut counts = HashMap::<(&str, String), usize>::new();
    for event in events {
        let of_job = PIPELINES.iter().find(|(name, _)| *name == event.name()).map_or(1, |it| it.1);
        let (what, name, limit, up) = match event.kind() {
            EventKind::Queued => ("queued", event.name(), usize::MAX, true),
            EventKind::Dequeued => ("queued", event.name(), usize::MAX, false),
            EventKind::RightGiven => ("rights", "lane", MAX_CAP, true),
            EventKind::RightReturned => ("rights", "lane", MAX_CAP, false),
            // A run that is withdrawn too late starts, and finds nothing to do, beside the next.
            kind if event.consumer() == "job" => {
                ("runs", "jobs", MAX_CAP, kind == EventKind::Started)
            }
            kind => ("runs", event.name(), of_job, kind == EventKind::Started),
        };
        let count = counts.entry((what, name.to_owned())).or_default();
        *count = if up { *count + 1 } else { count.checked_sub(1).expect("an end came first") };
        assert!(*count <= limit, "{count} {what} of {name}");
    }
    assert!(!counts.is_empty() && counts.values().all(|count| *count == 0), "{counts:?}");
}

fn run(seed: u64) {
    use QueueDiscipline::{Fair, Fifo, Priority};
    let mut random = Rng::with_seed(seed);
    let queues = [Fifo, [Fifo, Priority, Fair][random.usize(..3)]];
    let rig = Rig::with(|builder| {
        PIPELINES.into_iter().zip(queues).fold(builder, |builder, ((name, limit), queue)| {
            builder.pipeline(name, |p| p.max_concurrent(limit).queue(queue))
        })
    });
    rig.lane.set_max_running(MAX_CAP);
    let (sender, events) = mpsc::channel();
    let listen = || rig.lane.add_listener(move |event| drop(sender.send(event.clone())));
    let listener = random.bool().then(listen);
    let crowds = Crowds { lane: Crowd::default(), pipelines: Default::default() };
    let drivers = thread::scope(|scope| {
        let (manager, crowds) = (&rig.manager, &crowds);
        let drive = |random| scope.spawn(move || Driver::drive(manager, crowds, random));
        [random.fork(), random.fork()].map(drive).map(|driver| driver.join().unwrap())
    });

    // What was granted under an earlier, higher cap ends first.
    rig.lane.set_max_running(0);
    rig.ran();
    assert!(crowds.lane.peak() <= MAX_CAP);
    crowds.lane.0.1.store(0, SeqCst);
    let cap = random.usize(1..=MAX_CAP);
    rig.lane.set_max_running(cap);
    rig.lane.clear_qualifier();
    rig.lane.clear_child_qualifier();
    drivers.iter().flat_map(|driver| &driver.jobs).for_each(|tracked| tracked.job.resume());
    eventually(|| rig.lane.active() == 0);
    assert!(crowds.lane.peak() <= cap);

    drivers.into_iter().for_each(Driver::check);
    for ((name, limit), crowd) in PIPELINES.into_iter().zip(&crowds.pipelines) {
        assert!(crowd.peak() <= limit);
        assert_at_rest(&rig.pipeline(name).stats());
    }
    if let Some(id) = listener {
        rig.lane.remove_listener(id);
        check_events(events.iter());
    }
    assert!(rig.manager.shutdown(SECOND).wait().is_clean());
    assert!(rig.errors.try_recv().is_err());
    assert!(rig.incidents.try_iter().all(|it| it.kind() == IncidentKind::PolicyRemoved));
}

#[test]
fn random_operations_lose_no_run_and_exceed_no_limit() {
    let seeds = std::env::var("LANE_SEEDS").map_or(20, |text| text.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        run(seed);
    }
}

/// Closures end only when the test says so, which makes the counts exact after every step.
#[test]
fn nothing_starts_above_the_cap_of_the_moment_and_nothing_waits_below_it() {
    for seed in 0..30 {
        let (rig, gate, mut random) = (Rig::new(), Gate::new(), Rng::with_seed(seed));
        let (mut active, mut before) = (0, 0);
        for _ in 0..100 {
            let mut ended = 0;
            match random.u8(..10) {
                0..=3 => {
                    match random.usize(..3) {
                        2 => rig.gated_job("job", &gate).start(),
                        which => rig.pipeline(PIPELINES[which].0).spawn(gate.job()).detach(),
                    }
                    active += 1;
                }
                4..=6 if before > 0 => {
                    gate.let_through(1);
                    (active, ended) = (active - 1, 1);
                    eventually(|| rig.lane.active() == active);
                }
                7 => rig.lane.set_max_running(random.usize(..=MAX_CAP)),
                _ => {
                    change_policy(&rig.lane, &mut random);
                    rig.lane.clear_qualifier();
                    rig.lane.clear_child_qualifier();
                }
            }
            let (running, cap) = (rig.lane.running(), rig.lane.max_running());
            assert!(running <= cap.max(before - ended), "seed {seed}: {running} at a cap of {cap}");
            // Above the throttle, each of the two pipelines may have an unused core thread.
            let usable = if cap <= 2 { cap } else { cap - 2 };
            assert!(running >= usable.min(active), "seed {seed}: {running} at a cap of {cap}");
            before = running;
        }
        gate.open();
        rig.lane.set_max_running(MAX_CAP);
        eventually(|| rig.lane.active() == 0);
    }
}
