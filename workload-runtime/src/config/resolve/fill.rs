//! Fills in defaults, and finds the options that contradict each other.

use std::collections::HashMap;
use std::time::Duration;

use super::merge::{Claim, Merged, Owner};
use crate::config::items::Options;
use crate::config::{
    ElasticPlan, Form, InvocationType, Item, Lane, LanePlan, Mapping, Origin, PipelinePlan, Plan,
    Problem, QueueDiscipline, Reference, Setting, Target, WhenFull, WorkloadPlan,
};
use crate::cpus;
use crate::index::{PipelineIndex, WorkloadIndex};

pub(super) const ELASTIC_OPTIONS: [&str; 4] =
    ["min_concurrent", "initial_concurrent", "target_latency", "algorithm"];

macro_rules! get {
    ($options:expr, $variant:ident) => {
        $options.values().find_map(|(setting, _)| match setting {
            Setting::$variant(value) => Some(Clone::clone(value)),
            _ => None,
        })
    };
}

pub(super) fn fill(merged: Merged, running: Option<&Plan>, problems: &mut Vec<Problem>) -> Plan {
    let Merged { options, lanes, mut pipelines, mut workloads, defaults, mappings, .. } = merged;
    let default_lane = get!(options, DefaultLane).unwrap_or(Lane::BestEffort);
    for item in pipelines.iter_mut() {
        item.target.pipeline.lane = get!(item.options, Lane).unwrap_or(default_lane);
    }
    let labels = labels(&pipelines);
    let mut lane_plans = Lane::ALL.map(|lane| {
        let members = pipelines.iter_mut().zip(&labels);
        let members = members.filter(|(item, _)| item.target.lane() == lane).collect();
        let running = running.map(|plan| &plan.lanes[lane.index()]);
        lane_plan(lane, &lanes[lane.index()], members, running, problems)
    });
    let default_pipeline = default_pipeline(&defaults, &pipelines, problems);
    let is_running = running.is_some();
    place_workloads(
        &mut workloads,
        &pipelines,
        default_pipeline,
        &mut lane_plans,
        is_running,
        problems,
    );

    let mappings = mappings.into_iter().map(|(pattern, Claim { owner, layer, origin })| {
        let target = match owner {
            Owner::Pipeline(index) => Some(pipelines[index].target),
            Owner::Workload(index) => Some(workloads[index].target),
            Owner::Manager | Owner::Lane(_) => None,
        };
        Mapping { pattern, target, layer, origin }
    });
    Plan {
        default_lane,
        default_pipeline,
        options,
        mappings: mappings.collect(),
        lanes: lane_plans,
        lane_options: lanes,
        pipelines,
        workloads,
    }
}

/// Names, or ids where a name is shared.
fn labels(items: &[Item]) -> Vec<String> {
    let mut uses = HashMap::<&str, usize>::new();
    for item in items {
        *uses.entry(&item.name).or_default() += 1;
    }
    items
        .iter()
        .map(|item| if uses[&*item.name] == 1 { &item.name } else { &item.id })
        .cloned()
        .collect()
}

fn default_shared_part(lane: Lane) -> usize {
    let cpus = cpus::count();
    match lane {
        Lane::CpuIntense | Lane::WellBehaved => cpus,
        Lane::WillBlock => 512,
        Lane::BestEffort => (4 * cpus).max(32),
    }
}

