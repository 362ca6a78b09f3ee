//! What cannot change while a manager runs.

use crate::config::items::Options;
use crate::config::{Item, Lane, Origin, Plan, Problem, Spelling};

const OF_LANES: [&str; 4] = ["stack_size", "nice", "on_thread_start", "on_thread_stop"];

pub(super) fn check(old: &Plan, new: &Plan, problems: &mut Vec<Problem>) {
    let mut refuse = |origin: &Origin, what: String| {
        let message = format!("{what} while running; undo that, or restart");
        problems.push(Problem::new(origin, message));
    };
    let mut changed = |subject: &str, name: &str, before: &Options, after: &Options| {
        if let Some((_, origin)) = after.get(name).or(before.get(name)) {
            refuse(origin, format!("{name} of {subject} cannot change"));
        }
    };
    if old.default_lane != new.default_lane {
        changed("the manager", "default_lane", &old.options, &new.options);
    }
    for lane in Lane::ALL {
        let (was, is) = (&old.lanes[lane.index()], &new.lanes[lane.index()]);
        let differs = [
            was.stack_size != is.stack_size,
            was.nice != is.nice,
            was.on_thread_start != is.on_thread_start,
            was.on_thread_stop != is.on_thread_stop,
        ];
        let (before, after) = (&old.lane_options[lane.index()], &new.lane_options[lane.index()]);
        for (name, _) in OF_LANES.into_iter().zip(differs).filter(|(_, differs)| *differs) {
            changed(&format!("lane {lane}"), name, before, after);
        }
    }
    for (before, after) in pairs(&old.pipelines, &new.pipelines) {
        let (was, is) = (old.pipeline(before.target), new.pipeline(after.target));
        let differs = [
            ("lane", before.target.lane() != after.target.lane()),
            ("core_threads", was.core_threads != is.core_threads),
            ("queue", was.queue != is.queue),
        ];
        for (name, _) in differs.into_iter().filter(|(_, differs)| *differs) {
            changed(&format!("pipeline {:?}", after.name), name, &before.options, &after.options);
        }
    }
    let mut homeless = Vec::new();
    for (before, after) in pairs(&old.workloads, &new.workloads) {
        let [was, is] = [old.workload(before.target), new.workload(after.target)]
            .map(|plan| plan.elastic.as_ref());
        let moved = old.pipeline(before.target).label != new.pipeline(after.target).label;
        let differs = [
            ("pipeline", moved),
            ("elastic", was.is_some() != is.is_some()),
            ("initial_concurrent", was.zip(is).is_some_and(|(was, is)| was.initial != is.initial)),
            ("algorithm", was.zip(is).is_some_and(|(was, is)| was.algorithm != is.algorithm)),
        ];
        for (name, _) in differs.into_iter().filter(|(_, differs)| *differs) {
            changed(&format!("workload {:?}", after.name), name, &before.options, &after.options);
        }
        if moved
            && !before.options.contains_key("pipeline")
            && !after.options.contains_key("pipeline")
        {
            homeless.push(after);
        }
    }
    for item in homeless {
        let what = format!("{:?} runs in the default pipeline, so that cannot change", item.name);
        refuse(&item.origin, what);
    }
    for (old, new) in [(&old.pipelines, &new.pipelines), (&old.workloads, &new.workloads)] {
        for (these, those, verb) in [(new, old, "added"), (old, new, "removed")] {
            let is_in_both = |item: &Item| {
                let with_its_id = those.known_as(&item.id, Spelling::Exact);
                with_its_id.iter().any(|&place| is_same(item, &those[place]))
            };
            for item in these.iter().filter(|item| !is_in_both(item)) {
                let what = format!("the {} {:?} cannot be {verb}", these.kind(), item.name);
                refuse(&item.origin, what);
            }
        }
    }
}

fn is_same(a: &Item, b: &Item) -> bool {
    a.id == b.id && a.name == b.name
}

/// `merge` has put the items that were there before in their old places.
fn pairs<'a>(old: &'a [Item], new: &'a [Item]) -> impl Iterator<Item = (&'a Item, &'a Item)> {
    old.iter().zip(new).filter(|(before, after)| is_same(before, after))
}
