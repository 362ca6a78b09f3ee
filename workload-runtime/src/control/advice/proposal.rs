//! The table that is proposed for one pipeline.

use std::fmt::Display;
use std::time::Duration;

use workload_options::Key;

use super::estimate::{Bottleneck, Estimate, LEAST_CALLS, estimate, most_per_second};
use crate::config::{Item, Plan, Purpose, QueueDiscipline, heading};
use crate::report::snapshot::PipelineSnapshot;

/// A shorter `max_latency` would refuse work for a pause of the OS.
const LEAST_WAIT: f64 = 0.1;

struct Table(String);

impl Table {
    fn comment(&mut self, text: impl Display) {
        self.0 += &format!("# {text}\n");
    }

    fn set(&mut self, key: Key, value: impl Display, reason: impl Display) {
        self.0 += &format!("{:<28} # {reason}\n", format!("{} = {value}", key.name()));
    }
}

fn time(seconds: f64) -> String {
    format!("{:.1?}", Duration::from_secs_f64(seconds))
}

pub(super) fn table(item: &Item, plan: &Plan, pipeline: &PipelineSnapshot) -> String {
    let own = plan.pipeline(item.target);
    let mut table = Table(format!("{}\n", heading("pipeline", &own.label, item)));
    let stats = &pipeline.stats;
    let threads = (stats.peak_threads > 0).then_some(pipeline.most_threads);
    let Some(estimate) =
        estimate(&pipeline.profile, threads).filter(|_| stats.completed >= LEAST_CALLS)
    else {
        table.comment(format!("It has seen too little: {} completed calls. It needs {LEAST_CALLS}, over several seconds.", stats.completed));
        return table.0;
    };
    if own.is_adaptive || own.fleet_items().next().is_some() {
        let whose = if own.is_adaptive {
            "Its routes find their own limits"
        } else {
            "Its limits are the fleet's"
        };
        table.comment(format!(
            "{whose}. Here it has served up to {:.0} calls a second.",
            estimate.throughput
        ));
        return table.0;
    }
    let Some((slots, reason)) = slots(&estimate, pipeline, &mut table) else { return table.0 };
    let slots = slots.max(own.core_threads);
    table.set(Key::MaxConcurrent, slots, reason);
    if own.queue != QueueDiscipline::Unqueued {
        let (wait, reason) = wait(&estimate, slots);
        let millis = (wait * 100.0).ceil() * 10.0;
        table.set(Key::MaxLatency, format!("\"{millis}ms\""), reason);
        // While the capacity is unknown, the slots may serve more than has been seen.
        let throughput = match estimate.bottleneck {
            Bottleneck::Backend | Bottleneck::Threads => estimate.throughput,
            Bottleneck::Unseen | Bottleneck::Limit => {
                (slots as f64 / estimate.run_time).min(10_000.0)
            }
        };
        table.set(
            Key::MaxQueueDepth,
            (throughput.min(most_per_second(own, pipeline)) * millis / 1000.0).ceil(),
            "what it serves within max_latency",
        );
    }
    // A pipeline of a workload's own follows that workload's options.
    let owner = plan
        .workloads
        .iter()
        .find(|it| it.id == item.id && it.target.pipeline == item.target.pipeline);
    if pipeline.observed {
        table.set(Key::Observe, false, "these numbers are meant to be enforced");
    }
    if let Some(owner) = owner {
        let workload = plan.workload(owner.target);
        table.0 += &format!("{}\n", heading("workload", &workload.label, owner));
        let is_partitioned =
            matches!(owner.purpose, Purpose::ForWorkload { is_partitioned: true, .. });
        if workload.max_concurrent.is_some() && !is_partitioned {
            let least = workload.elastic.as_ref().map_or(1, |elastic| elastic.min);
            table.set(Key::MaxConcurrent, slots.max(least), "as in its pipeline");
        }
        if workload.is_observed {
            table.set(Key::Observe, false, "as in its pipeline");
        }
    }
    table.0
}

fn slots(
    estimate: &Estimate,
    pipeline: &PipelineSnapshot,
    table: &mut Table,
) -> Option<(usize, String)> {
    let Estimate { throughput, run_time, most_in_flight, .. } = *estimate;
    let served = format!("{throughput:.0} calls a second of {} each", time(run_time));
    let with_margin = |needed: f64| (1.25 * needed + needed.sqrt()).ceil().max(1.0) as usize;
    let most =
        if pipeline.stats.peak_threads > 0 { pipeline.most_threads.max(1) } else { usize::MAX };
    Some(match estimate.bottleneck {
        Bottleneck::Backend | Bottleneck::Limit if !estimate.has_seen_calm && pipeline.observed => {
            table.comment(
                "It has seen too little of ordinary load to know how quick a call can be.",
            );
            return None;
        }
        Bottleneck::Backend => {
            let needed = throughput * run_time;
            (
                with_margin(needed).min(most),
                format!("{served} need {needed:.1}, and more only got slower"),
            )
        }
        Bottleneck::Threads => (most, format!("the lane's threads were full at {served}")),
        Bottleneck::Limit => {
            table.comment(format!("It has never seen the capacity: a limit held it at {served}."));
            table.comment("Set observe = true on it and its workloads to see beyond that limit.");
            return None;
        }
        Bottleneck::Unseen => {
            table.comment(format!("It has never seen the capacity: it kept up with {served}."));
            table.comment(
                "Ask again after a load test, with the limits in front of it observed too.",
            );
            match pipeline.stats.limit {
                limit if limit >= with_margin(most_in_flight) => {
                    (limit.min(most), "as it is, which has been enough".to_owned())
                }
                _ => {
                    let roomy = (2 * with_margin(most_in_flight)).min(most);
                    (roomy, format!("well above the {most_in_flight:.1} that have run at once"))
                }
            }
        }
    })
}

/// Random arrivals make long queues before few slots, and short ones before many.
fn wait(estimate: &Estimate, slots: usize) -> (f64, String) {
    let runs = (24.0 / slots as f64).max(2.0);
    let for_bursts = (runs * estimate.run_time).max(LEAST_WAIT);
    let useful = |patience: f64| (patience - 2.0 * estimate.run_time).max(patience / 4.0);
    match estimate.patience.filter(|it| useful(*it) < for_bursts) {
        Some(patience) => {
            (useful(patience).max(0.01), format!("callers leave after {}", time(patience)))
        }
        None => (for_bursts, "enough for the bursts of ordinary traffic".to_owned()),
    }
}
