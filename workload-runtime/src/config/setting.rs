//! Settings as data: the common form of attributes, builder calls, files and variables.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{InvocationType, Lane, Origin, QueueDiscipline, WhenFull};
use crate::limit::LimitAlgorithm;

/// What a workload attribute stands on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A type: the workload is reached through its routes, keys and handle.
    Type,
    /// A function that runs on a lane thread.
    Closure,
    /// A function that returns a future.
    Future,
}

/// Which pipeline or workload is meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reference {
    /// One that exists, by name or id.
    Named(String),
    /// The same, in any letter case and punctuation, as in the name of a variable.
    #[cfg_attr(not(feature = "config"), allow(dead_code))]
    Loose(String),
    /// The n-th that was declared.
    Nth(usize),
    /// A new one.
    Added(String),
    /// The same from a variable, whose name cannot spell letter case or punctuation.
    #[cfg_attr(not(feature = "config"), allow(dead_code))]
    AddedLoosely(String),
    /// A new one, from an attribute.
    Declared { name: String, id: String, form: Form },
}

impl Reference {
    /// The name of the item that it declares.
    #[cfg(feature = "config")]
    pub(crate) fn new_name(&self) -> Option<&str> {
        match self {
            Self::Added(name) | Self::AddedLoosely(name) | Self::Declared { name, .. } => {
                Some(name)
            }
            Self::Named(_) | Self::Loose(_) | Self::Nth(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Manager,
    Lane(Lane),
    Pipeline(Reference),
    Workload(Reference),
}

/// Settings for one subject.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) subject: Subject,
    pub(crate) origin: Origin,
    pub(crate) settings: Vec<(Setting, Origin)>,
}

/// A function given as a setting. Two are equal if they are the same one.
pub(crate) struct Callback<F: ?Sized>(pub(crate) Arc<F>);

pub(crate) type ThreadHook = Callback<dyn Fn() + Send + Sync>;
pub(crate) type AlgorithmFactory = Callback<dyn Fn() -> Box<dyn LimitAlgorithm> + Send + Sync>;

impl<F: ?Sized> Clone for Callback<F> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<F: ?Sized> PartialEq for Callback<F> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<F: ?Sized> fmt::Debug for Callback<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a function")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Setting {
    DefaultLane(Lane),
    /// `false` takes back what lower layers said of this pipeline.
    Default(bool),
    UnmapRoute(String),
    UnmapKey(String),
    Route(String),
    Key(String),

    MaxRunning(usize),
    StackSize(usize),
    Nice(u8),
    Watchdog(Option<Duration>),
    OnThreadStart(ThreadHook),
    OnThreadStop(ThreadHook),

    Description(String),
    Lane(Lane),
    CoreThreads(usize),
    MaxConcurrent(usize),
    KeepAlive(Duration),
    Queue(QueueDiscipline),
    MaxQueueDepth(usize),
    WhenFull(WhenFull),
    MaxLatency(Option<Duration>),
    MaxPerTenant(Option<usize>),

    Pipeline(Reference),
    Priority(i32),
    Weight(u32),
    Invocation(InvocationType),
    Elastic(bool),
    MinConcurrent(usize),
    InitialConcurrent(usize),
    TargetLatency(Option<Duration>),
    Algorithm(AlgorithmFactory),
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Decision<'a> {
    Route(&'a str),
    Key(&'a str),
    DefaultPipeline,
    Option(&'a Subject, &'static str),
}

impl Setting {
    /// The option's name in attributes and files.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::DefaultLane(_) => "default_lane",
            Self::Default(_) => "default",
            Self::UnmapRoute(_) => "unmap_routes",
            Self::UnmapKey(_) => "unmap_keys",
            Self::Route(_) => "routes",
            Self::Key(_) => "keys",
            Self::MaxRunning(_) => "max_running",
            Self::StackSize(_) => "stack_size",
            Self::Nice(_) => "nice",
            Self::Watchdog(_) => "watchdog",
            Self::OnThreadStart(_) => "on_thread_start",
            Self::OnThreadStop(_) => "on_thread_stop",
            Self::Description(_) => "description",
            Self::Lane(_) => "lane",
            Self::CoreThreads(_) => "core_threads",
            Self::MaxConcurrent(_) => "max_concurrent",
            Self::KeepAlive(_) => "keep_alive",
            Self::Queue(_) => "queue",
            Self::MaxQueueDepth(_) => "max_queue_depth",
            Self::WhenFull(_) => "when_full",
            Self::MaxLatency(_) => "max_latency",
            Self::MaxPerTenant(_) => "max_per_tenant",
            Self::Pipeline(_) => "pipeline",
            Self::Priority(_) => "priority",
            Self::Weight(_) => "weight",
            Self::Invocation(_) => "invocation",
            Self::Elastic(_) => "elastic",
            Self::MinConcurrent(_) => "min_concurrent",
            Self::InitialConcurrent(_) => "initial_concurrent",
            Self::TargetLatency(_) => "target_latency",
            Self::Algorithm(_) => "algorithm",
        }
    }

    /// What it decides. A newer setting that decides any of the same leaves it without effect.
    pub(crate) fn decides<'a>(&'a self, of: &'a Subject) -> impl Iterator<Item = Decision<'a>> {
        let own = match self {
            Self::Route(route) | Self::UnmapRoute(route) => Decision::Route(route),
            Self::Key(key) | Self::UnmapKey(key) => Decision::Key(key),
            _ => Decision::Option(of, self.name()),
        };
        [own].into_iter().chain((*self == Self::Default(true)).then_some(Decision::DefaultPipeline))
    }

    /// Whether the value is a zero that the option cannot mean.
    pub(crate) fn is_meaningless_zero(&self) -> bool {
        matches!(
            self,
            Self::StackSize(0)
                | Self::CoreThreads(0)
                | Self::MaxConcurrent(0)
                | Self::MaxPerTenant(Some(0))
                | Self::Weight(0)
                | Self::MinConcurrent(0)
                | Self::InitialConcurrent(0)
                | Self::Watchdog(Some(Duration::ZERO))
                | Self::MaxLatency(Some(Duration::ZERO))
                | Self::TargetLatency(Some(Duration::ZERO))
        )
    }
}
