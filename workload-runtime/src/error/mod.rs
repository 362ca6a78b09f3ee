//! Why a submission has no result.

mod limit;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use workload_options::Rate;

pub use limit::Limit;

/// Why a submission produced no result. The message names the pipeline and the limit that was hit.
#[derive(Clone)]
pub struct Error {
    cause: Cause,
    label: Option<Arc<Label>>,
    retry_after: Option<Duration>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pipeline had no room, or gave this work's place to other work.
    Rejected,
    /// The work waited past `max_latency` or its deadline, or was shed as stale.
    Expired,
    /// The request matches no mapping, and no pipeline is the default.
    NoPipeline,
    /// The work was withdrawn before it started.
    Cancelled,
    /// The work panicked.
    Panicked,
    /// The manager is shutting down or has shut down.
    ShutDown,
    /// The OS refused to start a thread for the work.
    NoThread,
    /// A rate would have kept the work waiting for too long.
    RateLimited,
    /// Most recent calls have failed, so the breaker lets none through for now.
    BreakerOpen,
    /// The work ran for longer than its `timeout`.
    TimedOut,
}

/// What work is called: its pipeline and workload, or a schedulable's consumer and name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) consumer: Box<str>,
    pub(crate) name: Box<str>,
    kind: LabelKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LabelKind {
    Lane,
    Pipeline,
    Workload,
}

impl Label {
    pub(crate) fn new(pipeline: &str, name: &str) -> Arc<Self> {
        Arc::new(Self { consumer: pipeline.into(), name: name.into(), kind: LabelKind::Pipeline })
    }

    pub(crate) fn of_workload(pipeline: &str, name: &str) -> Arc<Self> {
        Arc::new(Self { consumer: pipeline.into(), name: name.into(), kind: LabelKind::Workload })
    }

    /// For work in a lane's own queue.
    pub(crate) fn without_pipeline(consumer: &str, name: &str) -> Arc<Self> {
        Arc::new(Self { consumer: consumer.into(), name: name.into(), kind: LabelKind::Lane })
    }

    pub(crate) fn renamed(&self, name: &str) -> Arc<Self> {
        Arc::new(Self { name: name.into(), consumer: self.consumer.clone(), ..*self })
    }

    pub(crate) fn write(f: &mut fmt::Formatter<'_>, consumer: &str, name: &str) -> fmt::Result {
        if name != consumer {
            write!(f, "{name:?} in ")?;
        }
        write!(f, "{consumer:?}")
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::write(f, &self.consumer, &self.name)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Cause {
    QueueFull {
        /// `None` if it was not to wait.
        depth: Option<usize>,
        limit: Limit,
    },
    Evicted {
        depth: usize,
    },
    HandlersBehind {
        undelivered: usize,
    },
    MaxLatency(Duration),
    Deadline,
    Stale,
    NoPipeline,
    Cancelled,
    Panicked(Arc<str>),
    ShutDown,
    NoThread(io::ErrorKind),
    RateLimited {
        limit: Limit,
        /// Whether the rate is a fleet's.
        is_shared: bool,
    },
    BreakerOpen,
    TimedOut(Duration),
    TooCostly {
        cost: u64,
        max_cost: u64,
    },
    /// Paying it off would hold up all other work for too long.
    TooCostlyForRate {
        most: u64,
        rate: Rate,
    },
    /// It does not fit beside the cost that its waiting ancestor holds.
    NestedCost {
        max_cost: u64,
    },
    RouteOverloaded {
        limit: usize,
    },
    /// A service that its route calls refuses all requests of its rank.
    RefusedDownstream,
    BodiesWaiting {
        max_bytes: usize,
    },
    /// Its body may be keeping the work that it waits for from getting theirs.
    UnreadBody,
}

impl Cause {
    pub(crate) fn kind(&self) -> ErrorKind {
        match self {
            Self::QueueFull { .. }
            | Self::Evicted { .. }
            | Self::HandlersBehind { .. }
            | Self::TooCostly { .. }
            | Self::TooCostlyForRate { .. }
            | Self::NestedCost { .. }
            | Self::UnreadBody
            | Self::RefusedDownstream
            | Self::BodiesWaiting { .. }
            | Self::RouteOverloaded { .. } => ErrorKind::Rejected,
            Self::RateLimited { .. } => ErrorKind::RateLimited,
            Self::BreakerOpen => ErrorKind::BreakerOpen,
            Self::TimedOut(_) => ErrorKind::TimedOut,
            Self::MaxLatency(_) | Self::Deadline | Self::Stale => ErrorKind::Expired,
            Self::NoPipeline => ErrorKind::NoPipeline,
            Self::Cancelled => ErrorKind::Cancelled,
            Self::Panicked(_) => ErrorKind::Panicked,
            Self::ShutDown => ErrorKind::ShutDown,
            Self::NoThread(_) => ErrorKind::NoThread,
        }
    }
}

impl Error {
    pub(crate) fn new(cause: Cause, label: Arc<Label>, retry_after: Option<Duration>) -> Self {
        Self { cause, label: Some(label), retry_after }
    }

    pub(crate) fn no_pipeline() -> Self {
        Self::of_request(Cause::NoPipeline)
    }

    /// For a request that is in no pipeline's hands.
    pub(crate) fn of_request(cause: Cause) -> Self {
        Self { cause, label: None, retry_after: None }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }

    /// The name of the pipeline that the work was submitted to. A schedulable has none.
    pub fn pipeline(&self) -> Option<&str> {
        self.label
            .as_deref()
            .filter(|label| label.kind != LabelKind::Lane)
            .map(|label| &*label.consumer)
    }

    /// The name of the workload, unless the work was submitted to a pipeline or a lane itself.
    pub fn workload(&self) -> Option<&str> {
        self.label
            .as_deref()
            .filter(|label| label.kind == LabelKind::Workload)
            .map(|label| &*label.name)
    }

    /// The limit that the work hit. Where the queue was full, it is what kept the work from starting.
    pub fn limit(&self) -> Option<Limit> {
        Some(match self.cause {
            Cause::QueueFull { limit, .. } | Cause::RateLimited { limit, .. } => limit,
            Cause::Evicted { depth } => Limit::QueueDepth(depth),
            Cause::MaxLatency(wait) => Limit::MaxLatency(wait),
            Cause::Deadline => Limit::Deadline,
            Cause::BreakerOpen => Limit::Breaker,
            Cause::TimedOut(time) => Limit::Timeout(time),
            Cause::TooCostly { max_cost, .. } | Cause::NestedCost { max_cost } => {
                Limit::Cost(max_cost)
            }
            Cause::TooCostlyForRate { rate, .. } => Limit::CostRate(rate),
            Cause::RouteOverloaded { limit } => Limit::RouteSlots(limit),
            Cause::BodiesWaiting { max_bytes } => Limit::WaitingBytes(max_bytes),
            _ => return None,
        })
    }

    /// For a refusal under load: about how long the work ahead of this one needs to clear.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether the same submission could succeed later.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(
            self.cause,
            Cause::Evicted { .. }
                | Cause::MaxLatency(_)
                | Cause::Stale
                | Cause::BreakerOpen
                | Cause::RouteOverloaded { .. }
        )
    }

