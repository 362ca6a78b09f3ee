//! The table. A row gives an option its key in attributes, files and variables, its builder method,
//! its checks and its line in `effective_config`.

use crate::Key;

/// Calls the macro `$then` with the rows. The columns are:
///
/// 1. the [`Key`], and the option's name;
/// 2. its type, and its default unless it has none or the runtime works one out;
/// 3. each [`Place`](crate::Place) where it is allowed;
/// 4. whether it can [`Change`](crate::Change) while running, and its [`Range`](crate::Range);
/// 5. an example of a value in an attribute;
/// 6. the documentation of its builder method. Without that, the method is written by hand.
///
/// New rows go at the end of their section.
#[macro_export]
macro_rules! table {
    ($then:ident) => { $then! {
        settings {
            DefaultLane default_lane [Lane] [Lane::BestEffort] [Manager] Fixed Any "WillBlock";
            UnmapRoutes unmap_routes [Texts] [] [Manager] Live Any "";
            UnmapKeys unmap_keys [Texts] [] [Manager] Live Any "";

            MaxRunning max_running [usize] [] [Lane] Live Any ""
                "The most closures that the lane runs at once, its pipelines' `core_threads` included.";
            StackSize stack_size [usize] [] [Lane] Fixed AboveZero ""
                "The stack size of the lane's threads, in bytes.";
            Nice nice [u8] [] [Lane] Fixed UpTo19 ""
                "How far the lane's threads lower their OS priority, from 0 to 19. It is 5 for \
                 `CpuIntense` and 0 for the others, and has an effect on Linux and Android only.";
            Watchdog watchdog [Option<Duration>] [None] [Lane] Live AboveZero ""
                "Reports each closure that runs longer than this as an incident. `None` is off.";
            OnThreadStart on_thread_start [ThreadHook] [] [Lane] Fixed Any ""
                "Called on each of the lane's threads before its first closure.";
            OnThreadStop on_thread_stop [ThreadHook] [] [Lane] Fixed Any ""
                "Called on each of the lane's threads that has run a closure, before it ends.";

            Pipeline pipeline [Reference] [] [Workload Mapping] Fixed Any "Reports";
            Description description [String] [] [Pipeline] Live Any "\"Renders reports\""
                "What the pipeline is for, shown in dumps and on the dashboard.";
            Lane lane [Lane] [] [Pipeline] Fixed Any "WillBlock"
                "The lane whose threads run the pipeline's closures.";
            Default default [bool] [] [Pipeline] Live Any "";
            CoreThreads core_threads [usize] [1] [Pipeline] Fixed AboveZero "2"
                "How many of the lane's threads no other pipeline can take.";
            MaxConcurrent max_concurrent [usize] [] [Pipeline Workload] Live AboveZero "8"
                "The number of slots: the most work that runs at once.";
            KeepAlive keep_alive [Duration] [Duration::from_secs(60)] [Pipeline] Live Any "\"60s\""
                "How long a thread that last served this pipeline stays idle before it ends.";
            Queue queue [QueueDiscipline] [QueueDiscipline::Fifo] [Pipeline] Fixed Any "Fair"
                "The order in which waiting work is served.";
            MaxQueueDepth max_queue_depth [usize] [1024] [Pipeline] Live Any "64"
                "How much work may wait.";
            WhenFull when_full [WhenFull] [WhenFull::Reject] [Pipeline] Live Any "Block"
                "What happens to work that finds the queue full.";
            MaxLatency max_latency [Option<Duration>] [None] [Pipeline] Live AboveZero "\"250ms\""
                "How long work may wait for a slot. `None` is for ever.";
            MaxPerTenant max_per_tenant [Option<usize>] [None] [Pipeline] Live AboveZero "4"
                "In a `Fair` queue, the most slots that one tenant holds. `None` is all of them.";

            Priority priority [i32] [0] [Workload] Live Any "10"
                "Its place in a `Priority` queue: higher goes first.";
            Weight weight [u32] [1] [Workload] Live AboveZero "2"
                "Its share of slot time in a `Fair` queue.";
            Invocation invocation [InvocationType] [InvocationType::Blocking] [Workload] Live Any "NonBlocking"
                "How strategies treat the jobs that map to it.";
            Elastic elastic [bool] [false] [Workload] Fixed Any "";
            MinConcurrent min_concurrent [usize] [1] [Elastic] Live AboveZero "2"
                "The lowest that an elastic limit goes.";
            InitialConcurrent initial_concurrent [usize] [] [Elastic] Fixed AboveZero "4"
                "Where an elastic limit starts.";
            TargetLatency target_latency [Option<Duration>] [None] [Elastic] Live AboveZero "\"50ms\""
                "The run time that an elastic limit keeps the work under.";
            Algorithm algorithm [AlgorithmFactory] [] [Elastic] Fixed Any "Aimd::new";
            Routes routes [Texts] [] [Pipeline Workload Mapping] Live Any "[\"GET /api/reports\"]"
                "Maps these routes to it.";
            Keys keys [Texts] [] [Pipeline Workload Mapping] Live Any "[\"nightly\"]"
                "Maps these keys to it.";

            Timeout timeout [Option<Duration>] [None] [Pipeline Workload] Live AboveZero "\"500ms\""
                "How long work may run before it fails as `TimedOut`. `None` is for ever.";
            Rate rate [Option<RateText>] [None] [Pipeline Workload] Live Any "\"50/s\""
                "How many calls may start in a span of time, as in `\"50/s\"`. `None` is any number.";
            Burst burst [u32] [1] [Pipeline Workload] Live AboveZero "10"
                "How many calls may start at once under `rate` or `rate_per_tenant`, after a pause.";
            RatePerTenant rate_per_tenant [Option<RateText>] [None] [Pipeline] Live Any "\"10/s\""
                "The same as `rate`, for each tenant.";
            MaxCost max_cost [Option<u64>] [None] [Pipeline Workload] Live AboveZero "512 << 20"
                "The most cost that runs at once. `None` is any amount.";
            CostRate cost_rate [Option<RateText>] [None] [Pipeline Workload] Live Any "\"90000/min\""
                "How much cost may start in a span of time. `None` is any amount.";
            Breaker breaker [bool] [false] [Workload] Live Any ""
                "Whether calls fail at once for a while, when most of the recent ones have failed.";
            BreakerOpenFor breaker_open_for [Duration] [Duration::from_secs(5)] [Workload] Live AboveZero "\"5s\""
                "How long an open breaker waits before it tries calls again.";
            BreakerMinCalls breaker_min_calls [u32] [20] [Workload] Live AboveZero "20"
                "How many calls a breaker must have seen before it opens.";
            BreakerFailurePercent breaker_failure_percent [u8] [50] [Workload] Live Percent "50"
                "The percentage of recent calls that must have failed for a breaker to open.";
            BreakerSlow breaker_slow [Option<Duration>] [None] [Workload] Live AboveZero "\"2s\""
                "A call that runs longer counts as failed to the breaker, and still returns its result.";
            Retry retry [u8] [0] [Workload] Live Any "2"
                "The most further attempts at a failed call, of an async function or a reqwest client.";
            RetryBudget retry_budget [u8] [10] [Workload] Live Percent "10"
                "The most retries, as a percentage of recent calls. A quiet workload gets a few more.";
            Observe observe [bool] [false] [Pipeline Workload] Live Any ""
                "Whether its own limits only count what they would have done, and let all work through.";

            Fleet fleet [bool] [false] [Pipeline Workload] Fixed Any ""
                "Whether its limits count over all processes of the fleet. Needs the `fleet` feature.";
            FleetFloor fleet_floor [usize] [1] [Pipeline Workload] Live Any "2"
                "The slots, and starts a second, that this process takes without the fleet's store.";
            FleetUrl fleet_url [StoreUrl] [] [Fleet] Fixed Any "";
            FleetName fleet_name [String] [] [Fleet] Fixed Any "";
        }
        attributes_only {
            Name name [String] [Pipeline Workload] "\"reports\"";
            Workload workload [Reference] [Mapping] "Exports";
            MapErr map_err [FlagOrPath] [Workload] "ApiError::busy";
            CloneSelf clone_self [bool] [Workload] "";
            OverloadIf overload_if [Reference] [Workload] "is_timeout";
            RetryIf retry_if [Reference] [Workload] "is_transient";
            Cost cost [Expression] [Workload] "body.len()";
            Partition partition [Expression] [Workload] "host";
            Crate crate [Reference] [Pipeline Workload Mapping] "::renamed";
        }
    } };
}

/// Where it is an error for one limit to be above another.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// In every source of settings.
    Always,
    /// Until the manager runs. After that, the first limit is in the past.
    AtStartUp,
    /// Within one attribute. Elsewhere, the second may be lowered alone, and caps the first.
    InAttribute,
}

/// Pairs of limits of which the first must not be above the second.
pub const ORDERED: [(Key, Key, Order); 5] = [
    (Key::CoreThreads, Key::MaxConcurrent, Order::Always),
    (Key::MaxPerTenant, Key::MaxConcurrent, Order::InAttribute),
    (Key::MinConcurrent, Key::MaxConcurrent, Order::Always),
    (Key::InitialConcurrent, Key::MaxConcurrent, Order::InAttribute),
    (Key::MinConcurrent, Key::InitialConcurrent, Order::AtStartUp),
];
