//! The library's limit and queues in simulated time, beside their targets and their rivals.
//!
//! `cargo bench --bench simulation` runs everything. Add `-- replicas`, for one, to run a section,
//! and `-- replicas LogNormal` to run it for one shape of service times.

use workload_benches::simulation::cases::{self, ALONE, SETTLING, SHARED};
use workload_benches::simulation::{Contention, Course, Limiter, Scenario, Score, Shape, shares};
use workload_runtime::QueueDiscipline;

/// The algorithm's constants were chosen on seeds below this.
const FIRST_SEED: u64 = 1000;
const SERVICE_TIMES: [f64; 4] = [0.001, 0.01, 0.1, 1.0];
/// For what does not depend on the scale of time: the rivals, and the queues.
const TYPICAL: f64 = 0.1;
const HOUR: f64 = 3600.0;

fn main() {
    let sections: [(&str, fn()); 9] = [
        ("changes", changes),
        ("start", overloaded_start),
        ("drift", drift),
        ("replicas", replicas),
        ("replica-changes", replica_changes),
        ("half-load", half_load),
        ("fair", fair),
        ("priority", priority),
        ("lifo", lifo),
    ];
    let only = argument(0);
    let is_chosen = |name: &str| only.as_deref().is_none_or(|only| only == name);
    if !sections.iter().any(|(name, _)| is_chosen(name)) {
        eprintln!("no such section: choose from {}", sections.map(|(name, _)| name).join(", "));
        std::process::exit(2);
    }
    if shapes().is_empty() {
        eprintln!("no such shape: choose from {:?}", Shape::ALL);
        std::process::exit(2);
    }
    sections.iter().filter(|(name, _)| is_chosen(name)).for_each(|(_, run)| run());
}

fn argument(index: usize) -> Option<String> {
    std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).nth(index)
}

fn shapes() -> Vec<Shape> {
    let is_chosen = |shape: &Shape| argument(1).is_none_or(|only| only == format!("{shape:?}"));
    Shape::ALL.into_iter().filter(is_chosen).collect()
}

fn changes() {
    heading("A backend of 16, 4, 32, 16 three times slower, then 16 servers, at 3× overload");
    settling_table(cases::changing_backend);
}

fn overloaded_start() {
    heading("A first limit of 160 for 16 servers, at 3× overload");
    settling_table(cases::overloaded_start);
    heading("The default first limit for 4 servers, at 3× overload");
    settling_table(cases::small_backend);
}

fn settling_table(case: fn(f64, Shape, u64) -> Scenario) {
    println!("Target: goodput ≥ 95% and latency ≤ 1.5× from {SETTLING} service times on,");
    println!("and settled within {SETTLING}. Figures are median (worst) over phases and seeds.");
    columns(&["goodput", "latency", "settled in", "met scores", "met time"]);
    let report = |label: String, runs: u64, scenario: &dyn Fn(u64) -> Scenario| {
        let phases: Vec<Course> = seeds(runs).flat_map(|s| scenario(s).run().phases).collect();
        let scores: Vec<Score> = phases.iter().map(|phase| phase.score_from(SETTLING)).collect();
        let times: Vec<usize> = phases.iter().map(|phase| phase.settling_time(ALONE)).collect();
        let [goodput, latency] = summarise(&scores);
        let met_scores = tally(scores.iter().map(|score| score.meets(ALONE)));
        let met_time = tally(times.iter().map(|&time| time <= SETTLING));
        row(&label, &[goodput, latency, median_and_most(times), met_scores, met_time]);
    };
    for shape in shapes() {
        for time in SERVICE_TIMES {
            report(label(Limiter::Elastic, shape, time), 40, &|seed| case(time, shape, seed));
        }
        let contention = Contention::TimeSharing;
        report("  on a time-sharing backend".into(), 40, &|seed| Scenario {
            contention,
            ..case(TYPICAL, shape, seed)
        });
        for &limiter in &Limiter::ALL[1..] {
            let rival = |seed| Scenario { limiter, ..case(TYPICAL, shape, seed) };
            report(label(limiter, shape, TYPICAL), 10, &rival);
        }
    }
}

