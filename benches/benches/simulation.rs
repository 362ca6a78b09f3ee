//! The library's limit and queues in simulated time, beside their targets and their rivals.
//!
//! `cargo bench --bench simulation` runs everything. Add `-- replicas`, for one, to run a section.

use rayon::prelude::*;
use workload::QueueDiscipline;
use workload_benches::simulation::targets::{Figure, SETTLING, Target, Trial};
use workload_benches::simulation::{Conditions, Limiter, Scenario, Score, Shape, cases, shares};

/// The algorithm's constants were chosen on seeds below this.
const FIRST_SEED: u64 = 1000;
/// Of the runs that compare queues, in service times.
const QUEUE_RUN: usize = 6000;

fn main() {
    let sections: [(&str, fn()); 11] = [
        ("alone", alone),
        ("replicas", replicas),
        ("clocks", clocks),
        ("fleet", fleet),
        ("rivals", rivals),
        ("adaptive", adaptive),
        ("cases", named_cases),
        ("small", small_backends),
        ("fair", fair),
        ("priority", priority),
        ("lifo", lifo),
    ];
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let is_chosen = |name: &str| only.as_deref().is_none_or(|only| only == name);
    if !sections.iter().any(|(name, _)| is_chosen(name)) {
        eprintln!("no such section: choose from {}", sections.map(|(name, _)| name).join(", "));
        std::process::exit(2);
    }
    sections.iter().filter(|(name, _)| is_chosen(name)).for_each(|(_, run)| run());
}

fn alone() {
    heading("One replica, on scenarios drawn at random");
    target_table(1, 200);
}

fn replicas() {
    heading("Ten replicas with one clock, on scenarios drawn at random");
    target_table(10, 40);
}

fn target_table(replicas: usize, runs: u64) {
    println!("Target: met in nine seeds of ten. A recovery is given over the time allowed.");
    columns(&["met", "median", "ninth of ten", "worst"]);
    for target in Target::ALL {
        let draw = |seed| target.draw(seed, replicas);
        row(&format!("{target:?}"), &judge(runs, Limiter::Elastic, draw));
    }
}

fn clocks() {
    heading("Ten replicas in steady overload, whose clocks disagree");
    columns(&["met", "median", "ninth of ten", "worst"]);
    for skew in [0.001, 0.01, 0.1, 1.0, 60.0] {
        let draw = |seed| {
            let mut trial = Target::Overloaded.draw(seed, 10);
            trial.scenario.skew = skew;
            trial
        };
        row(&format!("by up to {skew} s"), &judge(20, Limiter::Elastic, draw));
    }
}

fn fleet() {
    heading("Ten replicas with one elastic limit, whose clocks are up to a minute apart");
    columns(&["met", "median", "ninth of ten", "worst"]);
    // Slower calls only make for more calls of the store's script, which are dear to simulate.
    let draw = |target: Target, seed: u64| {
        let mut trials = (0..).map(|attempt| target.draw(seed + 1000 * attempt + 100, 10));
        let mut trial = trials.find(|it| it.scenario.service_time <= 0.1).expect("most are");
        (trial.scenario.is_fleet, trial.scenario.skew) = (true, 60.0);
        trial
    };
    for target in Target::ALL {
        row(&format!("{target:?}"), &judge(20, Limiter::Elastic, |seed| draw(target, seed)));
    }
    let deviations = over_seeds(10, |seed| {
        let shares = shares(&draw(Target::Overloaded, seed).scenario.run().replicas);
        most(shares.iter().map(|share| (share - 1.0).abs()))
    });
    println!("No replica's share was more than {:.1}% from equal.", 100.0 * most(deviations));
}

fn rivals() {
    for target in [Target::Healthy, Target::Overloaded, Target::Drifting, Target::OverloadEnds] {
        heading(&format!("The rivals, with one replica: {target:?}"));
        columns(&["met", "median", "ninth of ten", "worst"]);
        for limiter in Limiter::ALL {
            row(&format!("{limiter:?}"), &judge(100, limiter, |seed| target.draw(seed, 1)));
        }
    }
}

