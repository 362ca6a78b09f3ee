//! Configurations that are deep, or large.

use std::sync::mpsc;
use std::thread;

use serde_json::json;
use workload::Settings;
use workload_tests::receive;

use crate::support::*;

const TOO_DEEP: &str = "nested deeper than the limit of 32 levels";

/// Inline tables, each under a dotted key.
fn nested(tables: usize, dots: usize, gap: &str) -> String {
    let key = vec!["a"; dots + 1].join(".");
    format!("{}1{}", format!("{{ {key} ={gap}").repeat(tables), " }".repeat(tables))
}

#[test]
fn a_deep_file_is_refused_and_the_old_one_stays() {
    let file = File::new("pipeline.Reports.max_concurrent = 3");
    let manager = file.builder().build().unwrap();
    let lists = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let unpaired = nested(70, 20, " ] ");
    for value in [nested(50, 50, " "), nested(70, 20, "\n"), nested(33, 0, " "), lists, unpaired] {
        file.write(format!("\nx = {value}"));
        assert_problems(manager.reload(), &[TOO_DEEP]);
    }
    file.write(format!("\n[{}a]", "a.".repeat(50)));
    assert_problems(manager.reload(), &[&format!("workload.toml:2: this is {TOO_DEEP}")]);
    assert_eq!(capacity(&manager), (3, 8));
}

#[test]
fn so_are_deep_variables_and_deep_settings() {
    let value = format!("[{}]", nested(50, 50, " "));
    assert_problems(from_variables(&[("WORKLOAD_UNMAP_KEYS", &value)]), &[TOO_DEEP]);
    let deep = (0..40).fold(json!(1), |inner, _| json!({ "a": inner }));
    assert!(serde_json::from_value::<Settings>(deep).unwrap_err().to_string().contains(TOO_DEEP));
}

#[test]
fn width_and_text_are_not_depth() {
    let noise = ".[{".repeat(100);
    let each = |n| format!("p{n}.max_concurrent = 2.0, q{n} = {{ keys = ['{n}{noise}'] }}");
    let items = (0..100).map(each).collect::<Vec<_>>().join(",\n");
    let manager = from_file(format!("# {noise}\nadd_pipeline = {{ {items} }}")).unwrap();
    assert_eq!(destination(&manager, &format!("99{noise}")).unwrap(), "q99");
}

/// In quadratic time, each of these would outlast the tests' patience.
fn finishes(body: impl FnOnce() + Send + 'static) {
    let (sender, finished) = mpsc::channel();
    thread::spawn(move || {
        body();
        sender.send(())
    });
    receive(&finished);
}

#[test]
fn many_items_are_read_printed_reloaded_and_retuned() {
    const COUNT: usize = 10_000;
    finishes(|| {
        let item = |n| format!("add_pipeline.p{n}.keys='{n}'\nadd_workload.w{n}.pipeline='p{n}'\n");
        let file = File::new((0..COUNT).map(item).collect::<String>());
        let variables = (0..COUNT).map(|n| (format!("WORKLOAD_WORKLOAD_W{n}_WEIGHT"), "2"));
        let manager = file.builder().environment(variables).build().unwrap();
        manager.reload().unwrap();
        for limit in [3, 4] {
            let set =
                |all: Settings, n| all.pipeline(&format!("p{n}"), |p| p.max_concurrent(limit));
            manager.retune((0..COUNT).fold(Settings::new(), set)).unwrap();
        }
        assert_eq!(manager.pipeline_named("p9999").unwrap().stats().limit, 4);
        assert_eq!(manager.effective_config().matches("\nweight = 2 ").count(), COUNT);
    });
}

#[test]
fn many_wrong_names_are_all_reported_and_the_first_get_advice() {
    const COUNT: usize = 10_000;
    finishes(|| {
        let item = |n| format!("[add_pipeline.reports{n}]\n[pipeline.reprots{n}]\n");
        let error = from_file((0..COUNT).map(item).collect::<String>()).unwrap_err();
        let problems: Vec<_> = error.problems().collect();
        assert_eq!(problems.len(), COUNT);
        assert!(problems[0].ends_with("the nearest is \"reports0\""), "{}", problems[0]);
        assert!(problems[COUNT - 1].ends_with("no pipeline is named \"reprots9999\""));
    });
}
