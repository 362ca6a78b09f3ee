//! The advice takes the place of the configuration file, and keeps the rest of it.

use std::fs;

use tempfile::NamedTempFile;
use workload::{Advice, Builder, WorkloadManager};

use crate::traffic::Traffic;

fn builder(file: &NamedTempFile) -> Builder {
    WorkloadManager::builder()
        .add_pipeline("p", |p| p)
        .add_pipeline("other", |p| p)
        .config_file(file.path())
}

/// After ordinary traffic and a flood.
fn observe(text: &[u8], more: impl FnOnce(Builder) -> Builder) -> (NamedTempFile, Traffic) {
    let file = NamedTempFile::new().unwrap();
    fs::write(file.path(), text).unwrap();
    let mut traffic = Traffic::new(more(builder(&file)), 6);
    traffic.offer(80.0, 4);
    traffic.offer(400.0, 3);
    (file, traffic)
}

fn in_force(manager: &WorkloadManager) -> toml::Table {
    manager.effective_config().parse().unwrap()
}

#[test]
fn saved_in_its_place_it_changes_only_what_it_proposes_however_the_file_was_written() {
    let tables = "# Ours.\n[lane.WillBlock]\nwatchdog = '5s'\n\n[pipeline.p]\n# Wrong.\nmax_concurrent = 500 # Agreed.\nkeys = ['k']\nobserve = true\n\n[pipeline.other]\nmax_concurrent = 7 # Right.";
    let utf_16 = format!("\u{feff}{}", tables.replace('\n', "\r\n"));
    let utf_16 = Vec::from_iter(utf_16.encode_utf16().flat_map(u16::to_le_bytes));
    let files = [
        (tables.as_bytes(), true),
        (&utf_16, true),
        (
            b"pipeline.p.observe = true\npipeline.p.keys = 'k'\npipeline.other.max_concurrent = 7",
            false,
        ),
        (b"pipeline = { p = { observe = true, keys = 'k' }, other.max_concurrent = 7 }", false),
        (b"pipeline = { other = { max_concurrent = 7 } }", false),
        (b"[add_pipeline.p]\nobserve = true\n[pipeline.p]\nmax_latency = '9s'", false),
        (b"", false),
    ];
    for ((text, has_comments), is_whole) in
        files.into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let write = if is_whole { Advice::whole_file } else { Advice::to_string };
        let (file, Traffic { manager, .. }) =
            observe(text, |it| it.pipeline("p", |p| p.observe(true)));
        let (mut expected, advice) = (in_force(&manager), write(&manager.advice()));
        fs::write(file.path(), &advice).unwrap();
        manager.reload().unwrap();

        let applied = in_force(&manager);
        let [own, new] = [&expected, &applied].map(|it| it["add_pipeline"]["p"].clone());
        assert!(
            own["observe"] != new["observe"] && new["max_concurrent"].as_integer() < Some(16),
            "{advice}"
        );
        for key in ["max_concurrent", "max_latency", "max_queue_depth", "observe"] {
            expected["add_pipeline"]["p"]
                .as_table_mut()
                .unwrap()
                .insert(key.into(), new[key].clone());
        }
        assert_eq!(applied, expected, "{advice}");
        assert_eq!(in_force(&builder(&file).build().unwrap()), applied);
        for comment in ["# Ours.", "# Wrong.", "# Right.", "# Agreed. # advised in place of 500: "]
        {
            assert_eq!(advice.contains(comment), has_comments && is_whole, "{advice}");
        }
        assert_eq!(manager.advice().whole_file().matches("# Proposed").count(), 1);
    }
}

#[test]
fn only_the_whole_file_has_comments_and_the_address_of_the_store() {
    let text = "# secret 1\n[fleet] # secret 2\nurl = 'redis://:secret@127.0.0.1:1'\nname = 'shop'#secret 3\n\
                [pipeline.p]\nobserve = true # secret 4\nkeys = [ # secret 5\n  'a#b', # secret 6\n  # secret 7\n]\n# secret 8";
    let (file, traffic) = observe(text.as_bytes(), |it| it);
    let advice = traffic.manager.advice();
    let shown = format!("{advice} {advice:?}");
    assert!(!shown.contains("secret") && !shown.contains("127.0.0.1"), "{shown}");
    assert!(shown.contains("keys = [\n  'a#b',\n]\n"), "{shown}");
    assert_eq!(advice.whole_file().matches("secret").count(), 9);

    // The store is not lost by mistake.
    fs::write(file.path(), advice.to_string()).unwrap();
    let refusal = traffic.manager.reload().unwrap_err().to_string();
    assert!(refusal.contains("url"), "{refusal}");
    fs::write(file.path(), advice.whole_file()).unwrap();
    traffic.manager.reload().unwrap();
}

