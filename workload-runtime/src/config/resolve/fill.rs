//! Fills in defaults, and puts each pipeline in its lane and each workload in its pipeline.

use std::collections::HashMap;

use workload_options::{Key, Place};

use super::check::{check_order, check_pipeline, check_workload, conflict};
use super::defaults::{apply_purposes, slots_if_split};
use super::fleet;
use super::merge::{Merged, Owner, RouteClaim};
use crate::config::{
    BreakerOptions, ElasticPlan, Form, Item, Lane, LanePlan, Mapping, Options, PipelinePlan, Plan,
    Problem, Purpose, QueueDiscipline, Quotas, Reference, Setting, Target, WorkloadPlan, option,
};
use crate::cpus;
use crate::index::{PipelineIndex, WorkloadIndex};

/// The value of an option that has a default.
macro_rules! get {
    ($options:expr, $key:ident) => {
        option!($options, $key).expect("it has a default")
    };
}

pub(super) fn fill(merged: Merged, running: Option<&Plan>, problems: &mut Vec<Problem>) -> Plan {
    let Merged { options, mut lanes, mut pipelines, mut workloads, defaults, mappings, .. } =
        merged;
    let default_lane = get!(options, DefaultLane);
    apply_purposes(&mut pipelines, &mut workloads);
    for item in pipelines.iter_mut() {
        item.options.default_to(Setting::Lane(default_lane));
        item.target.pipeline.lane = get!(item.options, Lane);
    }
    let labels = labels(&pipelines);
    let mut lane_plans = Lane::ALL.map(|lane| {
        let members = pipelines.iter_mut().zip(&labels);
        let members = members.filter(|(item, _)| item.target.lane() == lane).collect();
        let running = running.map(|plan| &plan.lanes[lane.index()]);
        lane_plan(lane, &mut lanes[lane.index()], members, running, problems)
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

    let has_fleet = fleet::plan(&options, [&pipelines, &workloads], &mut lane_plans, problems);

    let mappings = mappings.into_iter().map(|(pattern, RouteClaim { owner, layer, origin })| {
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
        adaptive_pipeline: pipelines.last().expect("the built-in one is last").target,
        options,
        has_fleet,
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
    options: &mut Options,
    members: Vec<(&mut Item, &String)>,
    running: Option<&LanePlan>,
    problems: &mut Vec<Problem>,
) -> LanePlan {
    let core = |item: &Item| get!(item.options, CoreThreads);
    let reserved = members.iter().map(|(item, _)| core(item)).fold(0, usize::saturating_add);
    options.default_to(Setting::MaxRunning(reserved.saturating_add(default_shared_part(lane))));
    options.default_to(Setting::Nice(if lane == Lane::CpuIntense { 5 } else { 0 }));
    let max_running = get!(options, MaxRunning);
    // While running, a low cap is a throttle, and leaves the default limits as they were.
    let shared_part = running.map_or(max_running.saturating_sub(reserved), |it| it.shared_part);
    if let Some(origin) =
        options.origin(Key::MaxRunning).filter(|_| max_running < reserved && running.is_none())
    {
        let list =
            members.iter().map(|(it, name)| format!("{name:?} {} ({})", core(it), it.origin));
        let message = format!(
            "max_running = {max_running} of lane {lane} is below the {reserved} core_threads of its \
             pipelines: {}; raise it, or lower theirs",
            list.collect::<Vec<_>>().join(", ")
        );
        problems.push(Problem::new(origin, message));
    }

    let own_queue = PipelinePlan {
        is_lanes_own: true,
        core_threads: 0,
        max_queue_depth: usize::MAX,
        ..pipeline_plan(&lane.to_string(), &mut Options::default(), usize::MAX)
    };
    let mut pipelines = vec![own_queue];
    for (item, label) in members {
        item.target.pipeline.index = PipelineIndex::new(pipelines.len());
        let is_adaptive = item.purpose == Purpose::Adaptive;
        let plan = PipelinePlan {
            is_adaptive,
            is_hidden: is_adaptive && item.options.is_empty(),
            ..pipeline_plan(label, &mut item.options, shared_part)
        };
        check_order(item, Place::Pipeline, running.is_some(), problems);
        check_pipeline(item, &plan, problems);
        pipelines.push(plan);
    }
    LanePlan {
        lane,
        max_running,
        shared_part,
        stack_size: option!(options, StackSize),
        nice: get!(options, Nice),
        watchdog: get!(options, Watchdog),
        on_thread_start: option!(options, OnThreadStart),
        on_thread_stop: option!(options, OnThreadStop),
        pipelines,
    }
}

fn pipeline_plan(label: &str, options: &mut Options, shared_part: usize) -> PipelinePlan {
    let (core_threads, queue) = (get!(options, CoreThreads), get!(options, Queue));
    options.default_to(Setting::MaxConcurrent(shared_part.max(core_threads)));
    if queue == QueueDiscipline::Unqueued {
        options.default_to(Setting::MaxQueueDepth(0));
    }
    let max_concurrent = get!(options, MaxConcurrent);
    PipelinePlan {
        label: label.to_owned(),
        is_lanes_own: false,
        is_adaptive: false,
        is_hidden: false,
        description: option!(options, Description).unwrap_or_default(),
        core_threads,
        max_concurrent,
        max_concurrent_if_split: None,
        keep_alive: get!(options, KeepAlive),
        queue,
        max_queue_depth: get!(options, MaxQueueDepth),
        when_full: get!(options, WhenFull),
        max_latency: get!(options, MaxLatency),
        max_per_tenant: get!(options, MaxPerTenant),
        rate_per_tenant: get!(options, RatePerTenant).and_then(|it| it.parse()),
        quotas: quotas(options),
        is_observed: get!(options, Observe),
        fleet: None,
        workloads: vec![workload_plan(label, Form::Type, &Options::default(), max_concurrent)],
    }
}

fn workload_plan(label: &str, form: Form, options: &Options, slots: usize) -> WorkloadPlan {
    let max_concurrent = option!(options, MaxConcurrent);
    let max = max_concurrent.unwrap_or(slots).min(slots);
    let elastic = get!(options, Elastic).then(|| ElasticPlan {
        min: get!(options, MinConcurrent).min(max),
        max,
        initial: option!(options, InitialConcurrent),
        target_latency: get!(options, TargetLatency),
        algorithm: option!(options, Algorithm),
    });
    WorkloadPlan {
        label: label.to_owned(),
        form,
        max_concurrent,
        priority: get!(options, Priority),
        weight: get!(options, Weight),
        invocation: get!(options, Invocation),
        elastic,
        breaker: get!(options, Breaker).then(|| BreakerOptions {
            open_for: get!(options, BreakerOpenFor),
            min_calls: get!(options, BreakerMinCalls),
            failure_percent: get!(options, BreakerFailurePercent),
            slow: get!(options, BreakerSlow),
        }),
        retry: get!(options, Retry),
        retry_budget: get!(options, RetryBudget),
        quotas: quotas(options),
        is_observed: get!(options, Observe),
        fleet: None,
    }
}

fn quotas(options: &Options) -> Quotas {
    Quotas {
        timeout: get!(options, Timeout),
        rate: get!(options, Rate).and_then(|it| it.parse()),
        burst: get!(options, Burst),
        max_cost: get!(options, MaxCost),
        cost_rate: get!(options, CostRate).and_then(|it| it.parse()),
    }
}

fn default_pipeline(
    claims: &[RouteClaim],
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
    let default_place = pipelines.iter().position(|it| Some(it.target) == default_pipeline);
    for (item, label) in workloads.iter_mut().zip(labels) {
        if let Some(place) = default_place {
            item.options.default_to(Setting::Pipeline(Reference::Nth(place)));
        }
        let home = match option!(item.options, Pipeline) {
            Some(Reference::Nth(index)) => pipelines[index].target,
            Some(_) => item.target,
            None => {
                let message = "the workload names no pipeline and there is no default one; give \
                               it `pipeline = ...`, or mark a pipeline `default`";
                problems.push(conflict(item, &[], message));
                item.target
            }
        };
        let lane = &mut lanes[home.lane().index()];
        let pipeline = &mut lane.pipelines[home.pipeline.index];
        // An observed limit must not bound an elastic one.
        let slots = if pipeline.is_observed { u32::MAX as usize } else { pipeline.max_concurrent };
        let plan = workload_plan(&label, item.form, &item.options, slots);
        check_workload(item, &plan, home.lane(), problems);
        check_order(item, Place::Elastic, is_running, problems);
        item.target = Target { workload: WorkloadIndex::new(pipeline.workloads.len()), ..home };
        pipeline.is_hidden = false;
        pipeline.max_concurrent_if_split = (pipelines.iter())
            .find(|it| it.target == home && pipeline.workloads.len() == 1)
            .and_then(|it| slots_if_split(it, item, pipeline.max_concurrent, lane.shared_part));
        pipeline.workloads.push(plan);
    }
}
