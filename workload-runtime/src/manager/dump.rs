//! A manager's state, as text.

use std::fmt::{self, Write};

use crate::report::Stats;
use crate::report::snapshot::{
    LaneSnapshot, PipelineSnapshot, RouteSnapshot, Snapshot, StrategyCounts, StrategySnapshot,
};

pub(super) fn write_all(out: &mut String, snapshot: &Snapshot) -> fmt::Result {
    snapshot.lanes.iter().try_for_each(|lane| write_lane(out, lane))?;
    for StrategySnapshot { name, pipeline, instances, counts } in &snapshot.strategies {
        let StrategyCounts { pc, pic, pec, epc } = counts;
        write!(out, "strategy {name:?} in {pipeline:?}: {instances} live; ")?;
        writeln!(out, "{pc} pc, {pic} pic, {pec} pec, {epc} epc")?;
    }
    Ok(())
}

fn write_lane(out: &mut String, lane: &LaneSnapshot) -> fmt::Result {
    let LaneSnapshot { running, max_running, pending, threads, peak_threads, .. } = lane;
    write!(out, "lane {}: {running}/{max_running} running, {pending} pending, ", lane.lane)?;
    writeln!(out, "{threads} threads (peak {peak_threads})")?;
    let Some((own_queue, pipelines)) = lane.pipelines.split_first() else { return Ok(()) };
    write_work(out, "  ", own_queue)?;
    for pipeline in pipelines {
        write!(out, "  pipeline {:?}", pipeline.name)?;
        if !pipeline.description.is_empty() {
            write!(out, " ({})", pipeline.description.escape_debug())?;
        }
        write_stats(out, &pipeline.stats, if pipeline.overloaded { ", OVERLOADED" } else { "" })?;
        write_limits(out, "    ", &pipeline.stats, pipeline.described())?;
        for RouteSnapshot { name, running, limit } in &pipeline.limited_routes {
            writeln!(out, "    route {name:?}: {running}/{limit} running")?;
        }
        for workload in pipeline.workloads.iter().skip(1) {
            write!(out, "    workload {:?}", workload.name)?;
            write_stats(out, &workload.stats, if workload.elastic { ", elastic" } else { "" })?;
            let breaker =
                workload.has_breaker.then(|| format!("{} open breakers", workload.open_breakers));
            let partitions =
                (workload.partitions > 0).then(|| format!("{} partitions", workload.partitions));
            let limits = workload.quotas.described().into_iter().chain(breaker).chain(partitions);
            write_limits(out, "      ", &workload.stats, limits.collect())?;
        }
        write_work(out, "    ", pipeline)?;
    }
    Ok(())
}

fn write_stats(out: &mut String, stats: &Stats, remark: &str) -> fmt::Result {
    let Stats { running, limit, queued, completed, rejected, expired, cancelled, panicked, .. } =
        stats;
    write!(out, ": {running}/{limit} running, {queued} queued{remark}; {completed} completed, ")?;
    writeln!(
        out,
        "{rejected} rejected, {expired} expired, {cancelled} cancelled, {panicked} panicked"
    )
}

fn write_limits(
    out: &mut String,
    indent: &str,
    stats: &Stats,
    mut limits: Vec<String>,
) -> fmt::Result {
    limits.extend((stats.timed_out > 0).then(|| format!("{} timed out", stats.timed_out)));
    limits.extend(
        (stats.cost > stats.running as u64).then(|| format!("a cost of {} running", stats.cost)),
    );
    let Stats { retries, retries_denied: denied, .. } = stats;
    limits.extend((retries + denied > 0).then(|| format!("{retries} retries, {denied} denied")));
    let Stats { would_wait, would_refuse, would_time_out, .. } = stats;
    limits.extend((would_wait + would_refuse + would_time_out > 0).then(|| {
        format!("observed: {would_wait} would wait, {would_refuse} be refused, {would_time_out} time out")
    }));
    if let Some(fleet) = &stats.fleet {
        limits.push(format!("fleet of {}: store {:?}", fleet.replicas, fleet.store));
        limits.extend(fleet.shares().map(|(name, it)| {
            format!("{name} {:.1} here and {:.1} in all of {:.1}", it.own, it.total, it.limit)
        }));
    }
    if limits.is_empty() { Ok(()) } else { writeln!(out, "{indent}{}", limits.join(", ")) }
}

fn write_work(out: &mut String, indent: &str, pipeline: &PipelineSnapshot) -> fmt::Result {
    let Stats { running, queued, blocked, .. } = pipeline.stats;
    let groups =
        [("running", &pipeline.running, running), ("waiting", &pipeline.waiting, queued + blocked)];
    for (doing, named, count) in groups {
        named.iter().try_for_each(|work| writeln!(out, "{indent}{doing} {work}"))?;
        if count > named.len() {
            writeln!(out, "{indent}{doing} {} more", count - named.len())?;
        }
    }
    Ok(())
}
