//! What cannot change while a manager runs.

use workload_options::{Key, Place};

use crate::config::{Item, Lane, Options, Origin, Plan, Problem, Spelling};

pub(super) fn check(old: &Plan, new: &Plan, problems: &mut Vec<Problem>) {
    let mut refuse = |origin: &Origin, what: String| {
        let message = format!("{what} while running; undo that, or restart");
        problems.push(Problem::new(origin, message));
    };
    let mut compare = |subject: &str, places: &[Place], before: &Options, after: &Options| {
        for key in Key::of(places).filter(|key| key.is_fixed()) {
            let has_changed = before.get(key) != after.get(key);
            if let Some(origin) = after.origin(key).or(before.origin(key)).filter(|_| has_changed) {
                refuse(origin, format!("{} of {subject} cannot change", key.name()));
            }
        }
    };
    let places = &[Place::Manager, Place::Fleet][..1 + usize::from(old.has_fleet)];
    compare("the manager", places, &old.options, &new.options);
    for (lane, (before, after)) in
        Lane::ALL.iter().zip(old.lane_options.iter().zip(&new.lane_options))
    {
        compare(&format!("lane {lane}"), &[Place::Lane], before, after);
    }
    for (before, after) in pairs(&old.pipelines, &new.pipelines) {
        let subject = format!("pipeline {:?}", after.name);
        compare(&subject, &[Place::Pipeline], &before.options, &after.options);
    }
    let mut homeless = Vec::new();
    for (before, after) in pairs(&old.workloads, &new.workloads) {
        let is_elastic = old.workload(before.target).elastic.is_some()
            && new.workload(after.target).elastic.is_some();
        let places = &[Place::Workload, Place::Elastic][..1 + usize::from(is_elastic)];
        compare(&format!("workload {:?}", after.name), places, &before.options, &after.options);
        let names_none =
            [before, after].iter().all(|it| it.options.origin(Key::Pipeline).is_none());
        if names_none && before.options.get(Key::Pipeline) != after.options.get(Key::Pipeline) {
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
