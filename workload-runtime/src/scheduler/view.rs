//! Reading a manager, a little under each lock. Times are worked out with none held.

use std::sync::Arc;

use super::Scheduler;
use crate::admission::{Kind, Newcomer, Submission};
use crate::clock::{Nanos, nanos};
use crate::config::{LanePlan, PipelineId, PipelinePlan, Target};
use crate::index::WorkloadIndex;
use crate::report::snapshot::{LaneSnapshot, PipelineSnapshot, WorkloadSnapshot};
use crate::report::{Profile, RecentTimes, RouteLog, Stats, Times};

/// How many running and waiting entries a snapshot names per pipeline.
const NAMED: usize = 10;

/// The figures of a workload, or else of the whole pipeline.
pub(crate) fn stats(
    scheduler: &Arc<Scheduler>,
    id: PipelineId,
    of: Option<WorkloadIndex>,
) -> Stats {
    let mut guard = scheduler.lock_caught_up(id, Kind::Closure);
    let (admission, section) = guard.pipeline(id.index);
    admission.collect(section);
    let now = section.now;
    let counts = admission.view().counts(section.lane(), of, now);
    drop(guard);
    let mut recent = RecentTimes::new(now);
    let places = of.map_or(0..scheduler.pipeline(id).labels.len(), |it| it.get()..it.get() + 1);
    places.for_each(|place| recent.add(&mut times(scheduler, id, WorkloadIndex::new(place))));
    recent.complete(counts)
}

fn times(scheduler: &Scheduler, id: PipelineId, of: WorkloadIndex) -> [Times; 3] {
    let admission = &scheduler.pipeline(id).admission;
    admission.let_waiters_in();
    admission.lock().view().counters().times(of)
}

pub(crate) fn profile(scheduler: &Scheduler, id: PipelineId) -> Profile {
    let admission = &scheduler.pipeline(id).admission;
    admission.let_waiters_in();
    admission.lock().view().counters().profile().clone()
}

/// Asks the adaptive pipeline's routes a question, with the time.
pub(crate) fn ask_routes(
    scheduler: &Scheduler,
    id: PipelineId,
    ask: impl FnOnce(&RouteLog, Nanos) -> bool,
) -> bool {
    let admission = scheduler.lock_admission(id);
    admission.view().counters().routes().is_some_and(|it| ask(it, scheduler.clock.now()))
}

/// Adds up a figure over all pipelines.
#[cfg(feature = "test-hooks")]
pub(crate) fn sum(
    scheduler: &Scheduler,
    figure: impl Fn(crate::admission::View<'_>) -> u64,
) -> u64 {
    scheduler.all_pipelines().map(|id| figure(scheduler.pipeline(id).admission.lock().view())).sum()
}

pub(crate) fn snapshot(scheduler: &Arc<Scheduler>, plan: &LanePlan) -> LaneSnapshot {
    let pipelines = scheduler.pipelines_of(plan.lane).zip(&plan.pipelines);
    let is_shown = |(id, plan): &(_, &PipelinePlan)| {
        !plan.is_hidden
            || scheduler.pipeline(*id).admission.lock().view().counters().counts(None).submitted > 0
    };
    let pipelines =
        pipelines.filter(is_shown).map(|(id, it)| snapshot_of(scheduler, id, it)).collect();
    let mut guard = scheduler.lock_lane(plan.lane);
    let lane = guard.lane();
    let threads = lane.pool().threads();
    LaneSnapshot {
        lane: plan.lane,
        running: lane.running(),
        pending: lane.pending(),
        max_running: lane.max_running(),
        threads: threads.now,
        peak_threads: threads.peak,
        pipelines,
    }
}

fn snapshot_of(
    scheduler: &Arc<Scheduler>,
    id: PipelineId,
    plan: &PipelinePlan,
) -> PipelineSnapshot {
    scheduler.let_others_in(id);
    let mut guard = scheduler.lock_caught_up(id, Kind::Closure);
    let (admission, section) = guard.pipeline(id.index);
    admission.collect(section);
    let most_threads = section.lane().most_threads_of(id.index);
    let is_mostly_closures = admission.view().is_mostly_closures(section.lane());
    let probe = Submission::unrelated(Target { pipeline: id, workload: WorkloadIndex::DIRECT });
    let overloaded =
        Newcomer::new(admission, section, &probe, Kind::Closure).finds_no_room(section);
    let (running, waiting) = (
        admission.view().running(NAMED, section.now),
        admission.view().waiting(NAMED, section.now),
    );
    let workloads = (0..plan.workloads.len()).map(WorkloadIndex::new);
    let limited_routes = admission.view().limits().limited_routes(NAMED);
    let (limits, now) = (admission.view().limits(), section.now);
    let read = |it| {
        let counts = admission.view().counts(section.lane(), Some(it), now);
        (
            it,
            counts,
            admission.view().counters().outcomes(it),
            limits.open_breakers(it),
            limits.named_partitions(it),
        )
    };
    let (workloads, counts) =
        (Vec::from_iter(workloads.map(read)), admission.view().counts(section.lane(), None, now));
    let (binding, counters) =
        (admission.view().binding_limit(section), admission.view().counters());
    let (log, mut observed) = (counters.overloads().clone(), counters.observed().clone());
    let routes = counters.routes().map(RouteLog::counts).unwrap_or_default();
    let last_end = (counts.completed > 0).then(|| scheduler.clock.system_time(counters.last_end()));
    let mut of_all = RecentTimes::new(now);
    drop(guard);

    let workloads =
        workloads.into_iter().map(|(workload, counts, outcomes, open_breakers, partitions)| {
            let (mut times, mut recent) = (times(scheduler, id, workload), RecentTimes::new(now));
            recent.add(&mut times);
            of_all.add(&mut times);
            let [wait_times, run_times, executor_delays] = times.map(|times| times.buckets());
            WorkloadSnapshot {
                name: plan.workloads[workload].label.clone(),
                elastic: plan.workloads[workload].elastic.is_some(),
                observed: plan.workloads[workload].is_observed,
                stats: recent.complete(counts),
                outcomes,
                wait_times,
                run_times,
                executor_delays,
                quotas: plan.workloads[workload].quotas,
                retry: plan.workloads[workload].retry,
                has_breaker: plan.workloads[workload].breaker.is_some(),
                open_breakers,
                partitions,
            }
        });
    let [(tenants, has_more_tenants), (partitions, has_more_partitions)] = log.callers(now);
    // Work that is stuck has not told the log yet.
    if let Some(oldest) = waiting.first().filter(|_| plan.is_observed) {
        observed.waited(now - nanos(oldest.elapsed), now);
    }
    PipelineSnapshot {
        most_threads,
        is_mostly_closures,
        max_per_tenant: plan.max_per_tenant,
        observed: plan.is_observed,
        overloads: log.overloads(&scheduler.clock, now),
        tenants,
        partitions,
        binding_limit: binding.map(|(limit, _)| limit),
        is_binding_shared: binding.is_some_and(|(_, is_shared)| is_shared),
        has_more_tenants,
        has_more_partitions,
        routes,
        last_end,
        observed_overloads: observed.overloads(&scheduler.clock, now),
        name: plan.label.clone(),
        description: plan.description.clone(),
        queue: plan.queue,
        core_threads: plan.core_threads,
        max_queue_depth: plan.max_queue_depth,
        max_latency: plan.max_latency,
        rate_per_tenant: plan.rate_per_tenant,
        quotas: plan.quotas,
        limited_routes,
        overloaded: overloaded || now < log.calm_from(),
        workloads: workloads.collect(),
        stats: of_all.complete(counts),
        running,
        waiting,
    }
}