fn adaptive() {
    heading("A route behind the adaptive layer, with one replica");
    println!(
        "It aims at a higher latency than the elastic limit, so only its goodput is comparable."
    );
    columns(&["met", "median", "ninth of ten", "worst"]);
    for target in Target::ALL {
        row(&format!("{target:?}"), &judge(60, Limiter::Adaptive, |seed| target.draw(seed, 1)));
    }
}

/// How many trials meet their target, and then three quantiles of their figures, from good to bad.
fn judge(runs: u64, limiter: Limiter, draw: impl Fn(u64) -> Trial + Sync) -> Vec<String> {
    let figures = over_seeds(runs, |seed| draw(seed).judge(limiter));
    let quantile = |part: f64, badness: fn(Figure) -> f64| {
        let mut sorted = figures.clone();
        sorted.sort_by(|a, b| badness(*a).total_cmp(&badness(*b)));
        badness(sorted[(part * runs as f64).ceil() as usize - 1])
    };
    let first = |figure| match figure {
        Figure::Harm(part) | Figure::Recovery(part) => part,
        Figure::Score(score, _) => -score.goodput,
    };
    let latency = |figure| if let Figure::Score(score, _) = figure { score.latency } else { 0.0 };
    let cells = [0.5, 0.9, 1.0].map(|part| match (figures[0], quantile(part, first)) {
        (Figure::Harm(_), harm) => format!("{:.2}% refused", 100.0 * harm),
        (Figure::Recovery(_), taken) => format!("{taken:.2}"),
        (Figure::Score(..), loss) => {
            pair(Score { goodput: -loss, latency: quantile(part, latency) })
        }
    });
    let met = figures.iter().filter(|figure| figure.is_met()).count();
    [format!("{met}/{runs}")].into_iter().chain(cells).collect()
}

fn named_cases() {
    heading("Healthy backends, with 200 slots and a `max_latency` of 100 ms");
    println!("Figures are the part refused, in the worst of ten seeds.");
    columns(&Limiter::ALL.map(|limiter| format!("{limiter:?}")));
    type Case = fn(u64) -> Scenario;
    let healthy: [(&str, Case); 5] = [
        ("A cache's hit rate swings", |seed| cases::swinging_cache(seed, 660.0)),
        ("30 ms becomes 45 ms", |seed| cases::slower_for_good(seed, 1000.0, 0.03)),
        ("300 ms becomes 450 ms", |seed| cases::slower_for_good(seed, 100.0, 0.3)),
        ("50 ms wanders by 20%", |seed| cases::wandering(seed, 300.0)),
        ("A quarter of callers leave", |seed| cases::early_leavers(seed, 300.0)),
    ];
    for (name, case) in healthy {
        let refused = |limiter| most(over_seeds(10, |s| case(s).with(limiter).run().refused(..)));
        row(name, &Limiter::ALL.map(|limiter| format!("{:.2}%", 100.0 * refused(limiter))));
    }
    let records = over_seeds(10, |seed| cases::preflights(seed).run());
    let score = worst(records.iter().map(|record| record.score(SETTLING..1500)));
    let later = most(records.iter().map(|record| record.refused(1530..)));
    println!("\nBehind preflights at 1.1× load: {}.", pair(score));
    println!("Refused once that load has halved: {}.", percent(later));
    let taken = over_seeds(10, |seed| cases::outage(seed).run().last_refusal() as f64 - 220.0);
    println!("Calls of 500 ms are last refused {} s after an outage.", most(taken) / 2.0);
}

fn small_backends() {
    heading("Small backends in steady overload, with log-normal calls of 100 ms");
    println!("Figures are the worst of ten seeds.");
    columns(&["1.1× load", "3× load"]);
    for servers in [1, 2, 4, 8] {
        let cells = [1.1, 3.0].map(|load| {
            let timeline = vec![Conditions::new(servers, servers as f64 * load); 6000];
            let run = |seed| Scenario::new(seed, 0.1, Shape::LogNormal, timeline.clone()).run();
            pair(worst(over_seeds(10, |seed| run(seed).score(2000..))))
        });
        row(&format!("{servers} servers"), &cells);
    }
}