fn drift() {
    heading("An hour of steady 3× overload on 16 servers");
    println!("Target: goodput ≥ 95% and latency ≤ 1.5× in every quarter, once settled.");
    columns(&["first quarter", "second", "third", "fourth", "verdict"]);
    for shape in shapes() {
        let elastic = SERVICE_TIMES.map(|time| (Limiter::Elastic, time));
        let rivals = Limiter::ALL[1..].iter().map(|&limiter| (limiter, TYPICAL));
        for (limiter, time) in elastic.into_iter().chain(rivals) {
            let length = (HOUR / time).round() as usize;
            let scenario = Scenario { limiter, ..cases::steady(time, length, shape, FIRST_SEED) };
            let course = &scenario.run().phases[0];
            let scores = [0, 1, 2, 3]
                .map(|q| course.score((q * length / 4).max(SETTLING)..(q + 1) * length / 4));
            let mut cells = scores.map(pair).to_vec();
            cells.push(verdict(scores.iter().all(|score| score.meets(ALONE))));
            row(&label(limiter, shape, time), &cells);
        }
    }
}

fn replicas() {
    const LENGTH: usize = 36_000;
    heading("Ten replicas on 160 servers at 3× overload, for 36,000 service times");
    println!("Clocks differ by up to 60 ms, and replicas start 50 service times apart.");
    println!("Target: goodput ≥ 90% and latency ≤ 2×, with no drift. Figures are the worst of the");
    println!("seeds. The last miss is the end of the last 500 service times that were off target.");
    columns(&["first quarter", "later quarters", "last miss", "least share", "verdict"]);
    let report =
        |label: String, runs: u64, scenario: &dyn Fn(Scenario) -> Scenario, time, shape| {
            let case =
                |seed| scenario(cases::ten_replicas(cases::steady(time, LENGTH, shape, seed)));
            let records: Vec<_> = seeds(runs).map(|seed| case(seed).run()).collect();
            let courses = || records.iter().map(|record| &record.phases[0]);
            let quarter = |q: usize| {
                let range = (q * LENGTH / 4).max(500)..(q + 1) * LENGTH / 4;
                worst(courses().map(|course| course.score(range.clone())))
            };
            let later = worst((1..4).map(quarter));
            let last_miss = median_and_most(courses().map(|c| c.last_miss(SHARED, 500)).collect());
            let share = records.iter().flat_map(|r| shares(&r.replicas)).fold(1.0, f64::min);
            let met = verdict(later.meets(SHARED));
            row(&label, &[pair(quarter(0)), pair(later), last_miss, percent(share), met]);
        };
    for shape in shapes() {
        for time in SERVICE_TIMES {
            report(label(Limiter::Elastic, shape, time), 3, &|case| case, time, shape);
        }
        let together = |case| Scenario { stagger: 0.0, ..case };
        report("  starting together".into(), 3, &together, TYPICAL, shape);
        for (apart, skew) in [("a second", 0.5), ("a minute", 30.0)] {
            let adrift = |case| Scenario { skew, ..case };
            report(format!("  with clocks {apart} apart"), 1, &adrift, TYPICAL, shape);
        }
        for &limiter in &Limiter::ALL[1..] {
            let rival = |case| Scenario { limiter, ..case };
            report(label(limiter, shape, TYPICAL), 1, &rival, TYPICAL, shape);
        }
    }
}

fn replica_changes() {
    heading("The same ten replicas, as their backend changes every 4,000 service times");
    println!("No target. Figures are the worst seed's, from {SETTLING} service times on.");
    columns(&["160, starting", "40", "320", "160, slower", "160"]);
    for shape in shapes() {
        for time in [0.001, TYPICAL] {
            let run = |seed| {
                let mut scenario = cases::ten_replicas(cases::changing_backend(time, shape, seed));
                scenario.phases.iter_mut().for_each(|phase| phase.length = 4000);
                scenario.run().phases
            };
            let runs: Vec<_> = seeds(3).map(run).collect();
            let cells = [0, 1, 2, 3, 4]
                .map(|phase| pair(worst(runs.iter().map(|run| run[phase].score_from(SETTLING)))));
            row(&label(Limiter::Elastic, shape, time), &cells);
        }
    }
}

