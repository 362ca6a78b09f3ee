//! Start-up lists every problem at once. This program's attributes contradict each other.

use workload::{Builder, Lane, RequestType, WorkloadManager, pipeline_config, workload_mapping};

const FIRST: u32 = line!() + 1;
#[pipeline_config(default, lane = WillBlock, core_threads = 2)]
struct First;

const SECOND: u32 = line!() + 1;
#[pipeline_config(default, lane = WillBlock, core_threads = 3)]
struct Second;

const TO_FIRST: u32 = line!() + 1;
#[workload_mapping(pipeline = First, routes = ["GET /users/{id}"], keys = ["nightly"])]
fn _to_first() {}

const TO_SECOND: u32 = line!() + 1;
#[workload_mapping(pipeline = Second, routes = ["get /users/{name}/"], keys = ["nightly"])]
fn _to_second() {}

mod ours {
    pub const LINE: u32 = line!() + 1;
    #[workload::pipeline_config]
    pub struct Twin;
}

mod theirs {
    pub const LINE: u32 = line!() + 1;
    #[workload::pipeline_config]
    pub struct Twin;
}

fn at(line: u32) -> String {
    format!("{}:{line}", file!())
}

/// The builder outranks attributes, so it can settle their conflicts.
fn mended() -> Builder {
    WorkloadManager::builder()
        .default_pipeline("Second")
        .pipeline("First", |it| it.routes(["GET /users/{id}"]))
        .unmap_key("nightly")
}

#[test]
fn every_problem_is_listed_with_each_place_that_has_a_part_in_it() {
    let here = line!();
    let built = WorkloadManager::builder()
        .pipeline("Secnod", |it| it.max_concurrent(4))
        .pipeline("Twin", |it| it.max_concurrent(4))
        .lane(Lane::WillBlock, |it| it.max_running(4))
        .build();
    let error = built.unwrap_err();
    let expected = [
        (here + 2, "no pipeline is named \"Secnod\"; the nearest is \"Second\"", vec![]),
        (here + 3, "\"Twin\" is ambiguous", vec![ours::LINE, theirs::LINE]),
        (here + 4, "max_running = 4 of lane WillBlock is below the 5", vec![FIRST, SECOND]),
        (SECOND, "are both the default pipeline", vec![FIRST]),
        (TO_SECOND, "the route \"get /users/{name}/\" is mapped two ways", vec![TO_FIRST]),
        (TO_SECOND, "the key \"nightly\" is mapped two ways", vec![TO_FIRST]),
    ];
    assert_eq!(error.problems().count(), expected.len(), "{error}");
    assert!(error.to_string().starts_with("the workload configuration has 6 problems:\n"));
    for (problem, (line, words, elsewhere)) in error.problems().zip(expected) {
        assert!(problem.starts_with(&format!("{}: ", at(line))), "{problem}");
        assert!(problem.contains(words), "{problem}");
        assert!(
            elsewhere.iter().all(|it| problem.contains(&format!("({})", at(*it)))),
            "{problem}"
        );
        assert!(format!("{error:?}").contains(&problem));
    }
}

#[test]
fn the_problems_of_code_a_file_and_variables_come_in_one_report() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "[pipeline.First]\nqueue = 'Fast'\n[workload.none]").unwrap();
    let builder = WorkloadManager::builder().config_file(&file);
    let error = builder.environment([("WORKLOAD_LANE_WILL_BLOCK_NICE", "20")]).build().unwrap_err();
    let in_file = |line| format!("{}:{line}", file.path().display());
    let places = error.problems().map(|it| it.split_once(": ").unwrap().0.to_owned());
    let variable = "$WORKLOAD_LANE_WILL_BLOCK_NICE".to_owned();
    let expected = [in_file(2), in_file(3), variable, at(SECOND), at(TO_SECOND), at(TO_SECOND)];
    assert_eq!(places.collect::<Vec<_>>(), expected);
}

#[test]
fn the_builder_settles_conflicts() {
    let manager = mended().build().unwrap();
    let submitted = |request| {
        manager.submit(&request, || ()).wait().unwrap();
        [manager.pipeline::<First>(), manager.pipeline::<Second>()].map(|it| it.stats().submitted)
    };
    assert_eq!(submitted(RequestType::http("GET", "/users/7")), [1, 0]);
    assert_eq!(submitted(RequestType::key("nightly")), [1, 1]);
}

#[test]
fn a_shared_name_is_a_problem_only_where_it_is_looked_up() {
    let manager = mended()
        .pipeline("startup::ours::Twin", |it| it.max_concurrent(4))
        .environment([("WORKLOAD_PIPELINE_STARTUP_THEIRS_TWIN_MAX_CONCURRENT", "5")])
        .build()
        .unwrap();
    assert_eq!(manager.pipeline::<ours::Twin>().stats().limit, 4);
    assert_eq!(manager.pipeline::<theirs::Twin>().stats().limit, 5);
    let error = manager.pipeline_named("Twin").unwrap_err().to_string();
    assert!(error.contains("startup::ours::Twin") && error.contains("startup::theirs::Twin"));
    assert!(manager.effective_config().contains("[pipeline.\"startup::ours::Twin\"]"));
}

#[test]
fn a_cap_may_equal_the_core_threads() {
    let manager = mended().lane(Lane::WillBlock, |it| it.max_running(5)).build().unwrap();
    assert_eq!(manager.pipeline::<First>().stats().limit, 2);
    assert_eq!(manager.pipeline::<Second>().spawn(|| 1).wait().unwrap(), 1);
}
