//! Threads' priorities, as the OS reports them.

use std::sync::mpsc;
use std::time::Duration;

use workload::{Builder, Lane, Pipeline, WorkloadManager};
use workload_tests::{Gate, receive};

const LANES: [Lane; 4] = [Lane::BestEffort, Lane::WillBlock, Lane::CpuIntense, Lane::WellBehaved];

/// The nice value of this thread: the 19th field, which is the 17th after its name.
fn nice() -> i32 {
    let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(16).unwrap().parse().unwrap()
}

fn nicer(by: i32) -> i32 {
    (nice() + by).min(19)
}

/// A pipeline in each lane, in the order of `LANES`.
fn pipelines(builder: Builder) -> (WorkloadManager, [Pipeline; 4]) {
    let add = |builder: Builder, lane: Lane| {
        builder.lane(lane, |it| it.max_running(8)).add_pipeline(&lane.to_string(), |p| p.lane(lane))
    };
    let manager = LANES.into_iter().fold(builder, add).build().unwrap();
    let pipelines = LANES.map(|lane| manager.pipeline_named(&lane.to_string()).unwrap());
    (manager, pipelines)
}

#[test]
fn only_the_cpu_lane_is_niced_by_default() {
    let before = nice();
    let (_, pipelines) = pipelines(WorkloadManager::builder());
    let seen = pipelines.map(|pipeline| pipeline.spawn(nice).wait().unwrap());
    assert_eq!((seen, nice()), ([before, before, nicer(5), before], before));
}

#[test]
fn each_lane_takes_its_own_setting() {
    let settings = LANES.into_iter().zip([3, 19, 0, 1]);
    let builder =
        settings.fold(WorkloadManager::builder(), |it, (lane, by)| it.lane(lane, |l| l.nice(by)));
    let seen = pipelines(builder).1.map(|pipeline| pipeline.spawn(nice).wait().unwrap());
    assert_eq!(seen, [3, 19, 0, 1].map(nicer));
}

#[test]
fn threads_that_a_niced_thread_starts_have_their_own_lanes_priority() {
    let builder = WorkloadManager::builder().lane(Lane::WellBehaved, |lane| lane.nice(2));
    let (_, all) = pipelines(builder);
    let [_, _, cpu, _] = all.clone();
    // The starter stays on its thread, so even its own lane needs a new one.
    let nested = cpu.spawn(move || {
        all.map(|pipeline| {
            let (sender, seen) = mpsc::channel();
            pipeline.spawn(move || sender.send(nice())).detach();
            receive(&seen)
        })
    });
    assert_eq!(nested.wait().unwrap(), [0, 0, 5, 2].map(nicer));
}

#[test]
fn another_managers_threads_do_not_inherit_either() {
    let [_, _, cpu, _] = pipelines(WorkloadManager::builder()).1;
    let nested = cpu.spawn(|| pipelines(WorkloadManager::builder()).1[0].spawn(nice).wait());
    assert_eq!(nested.wait().unwrap().unwrap(), nice());
}

#[test]
fn nor_do_the_threads_of_a_niced_threads_own_children() {
    let [plain, _, cpu, _] = pipelines(WorkloadManager::builder()).1;
    let child = move || (nice(), plain.spawn(nice).wait().unwrap());
    let seen = cpu.spawn(|| std::thread::spawn(child).join().unwrap());
    assert_eq!(seen.wait().unwrap(), (nicer(5), nice()));
}

#[test]
fn nor_do_the_threads_of_listeners_and_timers() {
    let (manager, [_, _, cpu, _]) = pipelines(WorkloadManager::builder());
    let ((sender, seen), lane) = (mpsc::channel(), manager.lane(Lane::WillBlock));
    let listener = sender.clone();
    lane.add_listener(move |_| _ = listener.send(nice()));
    let job = lane.schedulable("test", "job", move || sender.send(nice()).unwrap());
    cpu.spawn(move || job.start_after(Duration::from_millis(1))).wait().unwrap();
    // Four events, and the job.
    assert_eq!([(); 5].map(|()| receive(&seen)), [nice(); 5]);
}

#[test]
fn a_cpu_lanes_threads_are_all_equally_nice() {
    let (manager, [_, _, cpu, _]) = pipelines(WorkloadManager::builder());
    let (lane, gate) = (manager.lane(Lane::CpuIntense), Gate::new());
    lane.set_max_running(0);
    let work = |wait: Box<dyn FnOnce() + Send>| move || (wait(), nice()).1;
    let tasks = [(); 4].map(|()| cpu.spawn(work(Box::new(gate.job()))));
    // Each worker starts the next.
    lane.set_max_running(8);
    gate.await_arrivals(4);
    gate.open();
    assert_eq!(tasks.map(|task| task.wait().unwrap()), [nicer(5); 4]);
}
