//! The adaptive layer's controller: which routes share a limit, what it is, and when it refuses.
//!
//! `docs/adaptive-limits.md` explains the method. This is plain data that is told the time, in
//! seconds. It counts requests, but holds none: its caller keeps those that wait.
//!
//! | Question | Answered in |
//! |---|---|
//! | How long does a route usually take, and has it slowed? | `route`, `baseline` |
//! | Is there an overload? | `onset`, `growth` |
//! | Which routes share it? | `bottlenecks`, `membership`, `member`, `evidence` |
//! | Is load the cause, and how large is the bottleneck? | `estimator`, `cohorts`, `posterior` |
//! | What is the limit? | `limiter` |
//! | Must requests be refused? | `shedding`, and `forecast` under `observe` |
//! | Whose request starts next, and whose is refused? | `share` |
//! | How near its capacity is the service? | `capacity` |
//! | Which requests of a chain are refused? | `level`, and `cutoff` for a service further on |

mod answers;
mod backlog;
mod baseline;
mod bottleneck;
mod bottlenecks;
mod capacity;
mod cohorts;
mod controller;
mod cutoff;
mod estimator;
mod evidence;
mod forecast;
mod growth;
mod level;
mod limiter;
mod measure;
mod member;
mod members;
mod membership;
mod onset;
mod posterior;
mod reason;
mod route;
mod routes;
mod share;
mod shedding;
#[cfg(test)]
mod tests;

pub(crate) use controller::Controller;
pub(crate) use measure::InFlight;
pub(crate) use reason::{Change, ChangeReason};

/// Keys are small numbers that the caller chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RouteKey(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct BottleneckKey(usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    /// With any status.
    Answered,
    /// Its caller left, or it never ran.
    Abandoned,
}

/// A request that has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    /// When it got its slot, and how long it had waited for that.
    pub started: f64,
    pub waited: f64,
    pub fate: Fate,
    /// How long its caller was prepared to wait, if that has said so.
    pub time_allowed: Option<f64>,
    /// How long it then waited for its executor, if it computes enough to have given that a turn.
    pub executor_delay: Option<f64>,
}

/// Which route's waiting request starts next, among those of one priority under one limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    Oldest,
    Newest,
    /// The route with the least [`start_rank`](Controller::start_rank).
    Ranked,
}
