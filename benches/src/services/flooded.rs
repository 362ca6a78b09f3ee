//! A random service under a random overload.

use fastrand::Rng;

use super::scenario::{Arrivals, Capacity, Expect, Resource, Scenario, Traffic};
use super::service::{Group, Service, Slowdown};
use crate::random::{log_uniform, pick, uniform};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Onset {
    Step,
    Ramp,
    StartUp,
    /// The load stays, and the resource gets slower.
    Slowing,
}

/// How one group is overloaded.
struct Flood {
    /// The routes that get the added load: all of the group's, or one.
    routes: Group,
    slowdown: Slowdown,
}

pub fn draw(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed);
    let service = Service::draw(random);
    // It is backends that slow down, not the executor.
    let kinds = if service.groups[0].resource == Resource::Executor { 3 } else { 4 };
    let onset = pick(random, &[Onset::Step, Onset::Ramp, Onset::StartUp, Onset::Slowing][..kinds]);
    let (factor, usual) = (log_uniform(random, 1.1..30.0), uniform(random, 0.2..0.7));
    let is_on_one = onset != Onset::Slowing && random.u8(..3) == 0;
    let flooded = random.usize(1..=service.groups.len());
    let flood = |group: &Group| Flood {
        routes: if is_on_one { group.one_route(random) } else { group.clone() },
        slowdown: Slowdown {
            cost: if onset == Onset::Slowing { factor / usual } else { 1.0 },
            ..Slowdown::NONE
        },
    };
    let floods = Vec::from_iter(service.groups[..flooded].iter().map(flood));

    // Everything is in service times: those of the slowest traffic that is flooded.
    let of_floods = |read: &dyn Fn(&Group, &Flood) -> f64| {
        service.groups.iter().zip(&floods).map(|(group, it)| read(group, it)).fold(0.0, f64::max)
    };
    let latency =
        |group: &Group, it: &Flood| group.latency(it.slowdown).max(it.routes.latency(it.slowdown));
    let time = of_floods(&latency);
    let gap = of_floods(&|group, it| it.slowdown.cost / group.capacity().min(it.routes.capacity()));
    let unit = time.max(5.0 * gap).max(0.2);
    let begins = if onset == Onset::StartUp { 0.0 } else { 100.0 * unit / floods[0].slowdown.cost };
    let ramp = if onset == Onset::Ramp { unit * uniform(random, 20.0..200.0) } else { 0.0 };
    // Nothing tells a flood from a launch until requests are late, so two service times of it get in.
    // A slight overload takes long to differ from chance.
    // The rest is what the listed scenarios allow: 5 s after a rise of the load, and else 10 s.
    let units = if matches!(onset, Onset::Step | Onset::Ramp) { 25.0 } else { 50.0 };
    let settled = begins + ramp + units * unit + 2.0 * factor * time + 10.0 * unit / (factor - 1.0);
    let progress = move |at: f64| ((at - begins) / ramp.max(1e-9)).clamp(0.0, 1.0);

    let mut scenario = service.scenario(format!(
        "{onset:?} to {factor:.1}x at {begins:.0} s on {} of {flooded}",
        if is_on_one { "one route" } else { "all routes" }
    ));
    scenario.window = settled..settled + 100.0 * unit;
    scenario.expectations.push(Expect::Spared);
    let (seconds, times) = (log_uniform(random, 1.0..30.0), log_uniform(random, 10.0..40.0));
    // Requests that only await still need the executor, and wait for each one that computes.
    let on_executor = |(place, it): (usize, &Group)| {
        let slowdown = floods.get(place).map_or(Slowdown::NONE, |it| it.slowdown);
        if it.resource == Resource::Executor { it.longest_latency(slowdown) } else { 0.0 }
    };
    let executor = service.groups.iter().enumerate().map(on_executor).fold(0.0, f64::max);
    let mut add = |traffic: Traffic, longest: f64, expectation| {
        let patience = seconds.max(times * longest.max(executor));
        scenario.traffic.push(Traffic { patience, judged_by: Some(expectation), ..traffic });
    };
    let mut expectations = Vec::new();
    for group in &service.groups {
        let rate = usual * group.capacity();
        let ordinary = Arrivals::Open(Box::new(move |_| rate));
        let Some(flood @ Flood { routes, slowdown }) = floods.get(group.place) else {
            let longest = group.longest_latency(Slowdown::NONE);
            add(group.traffic(ordinary, |_| Slowdown::NONE), longest, 0);
            continue;
        };
        let (slowdown, longest) = (*slowdown, group.longest_latency(*slowdown));
        let slowed = move |at| if at < begins { Slowdown::NONE } else { slowdown };
        let p50 = 5.0 * latency(group, flood).max(executor) + 0.2;
        expectations.push(Expect::Protected { capacity: Capacity::Of(group.place), p50 });
        add(group.traffic(ordinary, slowed), longest, expectations.len());
        if onset != Onset::Slowing {
            let added = (factor - usual) * routes.capacity();
            let added = Arrivals::Open(Box::new(move |at| added * progress(at)));
            add(routes.traffic(added, slowed), longest, expectations.len());
        }
    }
    for bystander in service.bystanders.iter().chain(&service.long_polls) {
        let rate = 1.0 / floods[0].slowdown.cost.sqrt();
        add(bystander.traffic(move |_| rate, |_| 1.0), 2.0 * bystander.latency, 0);
    }
    scenario.expectations.extend(expectations);
    scenario
}
