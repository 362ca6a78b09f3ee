//! Which limits a fleet shares.

use workload_options::Key;

use super::check::conflict;
use crate::config::{FleetPlan, Item, LanePlan, Options, Problem, Purpose, option};
use crate::index::WorkloadIndex;

/// Marks the items with `fleet` in the lanes' plans, and says whether there are any.
pub(super) fn plan(
    manager: &Options,
    items: [&[Item]; 2],
    lanes: &mut [LanePlan; 4],
    problems: &mut Vec<Problem>,
) -> bool {
    let items = items.into_iter().flatten().filter(|it| option!(it.options, Fleet) == Some(true));
    let has_fleet = items.clone().next().is_some();
    let url = option!(manager, FleetUrl).zip(manager.origin(Key::FleetUrl)).filter(|_| has_fleet);
    #[cfg(feature = "fleet")]
    if let Some((url, origin)) = &url
        && let Err(why) = crate::fleet::store::Address::parse(&url.0)
    {
        problems.push(Problem::new(origin, format!("the fleet's url {why}")));
    }
    for item in items {
        check(item, problems);
        let set = |_: &usize| item.options.origin(Key::MaxConcurrent).is_some();
        let plan = url.as_ref().map(|_| FleetPlan {
            slots: option!(item.options, MaxConcurrent).filter(set),
            floor: option!(item.options, FleetFloor).unwrap_or_default(),
        });
        let pipeline = &mut lanes[item.target.lane().index()].pipelines[item.target.pipeline.index];
        match item.target.workload {
            WorkloadIndex::DIRECT => pipeline.fleet = plan,
            workload => pipeline.workloads[workload].fleet = plan,
        }
    }
    has_fleet
}

fn check(item: &Item, problems: &mut Vec<Problem>) {
    let mut refuse = |keys: &[Key], message| problems.push(conflict(item, keys, message));
    if !cfg!(feature = "fleet") {
        refuse(
            &[Key::Fleet],
            "fleet needs the cargo feature \"fleet\" of the workload crate; turn it on",
        );
    }
    if option!(item.options, RatePerTenant).flatten().is_some() {
        let message =
            "a fleet shares no rate_per_tenant; remove one, or set fleet on the workloads";
        refuse(&[Key::Fleet, Key::RatePerTenant], message);
    }
    if item.target.workload != WorkloadIndex::DIRECT
        && let Purpose::ForWorkload { is_partitioned: true, .. } = item.purpose
    {
        let message =
            "a fleet shares no limits of partitions; remove fleet, or set it on the pipeline";
        refuse(&[Key::Fleet], message);
    }
}
