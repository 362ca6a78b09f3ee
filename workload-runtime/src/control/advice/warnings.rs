//! What looks wrong in a configuration. Names are quoted with escapes, so each warning is one line.

use super::capacity::{calls_per_kept, mean_run, most_per_second};
use crate::config::{Edit, Form, PipelinePlan, Plan, WhenFull};
use crate::report::Profile;
use crate::report::snapshot::{PipelineSnapshot, Snapshot};

/// How many unused routes are named.
const MOST_NAMED: usize = 10;

/// How many of its calls can run at once.
fn usable_slots(plan: &PipelinePlan, pipeline: &PipelineSnapshot) -> usize {
    let runs_closures =
        pipeline.stats.peak_threads > 0 || plan.workloads.iter().any(|it| it.form == Form::Closure);
    if runs_closures { plan.max_concurrent.min(pipeline.most_threads) } else { plan.max_concurrent }
}

pub(super) fn of_threads(plan: &PipelinePlan, pipeline: &PipelineSnapshot) -> Option<String> {
    let slots = usable_slots(plan, pipeline);
    (slots < plan.max_concurrent).then(|| {
        format!(
            "pipeline {:?} has max_concurrent = {}, but its lane gives it at most {slots} threads; \
             lower the one, or raise the lane's max_running",
            pipeline.name, plan.max_concurrent
        )
    })
}

pub(super) fn of_queue(
    plan: &PipelinePlan,
    pipeline: &PipelineSnapshot,
    profile: &Profile,
) -> Option<String> {
    let PipelineSnapshot { name, max_queue_depth: depth, .. } = pipeline;
    let calls = profile.ordinary().calls();
    match pipeline.max_latency {
        _ if *depth == 0 || plan.is_adaptive => None,
        None if plan.when_full != WhenFull::Block => Some(format!(
            "pipeline {name:?} has no max_latency, so its work can wait until nobody wants it; set one"
        )),
        Some(wait) if calls.len() >= 20 => {
            let slots = usable_slots(plan, pipeline) as f64;
            let by_slots =
                calls_per_kept(profile, pipeline) * slots / mean_run(&calls).unwrap_or(0.0);
            let pace = by_slots.min(most_per_second(plan, pipeline));
            let usable = (pace * wait.as_secs_f64()).ceil();
            (*depth as f64 > 2.0 * usable).then(|| format!(
                "pipeline {name:?} has max_queue_depth = {depth}, but only about {usable} of those can start \
                 within its max_latency of {wait:?}; the rest wait only to expire"
            ))
        }
        _ => None,
    }
}

pub(super) fn of_edit(edit: &Edit<'_>) -> Vec<String> {
    let variables = edit.origins().filter(|it| it.is_variable());
    variables
        .map(|it| format!("{it} outranks the file; remove it, or the advice will not hold"))
        .collect()
}

pub(super) fn of_routing(snapshot: &Snapshot, plan: &Plan) -> Vec<String> {
    let mut warnings = Vec::new();
    let unused =
        Vec::from_iter(snapshot.mappings.iter().filter(|it| !it.is_hit).map(|it| &it.pattern));
    if !unused.is_empty() {
        let (named, more) = unused.split_at(unused.len().min(MOST_NAMED));
        let more =
            if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
        warnings.push(format!("no request has matched {named:?}{more}; check the spelling, and that the layer sees them"));
    }
    // The adaptive layer is meant for those.
    let adaptive = plan.adaptive_pipeline;
    let adaptive =
        snapshot.lanes[adaptive.lane().index()].pipelines.get(adaptive.pipeline.index.get());
    let unmapped =
        snapshot.unmapped_requests.saturating_sub(adaptive.map_or(0, |it| it.stats.submitted));
    if unmapped > 0 && adaptive.is_none_or(|it| unmapped > it.stats.submitted / 100) {
        warnings.push(match plan.default_pipeline {
            Some(target) => format!("{unmapped} requests mapped to nothing, and went to the default {}", plan.describe(target)),
            None => format!("{unmapped} requests mapped to nothing, so nothing limited them; map them, or use the adaptive layer"),
        });
    }
    warnings
}
