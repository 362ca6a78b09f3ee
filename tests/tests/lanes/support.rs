//! A manager on a manual clock, and a record of what it ran.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use workload::{
    Builder, Error, Incident, LaneHandle, ManualClock, Pipeline, Schedulable, WorkloadManager,
};
use workload_tests::{Gate, eventually};

pub const SECOND: Duration = Duration::from_secs(1);

pub struct Rig {
    pub manager: WorkloadManager,
    /// The default lane.
    pub lane: LaneHandle,
    pub clock: ManualClock,
    pub incidents: Receiver<Incident>,
    pub errors: Receiver<Error>,
    pub log: Log,
}

impl Rig {
    /// With the pipelines `a` and `b` in the default lane.
    pub fn new() -> Self {
        Self::with(|builder| builder)
    }

    pub fn with(set: impl FnOnce(Builder) -> Builder) -> Self {
        let clock = ManualClock::new();
        let (incident, incidents) = mpsc::channel();
        let (error, errors) = mpsc::channel();
        let builder = workload_tests::checked_builder()
            .clock(&clock)
            .on_incident(move |it| drop(incident.send(it.clone())))
            .on_unobserved_error(move |it| drop(error.send(it.clone())))
            .add_pipeline("a", |p| p)
            .add_pipeline("b", |p| p);
        let manager = set(builder).build().unwrap();
        Self {
            lane: manager.default_lane(),
            manager,
            clock,
            incidents,
            errors,
            log: Log::default(),
        }
    }

    pub fn paused(self) -> Self {
        self.lane.set_max_running(0);
        self
    }

    pub fn pipeline(&self, name: &str) -> Pipeline {
        self.manager.pipeline_named(name).unwrap()
    }

    /// A schedulable that logs its name.
    pub fn job(&self, name: &str) -> Schedulable {
        self.lane.schedulable("test", name, self.log.entry(name))
    }

    /// A schedulable that waits at the gate.
    pub fn gated_job(&self, name: &str, gate: &Gate) -> Schedulable {
        let gate = gate.clone();
        self.lane.schedulable("test", name, move || gate.pass())
    }

    /// Starts a schedulable for each word.
    pub fn start(&self, names: &str) {
        names.split(' ').for_each(|name| self.job(name).start());
    }

    /// Submits a closure for each word, which logs it.
    pub fn submit(&self, pipeline: &str, names: &str) {
        let pipeline = self.pipeline(pipeline);
        names.split(' ').for_each(|name| pipeline.spawn(self.log.entry(name)).detach());
    }

    /// Waits until nothing runs, and returns what has been logged since the last call.
    #[track_caller]
    pub fn ran(&self) -> String {
        eventually(|| self.lane.running() == 0);
        self.log.take().join(" ")
    }

    /// Runs what can run on one thread, so that the log is in the order of the starts.
    #[track_caller]
    pub fn run_in_turn(&self) -> String {
        self.lane.set_max_running(1);
        self.ran()
    }

    #[track_caller]
    pub fn ran_after(&self, time: Duration) -> String {
        self.clock.advance(time);
        self.ran()
    }
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, text: impl Into<String>) {
        self.0.lock().unwrap().push(text.into());
    }

    /// A closure that logs `text`.
    pub fn entry(&self, text: &str) -> impl Fn() + Send + Sync + 'static + use<> {
        let (log, text) = (self.clone(), text.to_owned());
        move || log.push(&*text)
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    #[track_caller]
    pub fn take_at_least(&self, count: usize) -> Vec<String> {
        eventually(|| self.0.lock().unwrap().len() >= count);
        self.take()
    }
}

/// Panics without the noise of the process's panic hook.
pub fn explode() -> ! {
    std::panic::resume_unwind(Box::new("boom"))
}
