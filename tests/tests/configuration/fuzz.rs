//! Seeded random input: good input reads right, and bad input gives an error, never a panic.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use workload::{Settings, WorkloadManager};

use crate::support::*;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Up to `most` pieces, each one of those between the bars or, now and then, any character.
fn jumble(rng: &mut Rng, pieces: &str, most: usize) -> String {
    let pieces: Vec<_> = pieces.split('|').collect();
    let piece = |rng: &mut Rng| match rng.u8(..20) {
        0 => rng.char(..).to_string(),
        _ => pick(rng, &pieces).to_owned(),
    };
    (0..rng.usize(..=most)).map(|_| piece(rng)).collect()
}

fn keep_alive(text: &str) -> Option<Settings> {
    serde_json::from_value(json!({ "pipeline": { "Reports": { "keep_alive": text } } })).ok()
}

fn printed(manager: &WorkloadManager, change: Settings) -> String {
    manager.retune(change).unwrap();
    let text = manager.effective_config();
    let (_, reports) = text.split_once("[pipeline.Reports]").unwrap();
    reports.split_once("keep_alive = ").unwrap().1.split('"').nth(1).unwrap().to_owned()
}

#[test]
fn a_duration_is_the_sum_of_its_terms_however_they_are_spelled() {
    let units: [(&[&str], Duration); 6] = [
        (&["ns", "nanoseconds"], Duration::from_nanos(1)),
        (&["us", "µs", "microseconds"], Duration::from_micros(1)),
        (&["ms", "millis", "millisecond"], Duration::from_millis(1)),
        (&["s", "sec", "seconds"], SECOND),
        (&["m", "min", "minutes"], 60 * SECOND),
        (&["h", "hr", "hours"], 3600 * SECOND),
    ];
    let (mut rng, manager) = (Rng::with_seed(1), builder().build().unwrap());
    for _ in 0..500 {
        let (mut text, mut sum) = (String::new(), Duration::ZERO);
        for _ in 0..rng.usize(1..4) {
            let (count, (names, unit)) = (rng.u32(..5000), pick(&mut rng, &units));
            let [before, between] = [(); 2].map(|()| pick(&mut rng, &["", " "]));
            text += &format!("{before}{count}{between}{}", pick(&mut rng, names));
            sum += count * unit;
        }
        let text = if rng.bool() { text.to_uppercase() } else { text };
        let expected =
            printed(&manager, Settings::new().pipeline("Reports", |it| it.keep_alive(sum)));
        assert_eq!(printed(&manager, keep_alive(&text).expect(&text)), expected, "{text:?}");
    }
}

#[test]
fn any_text_is_a_duration_that_prints_and_reads_back_or_an_error() {
    let pieces = "0|1|5|.|.5|,|-| |\t|s|ms|ns|m|years|µs|İ|e|1s|500ms|1000000000ns|\
                  18446744073709551615s|18446744073709551616";
    let (mut rng, manager) = (Rng::with_seed(2), builder().build().unwrap());
    let accepted = (0..10_000).filter_map(|_| keep_alive(&jumble(&mut rng, pieces, 5)));
    let accepted: Vec<_> = accepted.map(|it| printed(&manager, it)).collect();
    assert!(accepted.len() > 100, "{}", accepted.len());
    for text in accepted {
        assert_eq!(printed(&manager, keep_alive(&text).expect(&text)), text);
    }
}

#[test]
fn a_variable_finds_its_item_even_if_the_name_is_made_of_keywords() {
    let words = ["max", "queue", "depth", "lane", "pipeline", "add", "default", "Keys", "é", "7"];
    let mut rng = Rng::with_seed(3);
    for _ in 0..300 {
        let words: Vec<_> = (0..rng.usize(1..5)).map(|_| pick(&mut rng, &words)).collect();
        let name = words.join(pick(&mut rng, &["", "_", "-", " ", "."]));
        let prefix = format!("WORKLOAD_PIPELINE_{}", words.join("_").to_uppercase());
        let variables = [("MAX_CONCURRENT", "3"), ("MAX_QUEUE_DEPTH", "5"), ("QUEUE", "fair")];
        let variables = variables.map(|(option, value)| (format!("{prefix}_{option}"), value));
        let manager =
            builder().add_pipeline(&name, |it| it).environment(variables).build().unwrap();
        let stats = manager.pipeline_named(&name).unwrap().stats();
        assert_eq!((stats.limit, stats.room), (3, 5), "{name:?}");
    }
}

#[test]
fn any_variable_is_applied_ignored_or_named_in_an_error() {
    let starts = ["", "PIPELINE_", "PIPELINE_REPORTS_", "LANE_", "ADD_WORKLOAD_", "WORKLOAD_"];
    let names = "_|_|REPORTS|QUOTE_|WILL_BLOCK_|MAX_CONCURRENT|KEYS|ROUTES|NICE|LANE|İ|ß|\n";
    let values = "3|0|-|/a|,|[|]|\"|fair|none|1s| ";
    let (mut rng, mut refused) = (Rng::with_seed(4), 0);
    for _ in 0..2000 {
        let name = format!("WORKLOAD_{}{}", pick(&mut rng, &starts), jumble(&mut rng, names, 3));
        if let Err(error) = from_variables(&[(&name, &jumble(&mut rng, values, 3))]) {
            refused += 1;
            let is_sound = |it: String| it.contains("$WORKLOAD_") && !it.contains(char::is_control);
            assert!(error.problems().all(is_sound), "{name:?}: {error}");
        }
    }
    assert!((200..1800).contains(&refused), "{refused}");
}

#[test]
fn a_damaged_file_is_reloaded_whole_or_not_at_all() {
    let good = include_bytes!("formats/0.1.toml");
    let (mut rng, file, mut refused) = (Rng::with_seed(5), File::new(good), 0);
    let manager = file.builder().build().unwrap();
    for _ in 0..500 {
        let mut bytes = good.to_vec();
        let at = rng.usize(..bytes.len() - 20);
        match rng.u8(..4) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] = pick(&mut rng, b"0123456789#\n\"[]=."),
            2 => drop(bytes.drain(at..at + rng.usize(..20))),
            _ => bytes.truncate(at),
        }
        file.write(&bytes);
        let before = manager.effective_config();
        if manager.reload().is_err() {
            refused += 1;
            assert_eq!(manager.effective_config(), before);
        }
    }
    assert!((100..490).contains(&refused), "{refused}");
}