fn half_load() {
    heading("Half load from a cold start, with the default queue, for 3,000 service times");
    println!("Target: nothing refused. Figures are the runs with no refusal.");
    columns(&["4 servers", "16", "32", "160", "240", "160, 10 replicas"]);
    for shape in shapes() {
        for time in [0.001, 1.0] {
            let cells = [(4, 1), (16, 1), (32, 1), (160, 1), (240, 1), (160, 10)].map(
                |(servers, replicas)| {
                    tally(seeds(20).map(|seed| {
                        let mut scenario = cases::half_load(cases::steady(time, 3000, shape, seed));
                        scenario.phases[0].servers = servers;
                        Scenario { replicas, ..scenario }.run().sources[0].refused == 0
                    }))
                },
            );
            row(&label(Limiter::Elastic, shape, time), &cells);
        }
    }
}

fn fair() {
    heading("Five tenants that all want more than a fifth, one of them noisy");
    println!(
        "Target: each quiet tenant within 10% of its share. Figures are the furthest from it."
    );
    columns(&["100× traffic", "under Fifo", "20× as long", "under Fifo", "verdict"]);
    for shape in shapes() {
        let furthest = |traffic, cost, queue| {
            let case = |seed| cases::noisy_tenant(queue_case(shape, seed), traffic, cost);
            let record = |seed| Scenario { queue, ..case(seed) }.run();
            let quiet = seeds(3).flat_map(|seed| shares(&record(seed).sources).into_iter().take(4));
            quiet.map(|share| (share - 1.0).abs()).fold(0.0, f64::max)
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
    for shape in shapes() {
        let success = |queue| {
            let run = |seed| Scenario { queue, ..cases::priorities(queue_case(shape, seed)) }.run();
            let records: Vec<_> = seeds(5).map(run).collect();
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
    for shape in shapes() {
        let goodput = |limiter, queue| {
            let case = |seed| cases::impatient_clients(queue_case(shape, seed), queue);
            let run = |seed| Scenario { limiter, ..case(seed) }.run();
            worst(seeds(5).map(|seed| run(seed).phases[0].score_from(0))).goodput
        };
        let [fixed, elastic] = [Limiter::Fixed(16), Limiter::Elastic].map(|limiter| {
            [QueueDiscipline::AdaptiveLifo, QueueDiscipline::Fifo].map(|q| goodput(limiter, q))
        });
        let mut cells: Vec<_> = fixed.into_iter().chain(elastic).map(percent).collect();
        cells.push(verdict(fixed[0].min(elastic[0]) >= 0.95));
        row(&format!("AdaptiveLifo, {shape:?}"), &cells);
    }
}

fn queue_case(shape: Shape, seed: u64) -> Scenario {
    cases::steady(TYPICAL, 6000, shape, seed)
}

fn seeds(count: u64) -> impl Iterator<Item = u64> {
    FIRST_SEED..FIRST_SEED + count
}

fn worst(scores: impl Iterator<Item = Score>) -> Score {
    scores.reduce(Score::worst).expect("there is at least one run")
}

fn summarise(scores: &[Score]) -> [String; 2] {
    let median = |part: fn(&Score) -> f64| {
        let mut values: Vec<f64> = scores.iter().map(part).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    let worst = worst(scores.iter().copied());
    [
        format!("{} ({})", percent(median(|score| score.goodput)), percent(worst.goodput)),
        format!("{:.2}× ({:.2}×)", median(|score| score.latency), worst.latency),
    ]
}

fn median_and_most(mut times: Vec<usize>) -> String {
    times.sort_unstable();
    format!("{} ({})", times[times.len() / 2], times[times.len() - 1])
}

fn tally(results: impl Iterator<Item = bool>) -> String {
    let (met, all) = results.fold((0, 0), |(met, all), ok| (met + usize::from(ok), all + 1));
    format!("{met}/{all}")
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

fn label(limiter: Limiter, shape: Shape, service_time: f64) -> String {
    format!("{limiter:?}, {shape:?}, {} ms", service_time * 1000.0)
}

fn heading(text: &str) {
    println!("\n## {text}\n");
}

fn columns(names: &[&str]) {
    println!();
    row("", names);
}

fn row(label: &str, cells: &[impl AsRef<str>]) {
    let cells: String = cells.iter().map(|cell| format!("{:>18}", cell.as_ref())).collect();
    println!("{label:<30}{cells}");
}