fn fair() {
    heading("Five tenants that all want more than a fifth, one of them noisy");
    println!("Target: each quiet tenant within 10% of its share. Figures are the furthest off.");
    columns(&["100× traffic", "under Fifo", "20× as long", "under Fifo", "verdict"]);
    for shape in Shape::ALL {
        let furthest = |traffic, cost, queue| {
            let case = |seed| cases::noisy_tenant(seed, shape, QUEUE_RUN, traffic, cost);
            let runs =
                over_seeds(3, |seed| shares(&Scenario { queue, ..case(seed) }.run().sources));
            most(runs.iter().flat_map(|shares| &shares[..4]).map(|share| (share - 1.0).abs()))
        };
        let [traffic, cost] = [(100.0, 1.0), (1.0, 20.0)].map(|(traffic, cost)| {
            [QueueDiscipline::Fair, QueueDiscipline::Fifo].map(|q| furthest(traffic, cost, q))
        });
        let mut cells: Vec<_> = traffic.into_iter().chain(cost).map(percent).collect();
        cells.push(verdict(traffic[0].max(cost[0]) <= 0.1));
        row(&format!("Fair, {shape:?}"), &cells);
    }
}

fn priority() {
    heading("Three priorities at 3× overload, the top one needing 80% of the backend");
    println!("Target: at least 99% success for the top priority. Figures are the worst seed's.");
    columns(&["top", "middle", "low", "top under Fifo", "verdict"]);
    for shape in Shape::ALL {
        let success = |queue| {
            let run = |seed| Scenario { queue, ..cases::priorities(seed, shape, QUEUE_RUN) }.run();
            let records = over_seeds(5, run);
            [0, 1, 2].map(|i| records.iter().map(|r| r.sources[i].success()).fold(1.0, f64::min))
        };
        let ranked = success(QueueDiscipline::Priority);
        let mut cells = ranked.map(percent).to_vec();
        cells.extend([percent(success(QueueDiscipline::Fifo)[0]), verdict(ranked[0] >= 0.99)]);
        row(&format!("Priority, {shape:?}"), &cells);
    }
}

fn lifo() {
    heading("Clients that leave after 30 service times, at 3× overload");
    println!("Target: goodput ≥ 95% where Fifo collapses. Figures are the worst seed's.");
    columns(&["fixed limit", "under Fifo", "elastic limit", "under Fifo", "verdict"]);
    for shape in Shape::ALL {
        let goodput = |limiter, queue| {
            let case = |seed| cases::impatient_clients(seed, shape, QUEUE_RUN);
            let score = |seed| Scenario { limiter, queue, ..case(seed) }.run().score(..);
            worst(over_seeds(5, score)).goodput
        };
        let [fixed, elastic] = [Limiter::Fixed(16), Limiter::Elastic].map(|limiter| {
            [QueueDiscipline::AdaptiveLifo, QueueDiscipline::Fifo].map(|q| goodput(limiter, q))
        });
        let mut cells: Vec<_> = fixed.into_iter().chain(elastic).map(percent).collect();
        cells.push(verdict(fixed[0].min(elastic[0]) >= 0.95));
        row(&format!("AdaptiveLifo, {shape:?}"), &cells);
    }
}

fn over_seeds<T: Send>(count: u64, run: impl Fn(u64) -> T + Sync) -> Vec<T> {
    (FIRST_SEED..FIRST_SEED + count).into_par_iter().map(&run).collect()
}

fn most(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

fn worst(scores: impl IntoIterator<Item = Score>) -> Score {
    let worse = |a: Score, b: Score| Score {
        goodput: a.goodput.min(b.goodput),
        latency: a.latency.max(b.latency),
    };
    scores.into_iter().reduce(worse).expect("there is at least one run")
}

fn pair(score: Score) -> String {
    format!("{} {:.2}×", percent(score.goodput), score.latency)
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

fn verdict(met: bool) -> String {
    if met { "met" } else { "MISSED" }.into()
}

fn heading(text: &str) {
    println!("\n## {text}\n");
}

fn columns(names: &[impl AsRef<str>]) {
    println!();
    row("", names);
}

fn row(label: &str, cells: &[impl AsRef<str>]) {
    let cells: String = cells.iter().map(|cell| format!("{:>18}", cell.as_ref())).collect();
    println!("{label:<30}{cells}");
}
