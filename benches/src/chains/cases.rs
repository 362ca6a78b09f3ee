//! What a chain goes through, and what it must then do. Times are in seconds.

use std::ops::Range;

use fastrand::Rng;

use super::graph::{Graph, PAGE};
use super::system::{Fault, NETWORK_DELAY, Protection, Setup, Tally};
use super::users::{Outcome, Users, Visit, run};
use crate::random::{log_uniform, pick, uniform};
use crate::seeds::{Case, Measure, Report, at_least, at_most};

/// Trouble begins after ordinary load.
const ONSET: f64 = 10.0;
/// The layers get so many seconds to settle, or so many of the target's latencies. The next span is judged.
const SETTLING: f64 = 10.0;
const SETTLING_LATENCIES: f64 = 40.0;
const JUDGED: f64 = 20.0;
/// It is longer if the target serves fewer pages in it than this, or chance would decide.
const JUDGED_PAGES: f64 = 1000.0;
/// Users wait for at least this many times the latency of a page that meets no queue.
const PATIENCE: Range<f64> = 10.0..30.0;
/// Users come until the end of what is judged.
const ALL: Range<f64> = 0.0..f64::INFINITY;
const TROUBLE: Range<f64> = ONSET..f64::INFINITY;

/// Each, with its name.
pub const CASES: [(&str, Case); 9] = [
    ("overloaded", |seed| overloaded(seed, Protection::Chain { retry: 0 })),
    ("overloaded-without-internal", |seed| overloaded(seed, Protection::Servers)),
    ("priorities", priorities),
    ("retries", retries),
    ("recovery", recovery),
    ("flaky", flaky),
    ("healthy", |seed| healthy(seed, false)),
    ("slower-but-healthy", |seed| healthy(seed, true)),
    ("deadlines", deadlines),
];

struct Scenario {
    seed: u64,
    random: Rng,
    setup: Setup,
    users: Vec<Users>,
    judged: Range<f64>,
    text: String,
}

impl Scenario {
    fn draw(seed: u64, is_last: bool, protection: Protection) -> Self {
        let mut random = Rng::with_seed(seed);
        let graph = Graph::draw(is_last, &mut random);
        let patience = (graph.latency(PAGE) * log_uniform(&mut random, PATIENCE)).max(1.0);
        let (text, has_deadline) = (graph.describe(), random.bool());
        let judged = JUDGED.max(JUDGED_PAGES / graph.capacity());
        let setup =
            Setup { graph, protection, fault: None, patience, has_deadline, sees_hang_ups: true };
        Self {
            seed,
            random,
            setup,
            users: Vec::new(),
            judged: ONSET + SETTLING..ONSET + SETTLING + judged,
            text,
        }
    }

    /// So many times the target's capacity.
    fn add(&mut self, route: usize, load: f64, span: Range<f64>) -> &mut Users {
        let rate = load * self.setup.graph.capacity_for(route);
        self.users.push(Users { route, rate, span, is_urgent: false, retries: 0 });
        self.users.last_mut().expect("it has just been added")
    }

    fn slow_down(&mut self, times: f64) {
        self.setup.fault = Some((Fault::Slows(times), TROUBLE));
        let slowed = self.setup.graph.slowed(times);
        self.setup.patience = self.setup.patience.max(PATIENCE.start * slowed.latency(PAGE));
        let settled =
            ONSET + SETTLING.max(SETTLING_LATENCIES * slowed.latency(slowed.target_route()));
        self.judged = settled..settled + JUDGED.max(JUDGED_PAGES / slowed.capacity());
    }

    /// From `usual` on, by more pages, by a caller that sends no context, or by slower work. Gives the load.
    fn overload(&mut self, usual: f64) -> f64 {
        let (load, route) =
            (log_uniform(&mut self.random, 1.2..5.0), self.setup.graph.target_route());
        let how = match self.random.u8(..3) {
            0 => {
                self.slow_down(load / usual);
                "slower work"
            }
            1 if route != PAGE => {
                self.add(route, load - usual, TROUBLE);
                "another caller"
            }
            _ => {
                self.add(PAGE, load - usual, TROUBLE);
                "pages"
            }
        };
        self.text += &format!(", {load:.1}x by {how}");
        load
    }

    fn run(&self) -> (Vec<Visit>, Tally) {
        self.run_under(self.setup.protection)
    }

    fn run_under(&self, protection: Protection) -> (Vec<Visit>, Tally) {
        let until_end = |it: &Users| Users {
            span: it.span.start..it.span.end.min(self.judged.end),
            ..it.clone()
        };
        run(
            Setup { protection, ..self.setup.clone() },
            &Vec::from_iter(self.users.iter().map(until_end)),
            self.seed,
        )
    }

    fn judged(&self, route: usize) -> impl Fn(&Visit) -> bool + use<> {
        let span = self.judged.clone();
        move |it| it.route == route && span.contains(&it.origin.sent)
    }

    fn report(self, measures: impl Into<Vec<Measure>>) -> Report {
        Report {
            scenario: format!("{}, users wait {:.1} s", self.text, self.setup.patience),
            measures: measures.into(),
        }
    }
}

/// Of the chosen visits, the part with this outcome.
fn part(visits: &[Visit], outcome: Outcome, is_chosen: impl Fn(&Visit) -> bool) -> f64 {
    let chosen = visits.iter().filter(|it| is_chosen(it));
    chosen.clone().filter(|it| it.outcome == outcome).count() as f64 / chosen.count() as f64
}

