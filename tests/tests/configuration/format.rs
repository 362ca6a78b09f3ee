//! The file format only grows: what a release has read, every later one reads the same way.

use std::collections::BTreeSet;

use toml::{Table, Value};
use workload::WorkloadManager;

use crate::support::*;

const RELEASED: [&str; 3] = [
    include_str!("formats/0.1.toml"),
    include_str!("formats/0.2.toml"),
    include_str!("formats/0.3.toml"),
];
const MANUAL: &str = include_str!("../../../docs/configuration.md");

/// Each value, by the path to it.
fn options(table: &Table) -> Vec<(Vec<String>, Value)> {
    let under = |(key, value): (&String, &Value)| {
        let inner = value.as_table().map_or_else(|| vec![(Vec::new(), value.clone())], options);
        let key = [key.clone()];
        inner.into_iter().map(move |(path, value)| ([&key[..], &path].concat(), value))
    };
    table.iter().flat_map(under).collect()
}

#[track_caller]
fn assert_in_force(manager: &WorkloadManager, expected: &[(Vec<String>, Value)]) {
    let in_force = options(&effective(manager));
    for option in expected {
        assert!(in_force.contains(option), "{option:?}\n{}", manager.effective_config());
    }
}

#[test]
fn the_files_of_every_release_open_whole() {
    for text in RELEASED {
        let expected = options(&text.parse().unwrap());
        assert_in_force(&from_file(text).unwrap(), &expected);
        let deserialized = builder().settings(toml::from_str(text).unwrap());
        assert_in_force(&deserialized.build().unwrap(), &expected);
    }
}

#[test]
fn variables_set_every_key_too() {
    for text in RELEASED {
        // A variable cannot tell a new name's letter case.
        let text = ["Mail", "Probes", "Audit"]
            .iter()
            .fold(text.to_owned(), |text, name| text.replace(name, &name.to_lowercase()));
        let expected = options(&text.parse().unwrap());
        let variables = expected.iter().map(|(path, value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            (format!("WORKLOAD_{}", path.join("_").to_uppercase()), value)
        });
        assert_in_force(&builder().environment(variables).build().unwrap(), &expected);
    }
}

#[test]
fn every_key_is_in_a_released_file_and_in_the_manual() {
    let used: Vec<_> = RELEASED.iter().flat_map(|text| options(&text.parse().unwrap())).collect();
    for table in ["", "fleet.", "lane.WillBlock.", "pipeline.Reports.", "workload.quote."] {
        // The answer to an unknown key lists the known ones.
        let error = from_file(format!("{table}unknown = 1")).unwrap_err().to_string();
        let (_, known) = error.trim_end_matches(')').split_once("the keys are ").unwrap();
        let known: BTreeSet<_> = known.split(", ").collect();
        let used = used.iter().filter_map(|(path, _)| match table.split_once('.') {
            Some((section, _)) => path.last().filter(|_| path[0] == section),
            None => path.first(),
        });
        assert_eq!(used.map(String::as_str).collect::<BTreeSet<_>>(), known);
        for key in known {
            assert!(
                MANUAL.contains(&format!("`{key}`")) || MANUAL.contains(&format!("`[{key}")),
                "{key}"
            );
        }
    }
}

#[test]
fn the_manuals_file_and_variables_work() {
    let block = |fence| MANUAL.split_once(fence).unwrap().1.split_once("```").unwrap().0;
    let program = || builder().pipeline("Reports", |it| it.routes(["/api/legacy"]));
    let file = File::new(block("```toml"));
    let manager = program().config_file(file.path()).build().unwrap();
    assert_in_force(&manager, &options(&block("```toml").parse().unwrap()));

    let variables = block("```sh").lines().filter_map(|line| line.split_once('='));
    let variables = variables.filter(|(name, _)| *name != "WORKLOAD_CONFIG");
    let variables = variables.map(|(name, value)| (name, value.trim_matches('"')));
    let manager = program().environment(variables).build().unwrap();
    assert_eq!(destination(&manager, "/api/digest").unwrap(), "mail");
}