fn lane_plan(
    lane: Lane,
    options: &Options,
    members: Vec<(&mut Item, &String)>,
    running: Option<&LanePlan>,
    problems: &mut Vec<Problem>,
) -> LanePlan {
    let core = |item: &Item| get!(item.options, CoreThreads).unwrap_or(1);
    let reserved = members.iter().map(|(item, _)| core(item)).fold(0, usize::saturating_add);
    let max_running = get!(options, MaxRunning)
        .unwrap_or_else(|| reserved.saturating_add(default_shared_part(lane)));
    // While running, a low cap is a throttle, and leaves the default limits as they were.
    let shared_part = running.map_or(max_running.saturating_sub(reserved), |it| it.shared_part);
    if max_running < reserved && running.is_none() {
        let list =
            members.iter().map(|(it, name)| format!("{name:?} {} ({})", core(it), it.origin));
        let message = format!(
            "max_running = {max_running} of lane {lane} is below the {reserved} core_threads of its \
             pipelines: {}; raise it, or lower theirs",
            list.collect::<Vec<_>>().join(", ")
        );
        problems.push(Problem::new(&options["max_running"].1, message));
    }

    let own_queue = PipelinePlan {
        is_lanes_own: true,
        core_threads: 0,
        max_queue_depth: usize::MAX,
        ..pipeline_plan(&lane.to_string(), &Options::new(), usize::MAX)
    };
    let mut pipelines = vec![own_queue];
    for (item, label) in members {
        item.target.pipeline.index = PipelineIndex::new(pipelines.len());
        let plan = pipeline_plan(label, &item.options, shared_part);
        check_pipeline(item, &plan, problems);
        pipelines.push(plan);
    }
    LanePlan {
        lane,
        max_running,
        shared_part,
        stack_size: get!(options, StackSize),
        nice: get!(options, Nice).unwrap_or(if lane == Lane::CpuIntense { 5 } else { 0 }),
        watchdog: get!(options, Watchdog).flatten(),
        on_thread_start: get!(options, OnThreadStart),
        on_thread_stop: get!(options, OnThreadStop),
        pipelines,
    }
}

fn pipeline_plan(label: &str, options: &Options, shared_part: usize) -> PipelinePlan {
    let core_threads = get!(options, CoreThreads).unwrap_or(1);
    let queue = get!(options, Queue).unwrap_or(QueueDiscipline::Fifo);
    let max_concurrent = get!(options, MaxConcurrent).unwrap_or(shared_part.max(core_threads));
    PipelinePlan {
        label: label.to_owned(),
        is_lanes_own: false,
        description: get!(options, Description).unwrap_or_default(),
        core_threads,
        max_concurrent,
        keep_alive: get!(options, KeepAlive).unwrap_or(Duration::from_secs(60)),
        queue,
        max_queue_depth: get!(options, MaxQueueDepth)
            .unwrap_or(if queue == QueueDiscipline::Unqueued { 0 } else { 1024 }),
        when_full: get!(options, WhenFull).unwrap_or(WhenFull::Reject),
        max_latency: get!(options, MaxLatency).flatten(),
        max_per_tenant: get!(options, MaxPerTenant).flatten(),
        workloads: vec![workload_plan(label, Form::Type, &Options::new(), max_concurrent)],
    }
}

fn workload_plan(label: &str, form: Form, options: &Options, slots: usize) -> WorkloadPlan {
    let max_concurrent = get!(options, MaxConcurrent);
    let max = max_concurrent.unwrap_or(slots).min(slots);
    let elastic = get!(options, Elastic).unwrap_or(false).then(|| ElasticPlan {
        min: get!(options, MinConcurrent).unwrap_or(1).min(max),
        max,
        initial: get!(options, InitialConcurrent),
        target_latency: get!(options, TargetLatency).flatten(),
        algorithm: get!(options, Algorithm),
    });
    WorkloadPlan {
        label: label.to_owned(),
        form,
        max_concurrent,
        priority: get!(options, Priority).unwrap_or(0),
        weight: get!(options, Weight).unwrap_or(1),
        invocation: get!(options, Invocation).unwrap_or(InvocationType::Blocking),
        elastic,
    }
}

/// A problem at the first of `options` that was set, which mentions where the others were.
fn conflict(item: &Item, options: &[&str], message: &str) -> Problem {
    let mut set = options.iter().filter_map(|name| Some((name, &item.options.get(name)?.1)));
    let origin: &Origin = set.next().map_or(&item.origin, |(_, origin)| origin);
    let elsewhere = set.filter(|(_, other)| *other != origin);
    let elsewhere: Vec<_> =
        elsewhere.map(|(name, at)| format!(" ({name} is set at {at})")).collect();
    Problem::new(origin, format!("{:?}: {message}{}", item.name, elsewhere.concat()))
}

