//! A pinned thread passes its pinning on to nothing. The first manager needs a process to itself.
#![cfg(target_os = "linux")]

use std::thread;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use workload::Lane;
use workload_tests::one_pipeline;

fn own_cpus() -> CpuSet {
    sched_getaffinity(None).unwrap()
}

#[test]
fn lanes_have_the_cpus_of_the_process_whoever_comes_first() {
    let (all, count) = (own_cpus(), thread::available_parallelism().unwrap().get());
    let pinned = thread::spawn(move || {
        let mut one = CpuSet::new();
        one.set((0..CpuSet::MAX_CPU).find(|&cpu| all.is_set(cpu)).unwrap());
        sched_setaffinity(None, &one).unwrap();

        let (_manager, p) = one_pipeline(|p| p.lane(Lane::CpuIntense));
        assert_eq!(p.stats().limit, count);
        assert_eq!(p.spawn(own_cpus).wait().unwrap(), all);
        assert_eq!(own_cpus(), one, "the caller stays pinned");
    });
    pinned.join().unwrap();
}
