//! The defaults that depend on why a pipeline exists.

use std::time::Duration;

use workload_options::Key;

use crate::config::{
    Form, Item, Lane, Options, Purpose, QueueDiscipline, Reference, Setting, option,
};

/// The slots of the pipeline that an async function declares for itself.
const ASYNC_SLOTS: usize = 1024;
/// A workload's own pipeline has room for at least this many partitions that are full.
const FULL_PARTITIONS: usize = 16;

pub(super) fn apply_purposes(pipelines: &mut [Item], workloads: &mut [Item]) {
    for workload in workloads {
        if let Some(Reference::Nth(place)) = option!(workload.options, Pipeline)
            && let pipeline = &mut pipelines[place]
            && let Purpose::ForWorkload { is_partitioned, .. } = pipeline.purpose
            && pipeline.id == workload.id
        {
            // With partitions, the workload's limit is that of one, and must not be that of all.
            let slots = workload.options.get(Key::MaxConcurrent).filter(|_| !is_partitioned);
            slots.into_iter().for_each(|slots| pipeline.options.default_to(slots));
            // They are one item to the user, so either's `observe` is the other's default.
            let explicit =
                |it: &Options| it.origin(Key::Observe).and_then(|_| it.get(Key::Observe));
            explicit(&workload.options).into_iter().for_each(|it| pipeline.options.default_to(it));
            explicit(&pipeline.options).into_iter().for_each(|it| workload.options.default_to(it));
        }
    }
    for Item { purpose, options, .. } in pipelines {
        match purpose {
            Purpose::Adaptive => of_adaptive(options),
            Purpose::ForWorkload { form: Form::Future, .. } => {
                options.default_to(Setting::CoreThreads(0));
                options.default_to(Setting::MaxConcurrent(ASYNC_SLOTS));
            }
            Purpose::ForWorkload { .. } | Purpose::Shared => {}
        }
    }
}

/// The slots of a workload's own pipeline for all partitions together, unless the user has chosen its `slots`.
/// Any workload can be given partitions, by a handle or a layer.
pub(super) fn slots_if_split(
    pipeline: &Item,
    workload: &Item,
    slots: usize,
    threads: usize,
) -> Option<usize> {
    let Purpose::ForWorkload { form, .. } = pipeline.purpose else { return None };
    let each = option!(workload.options, MaxConcurrent).unwrap_or(slots).min(slots);
    let all = match form {
        Form::Closure => threads,
        Form::Future | Form::Type => each.saturating_mul(FULL_PARTITIONS).max(ASYNC_SLOTS),
    };
    let is_derived =
        pipeline.id == workload.id && pipeline.options.origin(Key::MaxConcurrent).is_none();
    (is_derived && slots > 0).then_some(all.max(slots))
}

/// Its routes find their own limits. These only stand behind them.
fn of_adaptive(options: &mut Options) {
    if option!(options, Queue).is_some_and(|queue| queue == QueueDiscipline::Unqueued) {
        options.default_to(Setting::MaxQueueDepth(0));
    }
    // The layer bounds its own waits in service times, which can be longer than any fixed bound.
    // Nothing does that for a limit that the user has set.
    let fixed = [
        Key::MaxConcurrent,
        Key::MaxPerTenant,
        Key::MaxCost,
        Key::Rate,
        Key::RatePerTenant,
        Key::CostRate,
    ];
    if fixed.into_iter().any(|key| options.origin(key).is_some()) {
        options.default_to(Setting::MaxLatency(Some(Duration::from_secs(10))));
    }
    [
        Setting::Description("Requests that map to nothing".to_owned()),
        Setting::Lane(Lane::BestEffort),
        Setting::CoreThreads(0),
        Setting::MaxConcurrent(1_000_000),
        Setting::Queue(QueueDiscipline::Priority),
        Setting::MaxQueueDepth(100_000),
    ]
    .into_iter()
    .for_each(|setting| options.default_to(setting));
}
