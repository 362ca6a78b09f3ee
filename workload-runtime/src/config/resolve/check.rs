//! Finds the options that contradict each other.

use workload_options::{Key, ORDERED, Order, Place};

use crate::config::{
    Form, Item, Lane, Origin, PipelinePlan, Problem, Purpose, QueueDiscipline, WhenFull,
    WorkloadPlan,
};

/// A problem at the first of `options` that was set, which mentions where the others were.
pub(super) fn conflict(item: &Item, options: &[Key], message: &str) -> Problem {
    let mut set = options.iter().filter_map(|key| Some((key.name(), item.options.origin(*key)?)));
    let origin: &Origin = set.next().map_or(&item.origin, |(_, origin)| origin);
    let elsewhere = set.filter(|(_, other)| *other != origin);
    let elsewhere: Vec<_> =
        elsewhere.map(|(name, at)| format!(" ({name} is set at {at})")).collect();
    Problem::new(origin, format!("{:?}: {message}{}", item.name, elsewhere.concat()))
}

pub(super) fn check_pipeline(item: &Item, plan: &PipelinePlan, problems: &mut Vec<Problem>) {
    let queue = plan.queue;
    if queue == QueueDiscipline::Unqueued && plan.max_queue_depth > 0 {
        let message = "queue = Unqueued keeps no queue; set max_queue_depth = 0 or choose a queue";
        problems.push(conflict(item, &[Key::MaxQueueDepth, Key::Queue], message));
    }
    if queue == QueueDiscipline::Unqueued && plan.when_full == WhenFull::DropOldest {
        let message = "queue = Unqueued has nothing for when_full = DropOldest to drop; use Reject";
        problems.push(conflict(item, &[Key::WhenFull, Key::Queue], message));
    } else if plan.max_queue_depth == 0 && plan.when_full == WhenFull::DropOldest {
        let message = "when_full = DropOldest needs a queue to drop from; raise max_queue_depth, \
                       or use Reject";
        problems.push(conflict(item, &[Key::MaxQueueDepth, Key::WhenFull], message));
    }
    if queue != QueueDiscipline::Fair && plan.max_per_tenant.is_some() {
        let message = "max_per_tenant needs queue = Fair";
        problems.push(conflict(item, &[Key::MaxPerTenant, Key::Queue], message));
    }
}

pub(super) fn check_workload(
    item: &Item,
    plan: &WorkloadPlan,
    lane: Lane,
    problems: &mut Vec<Problem>,
) {
    if plan.form == Form::Future && lane == Lane::CpuIntense {
        let message = "an async function cannot run in a CpuIntense pipeline, since it would burn \
                       its caller's executor; make it a plain fn, or choose another lane";
        problems.push(conflict(item, &[Key::Pipeline], message));
    }
    if plan.retry > 0
        && plan.form != Form::Type
        && !matches!(item.purpose, Purpose::ForWorkload { has_retry: true, .. })
    {
        let message = "a function can be repeated only if its attribute has `retry`; add \
                       `retry = 0` there if it is async, or remove retry here";
        problems.push(conflict(item, &[Key::Retry], message));
    }
    if plan.elastic.is_none() {
        for key in Key::of(&[Place::Elastic]).filter(|key| item.options.origin(*key).is_some()) {
            let name = key.name();
            let message =
                format!("{name} needs an elastic workload; make it one, or remove {name}");
            problems.push(conflict(item, &[key], &message));
        }
    }
}

/// Checks the pairs of limits whose lower one belongs to `place`.
pub(super) fn check_order(
    item: &Item,
    place: Place,
    is_running: bool,
    problems: &mut Vec<Problem>,
) {
    let applies = |order| order == Order::Always || (order == Order::AtStartUp && !is_running);
    for (low, high, _) in ORDERED.into_iter().filter(|it| it.0.is_of(place) && applies(it.2)) {
        let value = |key| item.options.get(key)?.value().magnitude();
        let Some((least, most)) = value(low).zip(value(high)).filter(|(a, b)| a > b && *b > 0)
        else {
            continue;
        };
        let (low_name, high_name) = (low.name(), high.name());
        let message = match place {
            Place::Elastic => format!("{high_name} = {most} is below {low_name} = {least}"),
            _ => format!(
                "{low_name} = {least} is above {high_name} = {most}; lower the one or raise the other"
            ),
        };
        problems.push(conflict(item, &[high, low], &message));
    }
}
