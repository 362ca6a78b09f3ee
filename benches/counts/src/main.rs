//! What each hot path costs, in counts that repeat on a busy machine: `cargo run --release -p workload-counts`.
//!
//! It fails if a count is over the one in `recorded.txt` by more than the margin. `-- record` writes that file
//! anew, and other words choose among the cases. It needs valgrind.

mod callgrind;
mod cases;

use std::error::Error;
use std::{env, fs};

use callgrind::Counts;

const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/recorded.txt");
const MARGIN: f64 = 0.05;
/// Of the two decimals in the file. A count of zero has no margin otherwise.
const ROUNDING: f64 = 0.02;

fn main() -> Result<(), Box<dyn Error>> {
    let words = Vec::from_iter(env::args().skip(1));
    if let [mode, case] = &words[..]
        && mode == callgrind::CHILD
    {
        return cases::run(case);
    }
    if cfg!(debug_assertions) {
        return Err("the counts of a debug build mean nothing; add --release".into());
    }
    let is_recording = words == ["record"];
    let recorded = if is_recording { String::new() } else { fs::read_to_string(RECORDED)? };
    let (mut table, mut dearer) = (vec![Counts::heading()], Vec::new());
    println!("{}", table[0]);
    let is_chosen = |name| is_recording || words.is_empty() || words.iter().any(|it| it == name);
    for name in cases::ALL.map(|(name, _)| name).into_iter().filter(|name| is_chosen(*name)) {
        let counts = callgrind::count(name, cases::OPERATIONS)?;
        println!("{}", counts.row(name));
        table.push(counts.row(name));
        let is_within = |known| !counts.exceed(known, |it| (1.0 + MARGIN) * it + ROUNDING);
        if !recorded.lines().find_map(|row| Counts::of_row(name, row)).is_some_and(is_within) {
            dearer.push(name);
        }
    }
    if is_recording {
        return Ok(fs::write(RECORDED, table.join("\n") + "\n")?);
    }
    match dearer.join(", ").as_str() {
        "" => Ok(()),
        names => Err(format!(
            "dearer than in {RECORDED}: {names}. If that is the price of a change, run `-- record`"
        )
        .into()),
    }
}
