//! The results, as text.

use workload_examples::load::Tally;

use crate::trial::Trial;

pub fn print_heading() {
    println!("{:28}{:-^50}  {:-^27}", "", " heavy: /login ", " light: /profile ");
    print_row("set-up", ["goodput", "refused", "lost", "p50 ms", "p99 ms", "served", "p50", "p99"]);
}

pub fn print_trial(trial: &Trial, capacity: f64) {
    let [heavy, light] = &trial.tallies;
    let goodput = heavy.served as f64 / trial.elapsed.as_secs_f64();
    let cells = [
        format!("{goodput:.0}/s {:3.0}%", 100.0 * goodput / capacity),
        heavy.refused.to_string(),
        (heavy.timed_out + heavy.failed).to_string(),
        millis(heavy, 50.0),
        millis(heavy, 99.0),
        format!("{}/{}", light.served, light.sent()),
        millis(light, 50.0),
        millis(light, 99.0),
    ];
    print_row(trial.name, cells.each_ref().map(String::as_str));
}

fn millis(tally: &Tally, percentile: f64) -> String {
    let latency = tally.latency(percentile);
    latency.map_or("-".to_owned(), |it| format!("{:.1}", it.as_secs_f64() * 1000.0))
}

fn print_row(name: &str, cells: [&str; 8]) {
    print!("{name:28}");
    for (cell, width) in cells.iter().zip([14, 9, 9, 9, 9, 13, 8, 8]) {
        print!("{cell:>width$}");
    }
    println!();
}
