//! The effective configuration, as it is printed.

use workload::{Lane, Settings};

use crate::support::*;

/// The comment on the first line after `heading` that starts with `option`.
fn origin<'a>(printed: &'a str, heading: &str, option: &str) -> &'a str {
    let mut lines = printed.lines().skip_while(|line| !line.starts_with(heading));
    let line = lines.find(|line| line.trim().starts_with(option)).expect(printed);
    line.split_once(" # ").unwrap().1
}

#[test]
fn each_value_says_where_it_came_from() {
    let file = File::new("\n[pipeline.Reports]\nmax_queue_depth = 4\nkeys = [\n'weekly']");
    let (built, built_at) = (file.builder().pipeline("Reports", |it| it.core_threads(2)), line!());
    let variable = "WORKLOAD_PIPELINE_REPORTS_WHEN_FULL";
    let manager = built.environment([(variable, "block")]).build().unwrap();
    let (change, at) = (Settings::new().pipeline("Reports", |it| it.max_concurrent(9)), line!());
    manager.retune(change).unwrap();
    manager.lane(Lane::WillBlock).set_max_running(70);

    let printed = manager.effective_config();
    let of = |option| origin(&printed, "[pipeline.Reports]", option);
    assert_eq!(of("queue = \"Fifo\""), "default");
    assert!(of("max_latency = \"1h\"").ends_with(&format!("support.rs:{REPORTS_LINE}")));
    assert_eq!(of("core_threads = 2"), format!("{}:{built_at}", file!()));
    assert_eq!(of("max_queue_depth = 4"), format!("{}:3", file.path().display()));
    assert_eq!(of("\"weekly\""), format!("{}:5", file.path().display()));
    assert_eq!(of("when_full = \"Block\""), format!("${variable}"));
    assert_eq!(of("max_concurrent = 9"), format!("{}:{at}", file!()));
    assert_eq!(origin(&printed, "[lane.WillBlock]", "max_running = 70"), "set_max_running");
}

#[test]
fn the_watchdog_is_the_one_in_force() {
    let configured = || Settings::new().lane(Lane::WillBlock, |it| it.watchdog(SECOND));
    let manager = builder().build().unwrap();
    let origin_of = |line| origin(&manager.effective_config(), "[lane.WillBlock]", line).to_owned();
    for _ in 0..2 {
        manager.lane(Lane::WillBlock).set_watchdog(7 * SECOND);
        manager.retune(Settings::new()).unwrap();
        assert_eq!(origin_of("watchdog = \"7s\""), "set_watchdog");
        manager.retune(configured()).unwrap();
        assert!(origin_of("watchdog = \"1s\"").starts_with(file!()));
    }
    manager.undo_retuning().unwrap();
    assert_eq!(origin_of("watchdog = \"none\""), "default");
}

#[test]
fn it_is_a_file_that_gives_the_same_settings() {
    let odd = "a \"name\" \\ with.\n\u{7f}é # in it";
    let program = || {
        builder()
            .lane(Lane::WillBlock, |it| it.on_thread_start(|| ()))
            .add_pipeline(odd, |it| it.description(odd).keys([odd, "dropped"]))
            .add_workload(odd, |it| it.pipeline(odd).elastic())
    };
    let file = File::new(
        "unmap_keys = ['dropped']
        unmap_routes = ['/reports']
        pipeline.PartnerCalls = { default = false, keys = 'nightly' }
        workload.quote = { pipeline = 'PartnerCalls', elastic = false }
        add_pipeline.Extra.max_latency = '1.000001s'",
    );
    let first = program().config_file(file.path()).build().unwrap();
    file.write(first.effective_config());
    let second = program().config_file(file.path()).build().unwrap();
    assert_eq!(effective(&second), effective(&first));
    assert_eq!(destination(&second, odd).unwrap(), odd);
    assert_eq!(["dropped", "/reports"].map(|name| destination(&second, name)), [None, None]);

    first.reload().unwrap();
    assert_eq!(effective(&first), effective(&second));
}

#[test]
fn it_still_opens_once_the_minimum_has_passed_the_first_limit() {
    let manager = builder().workload("quote", |it| it.initial_concurrent(3)).build().unwrap();
    manager.retune(Settings::new().workload("quote", |it| it.min_concurrent(5))).unwrap();
    let restarted = File::new(manager.effective_config()).builder().build().unwrap();
    assert_eq!(restarted.workload_named("quote").unwrap().stats().limit, 5);
}
