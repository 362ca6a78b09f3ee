//! A snapshot as `data.json` has it. Scripts read this form, so keys are only ever added.

use std::time::{Duration, SystemTime};

use serde_json::{Map, Value, json};
use workload_runtime::snapshot::{
    AdaptiveChange, CallerSnapshot, ConfigChange, LaneSnapshot, MappingSnapshot, ObservedOverload,
    Overload, PipelineSnapshot, RouteCounts, RouteSnapshot, Snapshot, StrategySnapshot,
    WorkSnapshot, WorkloadSnapshot,
};
use workload_runtime::{Advice, FleetStats, Percentiles, Stats};

pub(super) fn of(snapshot: &Snapshot, advice: Option<&Advice>) -> Value {
    let pipelines = snapshot.lanes.iter().flat_map(|lane| {
        lane.pipelines_in_use().map(move |(_, it)| pipeline(&lane.lane.to_string(), it))
    });
    json!({
        "lanes": list(&snapshot.lanes, lane),
        "pipelines": Value::from_iter(pipelines),
        "strategies": list(&snapshot.strategies, strategy),
        "mappings": list(&snapshot.mappings, mapping),
        "unmapped_requests": snapshot.unmapped_requests,
        "process": {
            "id": format!("{:016x}", snapshot.id),
            "pid": std::process::id(),
            "uptime": snapshot.uptime.as_secs_f64(),
            "now": unix(snapshot.taken),
        },
        "changes": list(&snapshot.changes, change),
        "failed_reload": snapshot.failed_reload.as_ref().map(change),
        "default_pipeline": snapshot.default_pipeline,
        "advice": {
            "file": advice.map(Advice::to_string).unwrap_or_default(),
            "warnings": Value::from_iter(advice.into_iter().flat_map(Advice::warnings)),
        },
    })
}

