//! The burst on lanes.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use workload::{ConfigError, Lane, LaneHandle, Schedulable, WorkloadManager};

use crate::scenario::{DESTINATIONS, MESSAGES, Observed, Scenario, cpus};

/// A queue with a schedulable that empties it. That never runs twice at once, so the items are
/// handled one at a time and in order, and an empty mailbox takes no thread.
struct Mailbox<T> {
    items: Sender<T>,
    job: Schedulable,
}

impl<T: Send + 'static> Mailbox<T> {
    fn new(lane: &LaneHandle, name: &str, mut handle: impl FnMut(T) + Send + 'static) -> Self {
        let (items, queue) = mpsc::channel();
        let job = lane.schedulable("burst", name, move || queue.try_iter().for_each(&mut handle));
        Self { items, job }
    }

    fn post(&self, item: T) {
        self.items.send(item).expect("the job keeps the queue");
        self.job.start();
    }
}

pub fn run(scenario: &Arc<Scenario>) -> Result<Observed, ConfigError> {
    let manager =
        WorkloadManager::builder().lane(Lane::WellBehaved, |lane| lane.max_running(1)).build()?;

    for _ in 0..cpus() {
        let scenario = Arc::clone(scenario);
        manager
            .lane(Lane::CpuIntense)
            .schedulable("burst", "job", move || scenario.compute())
            .start();
    }
    let shared = Arc::clone(scenario);
    let agent =
        Mailbox::new(&manager.lane(Lane::WellBehaved), "agent", move |sent| shared.react(sent));
    let outbox = |destination: usize| {
        let (scenario, name) = (Arc::clone(scenario), format!("destination {destination}"));
        Mailbox::new(&manager.lane(Lane::WillBlock), &name, move |()| scenario.call(destination))
    };
    let outboxes: Vec<_> = (0..DESTINATIONS).map(outbox).collect();

    let observed = scenario.observe(
        || (0..MESSAGES).for_each(|message| outboxes[message % DESTINATIONS].post(())),
        |event| agent.post(event),
    );
    let report = manager.shutdown(Duration::from_secs(10)).wait();
    assert!(report.is_clean(), "{report}");
    Ok(observed)
}