fn check_pipeline(item: &Item, plan: &PipelinePlan, problems: &mut Vec<Problem>) {
    let PipelinePlan { core_threads, max_concurrent, queue, .. } = *plan;
    if core_threads > max_concurrent {
        let message = format!(
            "core_threads = {core_threads} is above max_concurrent = {max_concurrent}; lower the \
             one or raise the other"
        );
        problems.push(conflict(item, &["max_concurrent", "core_threads"], &message));
    }
    if queue == QueueDiscipline::Unqueued && plan.max_queue_depth > 0 {
        let message = "queue = Unqueued keeps no queue; set max_queue_depth = 0 or choose a queue";
        problems.push(conflict(item, &["max_queue_depth", "queue"], message));
    }
    if queue == QueueDiscipline::Unqueued && plan.when_full == WhenFull::DropOldest {
        let message = "queue = Unqueued has nothing for when_full = DropOldest to drop; use Reject";
        problems.push(conflict(item, &["when_full", "queue"], message));
    } else if plan.max_queue_depth == 0 && plan.when_full == WhenFull::DropOldest {
        let message = "when_full = DropOldest needs a queue to drop from; raise max_queue_depth, \
                       or use Reject";
        problems.push(conflict(item, &["max_queue_depth", "when_full"], message));
    }
    if queue != QueueDiscipline::Fair && plan.max_per_tenant.is_some() {
        let message = "max_per_tenant needs queue = Fair";
        problems.push(conflict(item, &["max_per_tenant", "queue"], message));
    }
}

fn check_workload(
    item: &Item,
    plan: &WorkloadPlan,
    lane: Lane,
    is_running: bool,
    problems: &mut Vec<Problem>,
) {
    if plan.form == Form::Future && lane == Lane::CpuIntense {
        let message = "an async function cannot run in a CpuIntense pipeline, since it would burn \
                       its caller's executor; make it a plain fn, or choose another lane";
        problems.push(conflict(item, &["pipeline"], message));
    }
    if plan.elastic.is_none() {
        for name in ELASTIC_OPTIONS.into_iter().filter(|name| item.options.contains_key(name)) {
            let message =
                format!("{name} needs an elastic workload; make it one, or remove {name}");
            problems.push(conflict(item, &[name], &message));
        }
    }
    // A lowered maximum only caps `initial_concurrent`, which matters for a moment.
    let min = get!(item.options, MinConcurrent).unwrap_or(1);
    // Once running, the first limit is past, and cannot be changed to suit a new minimum.
    let initial = get!(item.options, InitialConcurrent).filter(|_| !is_running);
    for (name, value) in [("max_concurrent", plan.max_concurrent), ("initial_concurrent", initial)]
    {
        if let Some(value) = value.filter(|value| *value < min) {
            let message = format!("{name} = {value} is below min_concurrent = {min}");
            problems.push(conflict(item, &[name, "min_concurrent"], &message));
        }
    }
}

fn default_pipeline(
    claims: &[Claim],
    pipelines: &[Item],
    problems: &mut Vec<Problem>,
) -> Option<Target> {
    let top = claims.last()?.layer;
    let mut rivals = claims.iter().filter(|claim| claim.layer == top).filter_map(|claim| {
        let Owner::Pipeline(index) = claim.owner else { return None };
        Some((&pipelines[index], &claim.origin))
    });
    let (first, first_origin) = rivals.next()?;
    for (other, origin) in rivals.filter(|(other, _)| other.target != first.target) {
        let message = format!(
            "{:?} and {:?} ({first_origin}) are both the default pipeline; keep one, or choose \
             with the builder's default_pipeline",
            other.name, first.name
        );
        problems.push(Problem::new(origin, message));
    }
    Some(first.target)
}

fn place_workloads(
    workloads: &mut [Item],
    pipelines: &[Item],
    default_pipeline: Option<Target>,
    lanes: &mut [LanePlan; 4],
    is_running: bool,
    problems: &mut Vec<Problem>,
) {
    let labels = labels(workloads);
    for (item, label) in workloads.iter_mut().zip(labels) {
        let home = match (get!(item.options, Pipeline), default_pipeline) {
            (Some(Reference::Nth(index)), _) => pipelines[index].target,
            (Some(_), _) => item.target,
            (None, Some(default)) => default,
            (None, None) => {
                let message = "the workload names no pipeline and there is no default one; give \
                               it `pipeline = ...`, or mark a pipeline `default`";
                problems.push(conflict(item, &[], message));
                item.target
            }
        };
        let pipeline = &mut lanes[home.lane().index()].pipelines[home.pipeline.index];
        let plan = workload_plan(&label, item.form, &item.options, pipeline.max_concurrent);
        check_workload(item, &plan, home.lane(), is_running, problems);
        item.target = Target { workload: WorkloadIndex::new(pipeline.workloads.len()), ..home };
        pipeline.workloads.push(plan);
    }
}
