//! An elastic function in front of a backend that the test plays.

use std::iter::repeat_n;
use std::time::Duration;

use workload::{
    Builder, Settings, Workload, WorkloadManager, WorkloadSettings, elastic_workload,
    pipeline_config,
};
use workload_tests::driver::{Answer, Cue, Driver, Ending, Form};

pub const SERVICE: Duration = Duration::from_millis(10);
/// The default of `initial_concurrent`.
pub const INITIAL: usize = 20;
pub const SLOTS: usize = 64;
/// The waves that a limit has to settle in.
const SETTLING: usize = 500;

#[pipeline_config(lane = WillBlock, max_concurrent = SLOTS)]
struct Database;

#[elastic_workload(pipeline = Database, overload_if = is_busy)]
fn blocking(cue: Cue) -> Answer {
    cue.block()
}

#[elastic_workload(pipeline = Database, overload_if = is_busy)]
async fn pending(cue: Cue) -> Answer {
    cue.pend().await
}

fn is_busy(answer: &Answer) -> bool {
    *answer == Err(Ending::Busy)
}

/// Calls go in waves: all that run end together, later the more they outnumber the servers.
pub struct Backend {
    pub driver: Driver,
    pub workload: Workload,
    pub servers: usize,
    pub service: Duration,
    /// How many calls run or wait. By default, enough to fill any limit for a whole wave.
    pub demand: Option<usize>,
}

impl Backend {
    pub fn new(form: Form, servers: usize) -> Self {
        Self::with(form, servers, |workload| workload)
    }

    pub fn with(
        form: Form,
        servers: usize,
        set: impl FnOnce(WorkloadSettings) -> WorkloadSettings,
    ) -> Self {
        Self::built_by(WorkloadManager::builder().workload(name(form), set), form, servers)
    }

    pub fn built_by(builder: Builder, form: Form, servers: usize) -> Self {
        let driver = Driver::new(form, builder, "Database");
        let workload = driver.manager.workload_named(name(form)).unwrap();
        Self { driver, workload, servers, service: SERVICE, demand: None }
    }

    /// Has found its limit, and has just ended a dip.
    pub fn settled(form: Form, servers: usize) -> Self {
        let mut backend = Self::new(form, servers);
        backend.waves(SETTLING);
        while backend.waves(1)[0] >= servers {}
        while backend.waves(1)[0] < servers {}
        backend
    }

    pub fn limit(&self) -> usize {
        self.workload.stats().limit
    }

    pub fn retune(&mut self, set: impl FnOnce(WorkloadSettings) -> WorkloadSettings) {
        self.driver.manager.retune(Settings::new().workload(self.workload.name(), set)).unwrap();
        self.driver.advance(Duration::ZERO);
    }

    pub fn call(&mut self, count: usize) {
        match self.driver.form {
            Form::Closure => self.driver.submit_each("call", repeat_n(blocking, count)),
            Form::Future => self.driver.submit_each("call", repeat_n(pending, count)),
        }
    }

    pub fn top_up(&mut self) {
        let demand = self.demand.unwrap_or(3 * self.limit().max(self.driver.running().len()) + 1);
        self.call(demand.saturating_sub(self.driver.outstanding()));
    }

    /// Ends every running call after `time`, and returns the new limit.
    pub fn wave_of(&mut self, time: Duration, ending: Ending) -> usize {
        self.top_up();
        self.end_wave(time, ending)
    }

    fn end_wave(&mut self, time: Duration, ending: Ending) -> usize {
        self.driver.clock.advance(time);
        self.driver.end(&self.driver.running(), ending);
        self.limit()
    }

    /// Returns the limit after each wave of successes.
    pub fn waves(&mut self, count: usize) -> Vec<usize> {
        let wave = |_| {
            self.top_up();
            let load = self.driver.running().len().max(self.servers);
            self.end_wave(self.service * load as u32 / self.servers as u32, Ending::Success)
        };
        (0..count).map(wave).collect()
    }

    /// The median limit once it has had time to settle, which leaves out the dips.
    pub fn usual_limit(&mut self) -> usize {
        self.waves(SETTLING);
        let mut limits = self.waves(50);
        limits.sort_unstable();
        limits[limits.len() / 2]
    }

    #[track_caller]
    pub fn assert_finds_capacity(&mut self) {
        let (limit, servers) = (self.usual_limit(), self.servers);
        assert!((servers..=servers * 4 / 3 + 2).contains(&limit), "{limit} for {servers} servers");
    }
}

pub fn name(form: Form) -> &'static str {
    match form {
        Form::Closure => "blocking",
        Form::Future => "pending",
    }
}