#[test]
fn advice_that_is_taken_again_keeps_comments_that_look_like_its_own() {
    let (file, Traffic { manager, .. }) =
        observe(b"# Warning: generated.\n[pipeline.p]\nmax_concurrent = 500\n", |it| {
            it.pipeline("p", |p| p.observe(true))
        });
    let first = manager.advice().whole_file();
    let is_advised = |line: &&str| line.starts_with("max_concurrent");
    let line = first.lines().find(is_advised).unwrap();
    fs::write(
        file.path(),
        first.replace(line, "max_concurrent = 99 # advised in place of 500: why # Agreed."),
    )
    .unwrap();
    manager.reload().unwrap();
    let second = manager.advice().whole_file();
    assert_eq!(second.matches("room for bursts").count(), 1, "{second}");
    for once in ["# Warning: generated.", "# Agreed.", "# Proposed", "# Advice: \"p\": Tried"] {
        assert_eq!(second.matches(once).count(), 1, "{once} in {second}");
    }
}

#[test]
fn after_a_refused_reload_it_warns_and_the_record_has_no_comment() {
    let (file, Traffic { manager, .. }) = observe(b"", |it| it);
    fs::write(file.path(), "[pipeline.p]\nmax_concurrent = many # secret").unwrap();
    manager.reload().unwrap_err();
    let record = manager.snapshot().failed_reload.unwrap().details.concat();
    assert!(record.contains("= many") && !record.contains("secret"), "{record}");
    assert!(manager.advice().warnings().any(|it| it.contains("lacks its latest edits")));
}

#[test]
fn it_names_what_would_outrank_it() {
    let (_file, traffic) =
        observe(b"", |it| it.environment([("WORKLOAD_PIPELINE_P_OBSERVE", "true")]));
    traffic
        .manager
        .retune(workload::Settings::new().pipeline("p", |p| p.max_concurrent(3)))
        .unwrap();
    let advice = traffic.manager.advice().to_string();
    for warning in ["$WORKLOAD_PIPELINE_P_OBSERVE outranks the file", "call undo_retuning"] {
        assert!(advice.contains(warning), "{advice}");
    }
}

#[test]
fn it_does_not_warn_of_what_it_mends() {
    let (_file, traffic) = observe(b"[pipeline.p]\nobserve = true", |it| it);
    let advice = traffic.manager.advice();
    let lacks_one =
        |name| advice.warnings().any(|it| it.contains(&format!("{name:?} has no max_latency")));
    assert_eq!([lacks_one("p"), lacks_one("other")], [false, true], "{advice}");
}

#[test]
fn a_refused_file_stays_on_record_until_a_reload_succeeds_even_with_no_change() {
    let file = NamedTempFile::new().unwrap();
    let manager = builder(&file).build().unwrap();
    for (text, is_good) in [("oops", false), ("# Nothing.", true)] {
        fs::write(file.path(), text).unwrap();
        assert_eq!(manager.reload().is_ok(), is_good);
        assert_eq!(manager.snapshot().changes[0].is_accepted, is_good);
        for limit in 1..40 {
            manager
                .retune(workload::Settings::new().pipeline("p", |p| p.max_concurrent(limit)))
                .unwrap();
        }
        assert_eq!(manager.snapshot().failed_reload.is_none(), is_good);
    }
}

#[test]
fn a_file_that_cannot_be_written_back_cannot_be_replaced_by_mistake() {
    let (file, traffic) = observe(b"[pipeline.other]\nmax_cost = 18446744073709551615", |it| {
        it.pipeline("p", |p| p.observe(true))
    });
    let (before, advice) = (traffic.manager.effective_config(), traffic.manager.advice());
    fs::write(file.path(), advice.to_string()).unwrap();
    assert!(advice.to_string().contains("max_concurrent = "), "{advice}");
    assert!(traffic.manager.reload().is_err());
    fs::write(file.path(), advice.whole_file()).unwrap();
    traffic.manager.reload().unwrap();
    assert!(
        before.contains("18446744073709551615")
            && traffic.manager.effective_config().contains("18446744073709551615")
    );
}
