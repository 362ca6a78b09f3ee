//! Reading a file, and what is said of a bad one.

use crate::support::*;

const GOOD: &str = "# Café\n[pipeline.Reports]\nmax_concurrent = 3\ndescription = \"Résumés\"\n";

fn as_saved_on_windows(text: &str) -> [Vec<u8>; 4] {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), crlf.into(), marked.into()]
}

#[test]
fn files_saved_on_windows_give_the_same_settings_and_lines() {
    let expected = effective(&from_file(GOOD).unwrap());
    assert_eq!(expected["pipeline"]["Reports"]["description"].as_str(), Some("Résumés"));
    for bytes in as_saved_on_windows(GOOD) {
        assert_eq!(effective(&from_file(bytes).unwrap()), expected);
    }
    for bytes in as_saved_on_windows(&format!("{GOOD}queue = 1")) {
        assert_problems(from_file(bytes), &["workload.toml:5: queue takes"]);
    }
}

#[test]
fn another_encoding_is_refused_at_its_line() {
    let latin1 = b"[pipeline.Reports]\ndescription = \"R\xe9sum\xe9s\"";
    assert_problems(from_file(latin1), &["workload.toml:2: this is not UTF-8"]);
}

#[test]
fn every_form_of_table_means_the_same() {
    for text in [
        "pipeline.Reports.max_concurrent = 3",
        "pipeline = { Reports = { max_concurrent = 3 } }",
        "[pipeline]\nReports.max_concurrent = 3",
        "[pipeline.\"configuration::support::Reports\"]\nmax_concurrent = 3",
    ] {
        assert_eq!(capacity(&from_file(text).unwrap()), (3, 8), "{text}");
    }
}

#[test]
fn every_slip_is_named_with_its_line_and_the_nearest_spelling() {
    let text = r#"default_lain = "WillBlock"
[pipelines.Reports]
[lane.WillBlok]
[pipeline.Reports]
max-concurrent = 4
max_threads = 4
queue = "Fare"
max_latency = 250
max_queue_depth = -1
routes = [
    "/fine",
    "no-slash",
]
[pipeline.Reprots]
[workload.render]
pipeline = "PartnerCall"
weight = 0
"#;
    let expected = [
        ":1: unknown key \"default_lain\" at the top level; the nearest is \"default_lane\"",
        ":2: unknown key \"pipelines\" at the top level; the nearest is \"pipeline\"",
        ":3: lane takes one of BestEffort, WillBlock, CpuIntense, WellBehaved, not \"WillBlok\"; \
         the nearest is \"WillBlock\"",
        ":5: unknown key \"max-concurrent\" in pipeline \"Reports\"; the nearest is \"max_concurrent\"",
        ":6: unknown key \"max_threads\" in pipeline \"Reports\"; the limit is \"max_concurrent\"",
        "not \"Fare\"; the nearest is \"Fair\"",
        ":8: max_latency takes a duration with a unit",
        ":9: max_queue_depth cannot be as low as -1",
        ":14: no pipeline is named \"Reprots\"; the nearest is \"Reports\"",
        ":16: no pipeline is named \"PartnerCall\"; the nearest is \"PartnerCalls\"",
        ":17: weight must be above zero",
        ":12: the route \"no-slash\" is not valid",
    ];
    assert_problems(from_file(text), &expected);
}

#[test]
fn a_wrong_shape_or_syntax_is_named_with_its_line() {
    for (text, expected) in [
        ("\n[[pipeline]]\nname = 'Reports'", ":2: pipeline must be a table, not a list"),
        ("[pipeline]\nmax_concurrent = 2", ":2: pipeline \"max_concurrent\" must be a table"),
        ("[pipeline.Reports]\nqueue = ['Fair']", "AdaptiveLifo, not a list"),
        ("[pipeline.Reports]\nkeys = [['a']]", ":2: keys takes text, not a list"),
        ("[lane.WillBlock]\n[lane.will_block]", ":2: lane WillBlock has a table already"),
        ("[pipeline.Reports]\n[pipeline.Reports]", ":2: this is not valid TOML: duplicate key"),
        (
            "[pipeline.Reports]\nqueue = Fair",
            ":2: this is not valid TOML: a value is a number, true, false or in quotes",
        ),
        (
            "[pipeline.Reports]\nmax_latency = 250ms",
            ":2: this is not valid TOML: a value is a number, true, false or in quotes",
        ),
        ("[pipeline.Reports]\nkeys = ['a'", ":2: this is not valid TOML"),
    ] {
        assert_problems(from_file(text), &[expected]);
    }
}

#[test]
fn default_can_be_moved_or_taken_away() {
    let moved = from_file("pipeline.Reports.default = true").unwrap();
    assert_eq!(destination(&moved, "/other").unwrap(), "Reports");

    let none = "pipeline.PartnerCalls.default = false";
    assert_problems(from_file(none), &["\"quote\": the workload names no pipeline"]);
    let manager = from_file(format!("{none}\nworkload.quote.pipeline = 'PartnerCalls'")).unwrap();
    assert_eq!(destination(&manager, "/other"), None);
}

#[test]
fn an_empty_file_changes_nothing() {
    assert_eq!(effective(&from_file("").unwrap()), effective(&builder().build().unwrap()));
}

#[test]
fn a_missing_file_or_a_folder_is_named() {
    let file = File::new("");
    let missing = builder().config_file(file.folder.path().join("missing.toml"));
    assert_problems(missing.build(), &["missing.toml: cannot read the configuration file"]);
    assert_problems(builder().config_file(&file.folder).build(), &["not a regular file"]);
}

#[test]
fn the_size_limit_is_one_mebibyte() {
    let keys: String = (0..50_000).map(|number| format!("\"key-{number}\",\n")).collect();
    let mut text = format!("[pipeline.Reports]\nkeys = [{keys}]\n");
    text += &"#".repeat((1 << 20) - text.len());
    assert_eq!(destination(&from_file(&text).unwrap(), "key-49999").unwrap(), "Reports");
    assert_problems(from_file(text + "#"), &["larger than the limit of 1 MiB"]);
}

#[test]
fn deep_nesting_is_an_error_and_no_crash() {
    for text in [format!("a = {}", "[".repeat(20_000)), format!("{}a = 1", "a.".repeat(20_000))] {
        assert_problems(from_file(text), &["nested deeper than the limit"]);
    }
}

#[test]
fn a_problem_stays_on_its_line_whatever_a_name_holds() {
    let error = from_file("[pipeline.\"a\\nb\"]\n\"c\\u001b\\n\" = 1").unwrap_err();
    assert_eq!(error.problems().count(), 2);
    assert!(error.problems().all(|problem| !problem.contains(char::is_control)), "{error}");
}

#[test]
fn what_comes_along_with_pasted_text_is_shown() {
    for (text, expected) in [
        ("default_lane\u{a0}= 'WillBlock'", "default_lane\\u{a0}="),
        ("```toml\n[pipeline.Reports]\n```", "(in \"```toml\")"),
        ("default_lane = “WillBlock”", "“WillBlock”"),
    ] {
        assert_problems(from_file(text), &[expected]);
    }
}
