//! What a retuning has changed, in words.

use workload_options::{Key, Kind, Place};

use super::{Lane, Options, Plan};

/// A line for each option whose value differs. Both plans have the same items.
pub(crate) fn differences<'a>(old: &'a Plan, new: &'a Plan) -> impl Iterator<Item = String> {
    let lanes = Lane::ALL.into_iter().flat_map(move |lane| {
        let options = [old, new].map(|plan| &plan.lane_options[lane.index()]);
        of_one(("lane", lane.to_string()), &[Place::Lane], options)
    });
    let kinds = [
        (&old.pipelines, &new.pipelines, &[Place::Pipeline][..]),
        (&old.workloads, &new.workloads, &[Place::Workload, Place::Elastic]),
    ];
    let items = kinds.into_iter().flat_map(|(old, new, places)| {
        old.iter().zip(new.iter()).flat_map(move |(before, after)| {
            of_one((new.kind(), after.name.clone()), places, [&before.options, &after.options])
        })
    });
    lanes.chain(items)
}

fn of_one<'a>(
    (kind, name): (&'a str, String),
    places: &'a [Place],
    options: [&'a Options; 2],
) -> impl Iterator<Item = String> {
    Key::of(places).filter(|key| key.kind() != Kind::Texts).filter_map(move |key| {
        let values = Some(options.map(|it| it.get(key))).filter(|[old, new]| old != new)?;
        let [old, new] =
            values.map(|it| it.and_then(|it| it.value().to_toml()).unwrap_or("none".into()));
        Some(format!("{kind} {name:?}: {} from {old} to {new}", key.name()))
    })
}
