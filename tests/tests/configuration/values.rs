//! The spellings of values.

use crate::support::*;

/// What the effective configuration makes of one option of `Reports`.
fn read(option: &str, written: &str) -> Result<toml::Value, workload::ConfigError> {
    let manager = from_file(format!("pipeline.Reports.{option} = {written}"))?;
    Ok(effective(&manager)["pipeline"]["Reports"][option].clone())
}

#[track_caller]
fn assert_all_mean(option: &str, spellings: &[&str], expected: &str) {
    for spelling in spellings {
        let value = read(option, &format!("{spelling:?}")).unwrap();
        assert_eq!(value.as_str(), Some(expected), "{spelling:?}");
    }
}

#[test]
fn durations() {
    let quarter =
        ["250ms", "250 ms", " 250MS ", "0.25s", "250 milliseconds", "250msec", "250000µs"];
    assert_all_mean("max_latency", &quarter, "250ms");
    let ninety = ["90s", "90 sec", "1m30s", "1.5min", "1M 30S", "1 minute 30 seconds"];
    assert_all_mean("max_latency", &ninety, "1m 30s");
    assert_all_mean("max_latency", &["2h", "2 Hours", "120m"], "2h");
    assert_all_mean("max_latency", &["none", "None", "off"], "none");
    assert_all_mean("keep_alive", &["0", "0s"], "0s");
}

#[test]
fn a_duration_that_could_mean_two_things_or_nothing_is_refused() {
    let overflowing = "18446744073709551615s 1000000000ns";
    for text in ["250", "", "ms", "-1s", "1,5s", "1 30s", "1m 30", "1:30", "PT1S", overflowing] {
        assert_problems(
            read("max_latency", &format!("{text:?}")),
            &["takes a duration with a unit"],
        );
    }
    assert_problems(read("keep_alive", "'none'"), &["takes a duration with a unit"]);
}

#[test]
fn choices() {
    let spellings =
        ["AdaptiveLifo", "adaptive_lifo", "adaptive-lifo", "ADAPTIVE_LIFO", "Adaptive LIFO"];
    assert_all_mean("queue", &spellings, "AdaptiveLifo");
    assert_all_mean("when_full", &["dropOldest", "drop_oldest"], "DropOldest");
    assert_all_mean("lane", &["CPUIntense", "cpu-intense"], "CpuIntense");
}

#[test]
fn numbers() {
    let floats = ["1000.0", "1_000.0", "1e3", "1.0E+03", "'1e+03'", "1000.000"];
    for written in ["1000", "1_000", "+1000", "0x3e8", "'1000'"].into_iter().chain(floats) {
        assert_eq!(read("max_queue_depth", written).unwrap().as_integer(), Some(1000), "{written}");
    }
    for written in ["12.5", "1e-1", "1.000", "inf", "'1,000'", "'1k'", "true", "nan", "1979-05-27"]
    {
        assert_problems(read("max_queue_depth", written), &["takes a whole number"]);
    }
    for written in ["99999999999999999999", "1e300"] {
        assert_problems(read("max_queue_depth", written), &["cannot be as high as"]);
    }
    assert_problems(read("max_queue_depth", "-1.0"), &["cannot be as low as -1.0"]);
    assert_eq!(read("max_queue_depth", "8.388608e+06").unwrap().as_integer(), Some(8 << 20));
}

#[test]
fn flags() {
    for written in ["true", "'True'", "'yes'", "'on'", "1"] {
        assert_eq!(read("default", written).unwrap().as_bool(), Some(true), "{written}");
    }
    assert_eq!(read("default", "'no'").unwrap().as_bool(), Some(false));
    assert_problems(read("default", "'maybe'"), &["takes true or false"]);
}

#[test]
fn one_text_is_a_list_of_one() {
    assert_eq!(read("keys", "'a'").unwrap(), read("keys", "['a']").unwrap());
}

#[test]
fn the_largest_values_work() {
    let (most, longest) = (usize::MAX, format!("'{}s'", u64::MAX));
    for queue in ["Fifo", "Priority", "Fair", "AdaptiveLifo"] {
        let text = format!(
            "lane.WillBlock = {{ max_running = {most}, watchdog = {longest} }}
            [pipeline.Reports]
            queue = '{queue}'
            max_concurrent = {most}
            max_queue_depth = {most}
            keep_alive = {longest}
            max_latency = {longest}
            [workload.render]
            max_concurrent = 1
            priority = {}
            weight = {}
            elastic = true
            target_latency = {longest}",
            i32::MIN,
            u32::MAX,
        );
        let manager = from_file(text).unwrap();
        let workload = manager.workload_named("render").unwrap();
        let held = offer(1, |work| workload.run(work));
        let tasks = manager.scope(|| [(); 50].map(|()| render()));
        drop(held);
        assert!(tasks.into_iter().all(|task| task.wait().is_ok()), "{queue}");
        let printed = from_file(manager.effective_config()).unwrap();
        assert!(printed.effective_config().contains(&format!("max_queue_depth = {most}")));
    }
}
