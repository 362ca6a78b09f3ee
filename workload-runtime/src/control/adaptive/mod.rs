//! The adaptive layer's controller: which routes share a limit, what it is, and when it refuses.
//!
//! `docs/adaptive-limits.md` outlines the method. This is plain data that is told the time, in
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
//!
//! # The method
//!
//! There is no limit until a backlog grows. Until then it only counts each route's requests, and learns
//! how long they usually take.
//!
//! 1. **Notice.** A backlog keeps growing while throughput does not. Or far more requests are overdue than
//!    usual. In a chain, it is enough that they have slowed, and take an eighth of their deadline.
//! 2. **Group.** The routes that show it get one limit on their requests in flight. It starts just above
//!    the backlog. A route joins when it slows with them. It leaves when its latency does not follow
//!    theirs, or when it lasts far longer, as a long poll does.
//! 3. **Estimate.** Two things are unknown. The *size* is how many requests the bottleneck works on at
//!    once. The *slowdown* is how much slower than usual they are without a queue. Each round of requests
//!    makes some pairs of these more likely, by Bayes' rule.
//! 4. **Hold.** The limit is 2.1 times the size. Where callers give up, it is low enough for answers to
//!    come in time. While no size shows, the limit keeps rising.
//! 5. **Dip.** If requests wait and the slowdown is unclear, the limit goes under the size. That shows the
//!    latency without a queue.
//! 6. **Flush.** If most callers give up while their requests run, their work may go on unseen. One request
//!    at a time starts, until one is answered.
//! 7. **Let go.** A limit on a real bottleneck goes once it has held nothing back for eight latencies and
//!    two seconds. Any other goes sooner. A latency that load did not cause is no sign of an overload
//!    again, for some minutes.
//!
//! # When it refuses
//!
//! It refuses when both of these hold:
//!
//! - Load is the cause, with a chance of 99%. Once the queue is long, 80% is enough. Unless more arrive
//!   than usual, the limit must also have held steady for three latencies.
//! - The queue keeps growing, even under a limit that costs no throughput.
//!
//! It also refuses when over a tenth of the callers give up or reach their deadline, since those are lost
//! either way.
//!
//! Under `observe`, no experiment can be made. So the best throughput since the backlog began stands for
//! the capacity, and arrivals that keep outrunning it are counted as refusals.
//!
//! # Who is served
//!
//! While it refuses, the queue holds about one service time of work. It shrinks to that over a few seconds,
//! and only while more arrive than are served, so a short overload loses less. If callers give up, it
//! shrinks at once. While a lower priority is refused, a higher one may have a longer queue. Within a
//! priority, routes come in this order:
//!
//! 1. Routes whose arrivals have not risen, when those of others have.
//! 2. Light routes. Those that have had little of the bottleneck's time start early, and those that ask for
//!    little are refused late.
//! 3. Routes with the fewest requests queued behind the limit. This keeps two bottlenecks busy even under
//!    one limit.
//!
//! Until it refuses, only one start in four goes by this order. The others go to the oldest request, or to
//! the newest once callers give up.
//!
//! # In a busy process
//!
//! Threads that count their requests apart (`admission::bypass`) hand them in every 5 ms or 256 requests.
//! The controller then judges a sample of their latencies.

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
