//! A thousand reloads under load, bad files among them, lose nothing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use fastrand::Rng;
use workload::{ErrorKind, Pipeline, RequestType, Task, WorkloadManager};
use workload_tests::{Gate, assert_at_rest, eventually};

use crate::support::*;

const RELOADS: usize = 1000;
const SUBMITTERS: usize = 2;
/// By each submitter, as each reload begins.
const BURST: usize = 12;
/// With the least depth of each. A full `Fair` queue evicts, reload or not, so that one never fills.
const PIPELINES: [(&str, &str, usize); 2] = [("Left", "Fifo", 0), ("Right", "Fair", 100_000)];

#[derive(Clone, Copy)]
struct Tuning {
    slots: usize,
    depth: usize,
    home: usize,
}

impl Tuning {
    fn random(rng: &mut Rng) -> Self {
        Self { slots: rng.usize(1..5), depth: rng.usize(..30), home: rng.usize(..2) }
    }

    fn text(self) -> String {
        let Self { slots, depth, home } = self;
        let mut text = format!("lane.BestEffort.max_running = {}\n", 3 + slots);
        for (index, (name, queue, least)) in PIPELINES.into_iter().enumerate() {
            let depth = least + depth;
            let moving = if index == home { "'moving'" } else { "" };
            text += &format!(
                "[add_workload.{name}]\npipeline = '{name}'\nweight = {slots}\nkeys = '{name}'
                [add_pipeline.{name}]\nqueue = '{queue}'\nkeys = [{moving}]
                max_concurrent = {slots}\nmax_queue_depth = {depth}\nmax_latency = '{slots}h'\n"
            );
        }
        text
    }

    fn assert_in_force(self, manager: &WorkloadManager, pipelines: &[Pipeline; 2]) {
        assert_eq!(pipelines.each_ref().map(|it| it.stats().limit), [self.slots; 2]);
        let added = &effective(manager)["add_pipeline"];
        for (index, (name, _, least)) in PIPELINES.into_iter().enumerate() {
            assert_eq!(
                added[name]["max_queue_depth"].as_integer(),
                Some((least + self.depth) as i64)
            );
            assert_eq!(added[name].get("keys").is_some(), index == self.home);
        }
    }
}

/// The fault comes late, so that a reader that applied as it went would be caught.
fn spoil(text: &str, rng: &mut Rng) -> String {
    match rng.u8(..7) {
        0 => String::new(),
        1 => text[..text.len() - 3].to_owned(),
        2 => format!("{text}max_concurent = 1"),
        3 => format!("{text}core_threads = 0"),
        4 => format!("{text}[pipeline.Reports]\nkeys = 'moving'"),
        5 => format!("{text}[add_pipeline.Third]"),
        _ => text.replace("Fair", "Priority"),
    }
}

/// Returns how much was served, and how much was refused at the door.
fn submit(manager: &WorkloadManager, rounds: &Receiver<Gate>, ran: &Arc<AtomicU64>) -> [u64; 2] {
    let (mut accepted, mut served, mut refused) = (VecDeque::<Task<()>>::new(), 0, 0);
    for gate in rounds {
        for key in ["moving", "Left", "Right"].into_iter().cycle().take(BURST) {
            let (gate, ran) = (gate.clone(), Arc::clone(ran));
            let mut task = manager.submit(&RequestType::key(key), move || {
                gate.pass();
                ran.fetch_add(1, SeqCst);
            });
            match workload_tests::poll_once(&mut task) {
                std::task::Poll::Pending => accepted.push_back(task),
                std::task::Poll::Ready(Ok(())) => served += 1,
                std::task::Poll::Ready(Err(error)) => {
                    assert_eq!(error.kind(), ErrorKind::Rejected, "{error}");
                    refused += 1;
                }
            }
        }
    }
    for task in accepted {
        task.wait().expect("accepted work was lost");
        served += 1;
    }
    [served, refused]
}

#[test]
fn every_accepted_closure_runs_once_and_no_bad_file_leaves_a_trace() {
    let mut rng = Rng::with_seed(6);
    let mut tuning = Tuning::random(&mut rng);
    let file = File::new(tuning.text());
    let manager = file.builder().build().unwrap();
    let pipelines = PIPELINES.map(|(name, ..)| manager.pipeline_named(name).unwrap());
    let (ran, mut bad, mut with_backlog) = (Arc::new(AtomicU64::new(0)), 0, 0);

    let counts = thread::scope(|scope| {
        let submitters = [(); SUBMITTERS].map(|()| {
            let (begin, rounds) = mpsc::sync_channel(0);
            let (manager, ran) = (&manager, &ran);
            (begin, scope.spawn(move || submit(manager, &rounds, ran)))
        });
        // Work ends during the reload after the one that it arrived in, so all three overlap.
        let mut previous = Gate::new();
        for _ in 0..RELOADS {
            let (next, is_good, gate) = (Tuning::random(&mut rng), rng.u8(..3) > 0, Gate::new());
            file.write(if is_good { next.text() } else { spoil(&next.text(), &mut rng) });
            submitters.iter().for_each(|(begin, _)| begin.send(gate.clone()).unwrap());
            with_backlog += usize::from(pipelines.iter().any(|it| it.stats().queued > 0));
            std::mem::replace(&mut previous, gate).open();
            assert_eq!(manager.reload().is_ok(), is_good);
            (tuning, bad) = if is_good { (next, bad) } else { (tuning, bad + 1) };
            tuning.assert_in_force(&manager, &pipelines);
        }
        previous.open();
        submitters.map(|(_, submitter)| submitter).map(|it| it.join().unwrap())
    });

    let [served, refused] = [0, 1].map(|which| counts.iter().map(|it| it[which]).sum::<u64>());
    println!(
        "{bad} bad files, {with_backlog} reloads with a backlog, {served} served, {refused} refused"
    );
    assert!(bad > RELOADS / 4 && with_backlog > RELOADS / 2);
    assert_eq!(served + refused, (RELOADS * SUBMITTERS * BURST) as u64);
    assert_eq!(ran.load(SeqCst), served);
    eventually(|| pipelines.iter().all(|it| it.stats().running == 0));
    let [left, right] = pipelines.map(|it| it.stats());
    [&left, &right].into_iter().for_each(assert_at_rest);
    assert_eq!(
        [left.completed + right.completed, left.rejected + right.rejected],
        [served, refused]
    );
}
