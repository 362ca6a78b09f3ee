//! A random service that stays within its capacity, through something that resembles an overload.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::scenario::{Arrivals, Expect, Scenario, Stalls, Traffic};
use super::service::{Service, Slowdown};
use crate::random::{log_uniform, pick, uniform};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    /// Dependencies get slower, for good.
    LatencyStep,
    /// Their latency rises and falls smoothly.
    LatencySwings,
    /// It jumps to a random level, again and again.
    LatencyJumps,
    /// The load multiplies.
    Launch,
    /// It does, and dependencies get slower too.
    SlowLaunch,
    Bursts,
    Stalls,
    /// Many clients begin, which each wait for an answer before they ask again.
    WaitingClients,
}

const EVENTS: [Event; 8] = [
    Event::LatencyStep,
    Event::LatencySwings,
    Event::LatencyJumps,
    Event::Launch,
    Event::SlowLaunch,
    Event::Bursts,
    Event::Stalls,
    Event::WaitingClients,
];

pub fn draw(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed);
    let (service, event) = (Service::draw(random), pick(random, &EVENTS));
    let (size, load) = (log_uniform(random, 2.0..20.0), uniform(random, 0.3..0.8));
    let is_slowed =
        !matches!(event, Event::Launch | Event::Bursts | Event::Stalls | Event::WaitingClients);
    let worst = Slowdown { wait: if is_slowed { size } else { 1.0 }, ..Slowdown::NONE };
    let latencies = service.groups.iter().map(|it| it.latency(worst).max(5.0 / it.capacity()));
    let latencies = latencies.chain(service.bystanders.iter().map(|it| it.latency * worst.wait));
    let unit = latencies.fold(0.2, f64::max);
    let (begins, period) = (30.0 * unit, unit * log_uniform(random, 5.0..50.0));

    let slowdown = move |at: f64| {
        let periods = (at - begins) / period;
        size.powf(match event {
            _ if at < begins || !is_slowed => 0.0,
            Event::LatencySwings => 0.5 - 0.5 * (TAU * periods).cos(),
            Event::LatencyJumps => Rng::with_seed(seed ^ (2.0 * periods) as u64).f64(),
            _ => 1.0,
        })
    };
    let is_launch = matches!(event, Event::Launch | Event::SlowLaunch);
    let factor = move |at: f64| if is_launch && at < begins { 1.0 / size } else { 1.0 };

    let mut scenario = service.scenario(format!(
        "{event:?} of {size:.1} at {begins:.0} s, every {period:.1} s, load {load:.1}"
    ));
    scenario.window = 0.0..begins + 120.0 * unit;
    scenario.expectations.push(Expect::Unharmed);
    let (mut all, mut longest) = (Vec::new(), unit);
    for group in &service.groups {
        let slowed = move |at| Slowdown { wait: slowdown(at), ..Slowdown::NONE };
        let (capacity, spare) = (group.capacity(), 0.9 - load);
        let rate = move |at| load * capacity * factor(at);
        all.push(group.traffic(Arrivals::Open(Box::new(rate)), slowed));
        longest = longest.max(group.longest_latency(worst));
        let at_once = (capacity * (size * unit / 2.0).min(spare * period)).ceil() as usize;
        let added = match event {
            Event::Bursts => Arrivals::Bursts { size: at_once, from: begins, period },
            Event::WaitingClients => Arrivals::Closed { clients: at_once, from: begins },
            _ => continue,
        };
        all.push(group.traffic(added, slowed));
    }
    all.extend(service.bystanders.iter().map(|it| it.traffic(factor, slowdown)));
    if event == Event::Stalls {
        let length = ((0.9 - load) * period).min(0.1 * size);
        scenario.stalls = Some(Stalls { from: begins, period, length });
    }
    let patience = (longest * log_uniform(random, 20.0..80.0)).max(2.0 * size * unit);
    scenario.traffic.extend(all.into_iter().map(|it| Traffic {
        patience,
        judged_by: Some(0),
        ..it
    }));
    // They are judged apart, or their latency would hide any harm to the others.
    if let Some(polls) = service.long_polls {
        let (traffic, patience) = (polls.traffic(factor, |_| 1.0), 20.0 * polls.latency + patience);
        scenario.traffic.push(Traffic { patience, judged_by: Some(1), ..traffic });
        scenario.expectations.push(Expect::Unharmed);
    }
    scenario
}
