//! What is done to both sides, and what is compared.

use std::time::Duration;

use workload::{ErrorKind, WhenFull};

/// The place of a submission in the order of all submissions.
pub type Id = usize;

/// All times are counted in these.
pub const TICK: Duration = Duration::from_millis(40);

pub const WORKLOADS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
pub enum Step {
    Submit(Request),
    /// Running work returns. Its running children are no longer awaited by it.
    Finish(Id),
    Panic(Id),
    /// Cancels a closure that waits, or drops a future that waits or runs.
    Cancel(Id),
    Tick,
    Retune(Limits),
    /// The time-out falls in the middle of this tick from now. Zero is at once.
    ShutDown(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The running work that submits it, and awaits it from then on.
    pub parent: Option<Id>,
    pub is_closure: bool,
    pub workload: usize,
    pub tenant: u8,
    pub priority: i32,
    /// Ticks until its deadline.
    pub timeout: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub slots: usize,
    pub threads: usize,
    pub workloads: [usize; 3],
    pub per_tenant: Option<usize>,
    pub depth: usize,
    pub when_full: WhenFull,
    pub max_latency: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Waiting,
    Running,
    Completed,
    Failed(ErrorKind),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub states: Vec<State>,
    pub figures: Figures,
}

/// From `stats()` and the lane.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub slots: usize,
    pub threads: usize,
    pub workloads: [usize; 3],
    pub queued: usize,
    pub blocked: usize,
    pub submitted: u64,
    /// Completed, rejected, expired, cancelled and panicked.
    pub outcomes: [u64; 5],
}

impl View {
    pub fn difference(&self, seen: &Self) -> String {
        let pairs = self.states.iter().zip(&seen.states).enumerate();
        let states = pairs.filter(|(_, (a, b))| a != b);
        let states: String =
            states.map(|(id, (a, b))| format!("{id} could be {a:?}, but is {b:?}\n")).collect();
        format!("{states}model: {:?}\nseen:  {:?}", self.figures, seen.figures)
    }
}