fn unix(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

fn change(change: &ConfigChange) -> Value {
    json!({ "at": unix(change.at), "call": change.call, "accepted": change.is_accepted, "details": change.details })
}

fn limit_change((at, change): &(SystemTime, AdaptiveChange)) -> Value {
    json!({
        "at": unix(*at),
        "routes": change.routes,
        "other_routes": change.other_routes,
        "from": change.from,
        "to": change.to,
        "reason": change.reason,
    })
}

fn overload(overload: &Overload) -> Value {
    json!({
        "began": unix(overload.began),
        "ended": unix(overload.ended),
        "ongoing": overload.is_ongoing,
        "refusals": overload.refusals,
        "limit_changes": list(&overload.limit_changes, limit_change),
        "tenants": list(&overload.tenants, caller),
        "partitions": list(&overload.partitions, caller),
    })
}

fn observed_overload(overload: &ObservedOverload) -> Value {
    json!({
        "began": unix(overload.began),
        "ended": unix(overload.ended),
        "ongoing": overload.is_ongoing,
        "would_refuse": overload.would_refuse,
        "longest_wait": overload.longest_wait.map(|it| it.as_secs_f64()),
    })
}

fn route_counts(route: &RouteCounts) -> Value {
    json!({ "name": *route.name, "requests": route.requests, "refused": route.refused })
}

fn caller(caller: &CallerSnapshot) -> Value {
    json!({ "name": caller.name, "calls": caller.calls, "slot_time": caller.slot_time.as_secs_f64(), "refused": caller.refused })
}

fn fleet(fleet: FleetStats) -> Value {
    let shares = fleet
        .shares()
        .map(|(of, it)| json!({ "of": of, "own": it.own, "total": it.total, "limit": it.limit }));
    json!({ "store": format!("{:?}", fleet.store), "replicas": fleet.replicas, "shares": Value::from_iter(shares) })
}

fn list<T>(items: &[T], item: fn(&T) -> Value) -> Value {
    items.iter().map(item).collect()
}

fn lane(lane: &LaneSnapshot) -> Value {
    json!({
        "name": lane.lane.to_string(),
        "running": lane.running,
        "queued": lane.pending,
        "limit": lane.max_running,
        "threads": lane.threads,
        "peak_threads": lane.peak_threads,
    })
}

fn pipeline(lane: &str, pipeline: &PipelineSnapshot) -> Value {
    json!({
        "name": pipeline.name,
        "description": pipeline.description,
        "lane": lane,
        "queue": format!("{:?}", pipeline.queue),
        "core_threads": pipeline.core_threads,
        "max_queue_depth": pipeline.max_queue_depth,
        "max_latency": pipeline.max_latency.map(|it| it.as_secs_f64()),
        "limits": pipeline.described(),
        "limited_routes": list(&pipeline.limited_routes, route),
        "overloaded": pipeline.overloaded,
        "observed": pipeline.observed,
        "most_threads": pipeline.most_threads,
        "binding_limit": pipeline.described_binding_limit(),
        "overloads": list(&pipeline.overloads, overload),
        "observed_overloads": list(&pipeline.observed_overloads, observed_overload),
        "routes": list(&pipeline.routes, route_counts),
        "last_end": pipeline.last_end.map(unix),
        "more_tenants": pipeline.has_more_tenants,
        "more_partitions": pipeline.has_more_partitions,
        "tenants": list(&pipeline.tenants, caller),
        "partitions": list(&pipeline.partitions, caller),
        "stats": stats(&pipeline.stats, &pipeline.workloads),
        "workloads": list(&pipeline.workloads, workload),
        "longest_running": list(&pipeline.running, work),
        "longest_waiting": list(&pipeline.waiting, work),
    })
}

fn workload(workload: &WorkloadSnapshot) -> Value {
    json!({
        "name": workload.name,
        "elastic": workload.elastic,
        "observed": workload.observed,
        "limits": workload.quotas.described(),
        "open_breakers": workload.open_breakers,
        "partitions": workload.partitions,
        "stats": stats(&workload.stats, std::slice::from_ref(workload)),
    })
}

/// `parts` are the workloads that `stats` adds up.
fn stats(stats: &Stats, parts: &[WorkloadSnapshot]) -> Value {
    let mut outcomes = Map::new();
    for &(outcome, count) in parts.iter().flat_map(|part| &part.outcomes) {
        let so_far = outcomes.get(outcome).and_then(Value::as_u64).unwrap_or(0);
        outcomes.insert(outcome.into(), (so_far + count).into());
    }
    json!({
        "running": stats.running,
        "queued": stats.queued,
        "blocked": stats.blocked,
        "limit": stats.limit,
        "room": stats.room,
        "threads": stats.threads,
        "peak_threads": stats.peak_threads,
        "submitted": stats.submitted,
        "completed": stats.completed,
        "rejected": stats.rejected,
        "expired": stats.expired,
        "cancelled": stats.cancelled,
        "panicked": stats.panicked,
        "timed_out": stats.timed_out,
        "retries": stats.retries,
        "retries_denied": stats.retries_denied,
        "cost": stats.cost,
        "load": stats.load,
        "would_wait": stats.would_wait,
        "would_refuse": stats.would_refuse,
        "would_time_out": stats.would_time_out,
        "fleet": stats.fleet.map(fleet),
        "outcomes": outcomes,
        "wait_time": times(stats.wait_time, parts.iter().flat_map(|part| &part.wait_times)),
        "run_time": times(stats.run_time, parts.iter().flat_map(|part| &part.run_times)),
        "executor_delay": times(stats.executor_delay, parts.iter().flat_map(|part| &part.executor_delays)),
    })
}

fn times<'a>(recent: Percentiles, all: impl Iterator<Item = &'a (Duration, u64)> + Clone) -> Value {
    json!({
        "p50": recent.p50.as_secs_f64(),
        "p90": recent.p90.as_secs_f64(),
        "p99": recent.p99.as_secs_f64(),
        "max": recent.max.as_secs_f64(),
        "count": all.clone().map(|(_, count)| count).sum::<u64>(),
        "sum": all.fold(0.0, |sum, (time, count)| sum + time.as_secs_f64() * *count as f64),
    })
}

fn route(route: &RouteSnapshot) -> Value {
    json!({ "name": route.name, "running": route.running, "limit": route.limit })
}

fn work(work: &WorkSnapshot) -> Value {
    json!({
        "name": work.name,
        "consumer": work.consumer,
        "tenant": work.tenant,
        "elapsed": work.elapsed.as_secs_f64(),
    })
}

fn strategy(strategy: &StrategySnapshot) -> Value {
    json!({
        "name": strategy.name,
        "pipeline": strategy.pipeline,
        "instances": strategy.instances,
        "jobs": Value::from_iter(strategy.modes()),
    })
}

fn mapping(mapping: &MappingSnapshot) -> Value {
    json!({
        "kind": if mapping.is_key { "key" } else { "route" },
        "pattern": mapping.pattern,
        "pipeline": mapping.pipeline,
        "workload": mapping.workload,
        "hit": mapping.is_hit,
    })
}
