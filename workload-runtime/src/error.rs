//! Why a submission has no result.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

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
}

/// What work is called: its pipeline and workload, or a schedulable's consumer and name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) consumer: Box<str>,
    pub(crate) name: Box<str>,
    in_pipeline: bool,
}

impl Label {
    pub(crate) fn new(pipeline: &str, name: &str) -> Arc<Self> {
        Arc::new(Self { consumer: pipeline.into(), name: name.into(), in_pipeline: true })
    }

    /// For work in a lane's own queue.
    pub(crate) fn without_pipeline(consumer: &str, name: &str) -> Arc<Self> {
        Arc::new(Self { consumer: consumer.into(), name: name.into(), in_pipeline: false })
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
    QueueFull { depth: usize, limit: Obstacle },
    Evicted { depth: usize },
    HandlersBehind { undelivered: usize },
    MaxLatency(Duration),
    Deadline,
    Stale,
    NoPipeline,
    Cancelled,
    Panicked(Arc<str>),
    ShutDown,
    NoThread(io::ErrorKind),
}

/// What kept work from starting at once.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Obstacle {
    Pipeline(usize),
    Workload(usize),
    Elastic(usize),
    Tenant(usize),
    Lane(usize),
    Qualifier,
}

impl Cause {
    pub(crate) fn kind(&self) -> ErrorKind {
        match self {
            Self::QueueFull { .. } | Self::Evicted { .. } | Self::HandlersBehind { .. } => {
                ErrorKind::Rejected
            }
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
        Self { cause: Cause::NoPipeline, label: None, retry_after: None }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }

    /// The name of the pipeline that the work was submitted to. A schedulable has none.
    pub fn pipeline(&self) -> Option<&str> {
        self.label.as_deref().filter(|label| label.in_pipeline).map(|label| &*label.consumer)
    }

    /// For a refusal under load: about how long the work ahead of this one needs to clear.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    pub(crate) fn is_past_deadline(&self) -> bool {
        matches!(self.cause, Cause::Deadline)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.label.as_deref() {
            Some(label) if !label.in_pipeline => write!(f, "{label} ")?,
            Some(label) if label.name == label.consumer => write!(f, "work in pipeline {label} ")?,
            Some(Label { name, consumer, .. }) => write!(f, "{name:?} in pipeline {consumer:?} ")?,
            None => f.write_str("the request ")?,
        }
        match &self.cause {
            Cause::QueueFull { depth, limit } => {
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
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pipeline(n) => write!(f, "the pipeline is at its limit (max_concurrent = {n})"),
            Self::Workload(n) => write!(f, "the workload is at its limit (max_concurrent = {n})"),
            Self::Elastic(n) => write!(f, "the workload is at its elastic limit ({n} for now)"),
            Self::Tenant(n) => write!(f, "the tenant is at its limit (max_per_tenant = {n})"),
            Self::Lane(n) => write!(f, "the lane has no thread to spare (max_running = {n})"),
            Self::Qualifier => f.write_str("a qualifier holds it back"),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.kind())
    }
}

impl std::error::Error for Error {}

/// `TimedOut` for `Expired`, `ResourceBusy` for `Rejected` and else `Other`, with the error inside.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Expired => io::ErrorKind::TimedOut,
            ErrorKind::Rejected => io::ErrorKind::ResourceBusy,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