    pub(crate) fn is_past_deadline(&self) -> bool {
        matches!(self.cause, Cause::Deadline)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.label.as_deref() {
            Some(label) if label.kind == LabelKind::Lane => write!(f, "{label} ")?,
            Some(label) if label.name == label.consumer => write!(f, "work in pipeline {label} ")?,
            Some(Label { name, consumer, .. }) => write!(f, "{name:?} in pipeline {consumer:?} ")?,
            None => f.write_str("the request ")?,
        }
        match &self.cause {
            Cause::QueueFull { depth: None, limit } => {
                write!(f, "was rejected: {}", limit.explain(false))
            }
            Cause::QueueFull { depth: Some(depth), limit } => {
                let limit = limit.explain(false);
                write!(f, "was rejected: {limit} and the queue is full (max_queue_depth = {depth})")
            }
            Cause::Evicted { depth } => {
                write!(f, "was evicted from the full queue (max_queue_depth = {depth})")
            }
            Cause::HandlersBehind { undelivered } => {
                write!(f, "was rejected: {undelivered} errors are waiting for slow error handlers")
            }
            Cause::MaxLatency(limit) => {
                write!(f, "expired waiting for a slot (max_latency = {limit:?})")
            }
            Cause::Deadline => f.write_str("expired: its deadline passed before it could start"),
            Cause::Stale => f.write_str("expired: it was shed from a standing AdaptiveLifo queue"),
            Cause::NoPipeline => {
                f.write_str("matches no route or key: map it, or mark one pipeline `default`")
            }
            Cause::Cancelled => f.write_str("was cancelled before it started"),
            Cause::Panicked(message) => write!(f, "panicked: {message:?}"),
            Cause::ShutDown => f.write_str("was refused: the manager is shut down"),
            Cause::NoThread(error) => write!(f, "got no thread from the OS: {error}"),
            Cause::RateLimited { limit, is_shared } => {
                write!(f, "would wait too long: {}", limit.explain(*is_shared))
            }
            Cause::BreakerOpen => f.write_str("was refused: its breaker is open"),
            Cause::TimedOut(limit) => write!(f, "ran too long (timeout = {limit:?})"),
            Cause::TooCostly { cost, max_cost } => {
                write!(f, "was rejected: its cost of {cost} can never fit (max_cost = {max_cost})")
            }
            Cause::TooCostlyForRate { most, rate } => write!(
                f,
                "was rejected: its cost is above {most}, the most for one call under \
                 cost_rate = \"{rate}\"; split it, or allow more with max_cost"
            ),
            Cause::UnreadBody => f.write_str(
                "was rejected: its unread HTTP/2 body may be stalling the requests that hold the \
                 slots; give the layer axum's or tonic's body, which it can read meanwhile",
            ),
            Cause::NestedCost { max_cost } => write!(
                f,
                "was rejected: its cost does not fit, and the work that waits for it holds some \
                 (max_cost = {max_cost})"
            ),
            Cause::BodiesWaiting { max_bytes } => write!(
                f,
                "was rejected: there is no room for its body while it waits (max_waiting_bytes = {max_bytes})"
            ),
            Cause::RefusedDownstream => {
                f.write_str("was rejected: a service that its route calls is overloaded")
            }
            Cause::RouteOverloaded { limit } => {
                write!(f, "was rejected: its route is overloaded (a limit of {limit} for now)")
            }
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.kind())
    }
}

impl std::error::Error for Error {}

/// `TimedOut` for `Expired` and `TimedOut`, `ResourceBusy` for `Rejected`, `RateLimited` and
/// `BreakerOpen`, and else `Other`, with the error inside.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Expired | ErrorKind::TimedOut => io::ErrorKind::TimedOut,
            ErrorKind::Rejected | ErrorKind::RateLimited | ErrorKind::BreakerOpen => {
                io::ErrorKind::ResourceBusy
            }
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