/// An even split serves the same part of each caller's requests: one over the load.
fn overloaded(seed: u64, protection: Protection) -> Report {
    let mut it = Scenario::draw(seed, false, protection);
    let (usual, bystander) = (uniform(&mut it.random, 0.3..0.7), it.setup.graph.bystander);
    let pages = it.add(PAGE, usual, ALL).clone();
    it.users.push(Users { route: bystander, rate: pages.rate.max(20.0), ..pages });
    let load = it.overload(usual);
    let ((visits, _), [pages, others]) =
        (it.run(), [PAGE, bystander].map(|route| it.judged(route)));
    it.report([
        at_least(
            "pages served, of what an even split allows",
            load * part(&visits, Outcome::Served, &pages),
            0.9,
        ),
        at_most("users who time out", part(&visits, Outcome::TimedOut, &pages), 0.01),
        at_least("other pages served", part(&visits, Outcome::Served, others), 0.99),
    ])
}

fn priorities(seed: u64) -> Report {
    let mut it = Scenario::draw(seed, false, Protection::Chain { retry: 0 });
    let (usual, needed) = (uniform(&mut it.random, 0.3..0.7), uniform(&mut it.random, 0.1..0.7));
    let load = it.overload(usual);
    // They need that part of the capacity that is left.
    let urgent =
        if it.setup.fault.is_some() { needed * usual / load } else { needed.min(usual - 0.01) };
    it.add(PAGE, urgent, ALL).is_urgent = true;
    it.add(PAGE, usual - urgent, ALL);
    let served = part(&it.run().0, Outcome::Served, |visit| {
        visit.origin.is_urgent && it.judged(PAGE)(visit)
    });
    it.report([at_least("high-priority pages served", served, 0.99)])
}

fn retries(seed: u64) -> Report {
    let mut it = Scenario::draw(seed, true, Protection::Chain { retry: 2 });
    let usual = uniform(&mut it.random, 0.3..0.7);
    it.add(PAGE, usual, ALL);
    // A breaker would leave too few calls to compare.
    it.setup.graph.has_breakers = false;
    match pick(&mut it.random, &[Some(Fault::Fails(1.0)), Some(Fault::Hangs), None, None]) {
        Some(fault) => {
            (it.setup.fault, it.text) = (Some((fault, TROUBLE)), format!("{}, {fault:?}", it.text))
        }
        None => drop(it.overload(usual)),
    }
    let calls = |retry| {
        it.run_under(Protection::Chain { retry })
            .1
            .attempts
            .iter()
            .filter(|at| (ONSET..it.judged.end).contains(at))
            .count() as f64
    };
    let ratio = calls(2) / calls(0);
    it.report([at_most("calls to the last tier, over those with no retries", ratio, 1.2)])
}

fn recovery(seed: u64) -> Report {
    let mut it = Scenario::draw(seed, false, Protection::Chain { retry: 2 });
    it.add(PAGE, 0.85, ALL).retries = 3;
    it.setup.fault = Some((Fault::Slows(5.0), ONSET..ONSET + 10.0));
    let served =
        part(&it.run().0, Outcome::Served, |it| (ONSET + 15.0..ALL.end).contains(&it.origin.sent));
    it.report([at_least("users served, of those who come from 5 s after the return", served, 0.99)])
}

fn flaky(seed: u64) -> Report {
    let mut it = Scenario::draw(seed, true, Protection::Chain { retry: 2 });
    let usual = uniform(&mut it.random, 0.3..0.7);
    it.add(PAGE, usual, ALL);
    it.setup.fault = Some((Fault::Fails(0.03), ALL));
    let Tally { calls, calls_served, .. } = it.run().1;
    it.report([at_least(
        "calls that succeed in the end",
        calls_served as f64 / calls as f64,
        0.998,
    )])
}

/// If it `slows`, the target's work comes to take up to six times longer, and still leaves room.
fn healthy(seed: u64, slows: bool) -> Report {
    let mut it = Scenario::draw(seed, false, Protection::Chain { retry: 2 });
    let load = uniform(&mut it.random, 0.3..0.7);
    let slowdown = if slows { log_uniform(&mut it.random, 2.0..6.0) } else { 1.0 };
    it.add(PAGE, load, ALL);
    it.setup.graph.services[it.setup.graph.target].size *= slowdown.ceil() as usize;
    it.slow_down(slowdown);
    let [visits, unprotected] =
        [it.setup.protection, Protection::None].map(|under| it.run_under(under).0);
    let p99 = |visits: &[Visit]| {
        let mut latencies = Vec::from_iter(visits.iter().map(|it| it.latency));
        *latencies.select_nth_unstable_by(visits.len() * 99 / 100, f64::total_cmp).1
    };
    it.report([
        at_most("pages refused", part(&visits, Outcome::Failed, |_| true), 0.0),
        at_most("p99, over that with no protection", p99(&visits) / p99(&unprotected), 1.1),
    ])
}

/// Services here never notice a hang-up, so only the deadline stops them. It is sent as the time that is left, and
/// so comes later by each hop's delay.
fn deadlines(seed: u64) -> Report {
    let mut it = Scenario::draw(seed, false, Protection::Chain { retry: 2 });
    (it.setup.has_deadline, it.setup.sees_hang_ups) = (true, false);
    it.setup.patience = 2.0 * it.setup.graph.latency(PAGE);
    it.add(PAGE, 0.7, 0.0..2.0 * ONSET);
    it.add(PAGE, 1.3, ONSET..2.0 * ONSET);
    let late = it.run().1.latest_start;
    it.report([at_most(
        "latest start after the deadline, in ms",
        1e3 * late,
        1e3 * 4.0 * NETWORK_DELAY.end,
    )])
}
