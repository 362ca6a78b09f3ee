//! The table of options: their names, their kinds of value, and which attribute takes which.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attribute {
    PipelineConfig,
    StaticWorkload,
    ElasticWorkload,
    WorkloadMapping,
}

impl Attribute {
    pub(crate) const ALL: [Self; 4] =
        [Self::PipelineConfig, Self::StaticWorkload, Self::ElasticWorkload, Self::WorkloadMapping];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::PipelineConfig => "pipeline_config",
            Self::StaticWorkload => "static_workload",
            Self::ElasticWorkload => "elastic_workload",
            Self::WorkloadMapping => "workload_mapping",
        }
    }

    pub(crate) fn is_workload(self) -> bool {
        matches!(self, Self::StaticWorkload | Self::ElasticWorkload)
    }

    pub(crate) fn keys(self) -> impl Iterator<Item = Key> {
        Key::ALL.iter().copied().filter(move |key| key.attributes().contains(&self))
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`#[{}]`", self.name())
    }
}

/// What an option's value looks like.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Flag,
    FlagOrPath,
    Path,
    Text,
    Texts,
    /// A constant of the named primitive type.
    Number(&'static str),
    Duration,
    /// The name of one of `workload`'s enums, and its variants.
    Choice(&'static str, &'static [&'static str]),
}

const COUNT: Kind = Kind::Number("usize");
const LANE: Kind = Kind::Choice("Lane", &["BestEffort", "WillBlock", "CpuIntense", "WellBehaved"]);
const QUEUE: Kind =
    Kind::Choice("QueueDiscipline", &["Fifo", "Unqueued", "Priority", "Fair", "AdaptiveLifo"]);
const WHEN_FULL: Kind = Kind::Choice("WhenFull", &["Reject", "DropOldest", "Block"]);
const INVOCATION: Kind = Kind::Choice("InvocationType", &["Blocking", "NonBlocking", "Either"]);

const PIPELINE: Attribute = Attribute::PipelineConfig;
const STATIC: Attribute = Attribute::StaticWorkload;
const ELASTIC: Attribute = Attribute::ElasticWorkload;
const MAPPING: Attribute = Attribute::WorkloadMapping;

macro_rules! keys {
    ($($key:ident $name:literal $kind:expr, $example:literal, $attributes:expr;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Key {
            $($key),*
        }

        impl Key {
            pub(crate) const ALL: &[Self] = &[$(Self::$key),*];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$key => $name),* }
            }

            pub(crate) fn kind(self) -> Kind {
                match self { $(Self::$key => $kind),* }
            }

            /// The option as it might be written, for messages.
            pub(crate) fn example(self) -> &'static str {
                match self { $(Self::$key => concat!($name, $example)),* }
            }

            fn attributes(self) -> &'static [Attribute] {
                match self { $(Self::$key => &$attributes),* }
            }
        }
    };
}

keys! {
    Pipeline "pipeline" Kind::Path, " = Reports", [STATIC, ELASTIC, MAPPING];
    Workload "workload" Kind::Path, " = Exports", [MAPPING];
    Name "name" Kind::Text, " = \"reports\"", [PIPELINE, STATIC, ELASTIC];
    Description "description" Kind::Text, " = \"Renders reports\"", [PIPELINE];
    Lane "lane" LANE, " = WillBlock", [PIPELINE];
    Default "default" Kind::Flag, "", [PIPELINE];
    CoreThreads "core_threads" COUNT, " = 2", [PIPELINE];
    MaxConcurrent "max_concurrent" COUNT, " = 8", [PIPELINE, STATIC, ELASTIC];
    KeepAlive "keep_alive" Kind::Duration, " = \"60s\"", [PIPELINE];
    Queue "queue" QUEUE, " = Fair", [PIPELINE];
    MaxQueueDepth "max_queue_depth" COUNT, " = 64", [PIPELINE];
    WhenFull "when_full" WHEN_FULL, " = Block", [PIPELINE];
    MaxLatency "max_latency" Kind::Duration, " = \"250ms\"", [PIPELINE];
    MaxPerTenant "max_per_tenant" COUNT, " = 4", [PIPELINE];
    Priority "priority" Kind::Number("i32"), " = 10", [STATIC, ELASTIC];
    Weight "weight" Kind::Number("u32"), " = 2", [STATIC, ELASTIC];
    Invocation "invocation" INVOCATION, " = NonBlocking", [STATIC, ELASTIC];
    Routes "routes" Kind::Texts, " = [\"GET /api/reports\"]", [STATIC, ELASTIC, MAPPING];
    Keys "keys" Kind::Texts, " = [\"nightly\"]", [STATIC, ELASTIC, MAPPING];
    MapErr "map_err" Kind::FlagOrPath, " = ApiError::busy", [STATIC, ELASTIC];
    CloneSelf "clone_self" Kind::Flag, "", [STATIC, ELASTIC];
    MinConcurrent "min_concurrent" COUNT, " = 2", [ELASTIC];
    InitialConcurrent "initial_concurrent" COUNT, " = 4", [ELASTIC];
    TargetLatency "target_latency" Kind::Duration, " = \"50ms\"", [ELASTIC];
    OverloadIf "overload_if" Kind::Path, " = is_timeout", [ELASTIC];
    Algorithm "algorithm" Kind::Path, " = Aimd::new", [ELASTIC];
    Crate "crate" Kind::Path, " = ::renamed", Attribute::ALL;
}

impl Key {
    /// Whether the value is evaluated where the function's body is, with `Self` in scope.
    pub(crate) fn is_used_in_body(self) -> bool {
        matches!(self, Self::MapErr | Self::OverloadIf)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name())
    }
}
