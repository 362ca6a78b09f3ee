//! One attribute that declares a workload and its pipeline.

use workload::{ErrorKind, Lane, RequestType, Settings, Task, pipeline_config, static_workload};
use workload_tests::{block_on, poll_once};

use crate::support::{ApiError, manager, occupy};

#[static_workload(lane = WillBlock, max_concurrent = 1, max_queue_depth = 0, map_err)]
fn alone(number: u32) -> Result<u32, ApiError> {
    number.checked_sub(1).ok_or(ApiError::Own)
}

#[static_workload(lane = BestEffort)]
async fn alone_async() {}

#[pipeline_config(routes = ["GET =/shelves/{id}"], keys = ["shelves"])]
struct Shelves;

#[test]
fn lane_declares_a_pipeline_with_the_same_name_and_limit() {
    let manager = manager();
    let pipeline = manager.pipeline_named("alone").unwrap();
    assert_eq!((pipeline.lane(), pipeline.stats().limit), (Lane::WillBlock, 1));
    manager.retune(Settings::new().workload("alone", |w| w.max_concurrent(3))).unwrap();
    assert_eq!(pipeline.stats().limit, 3);
    assert_eq!(manager.pipeline_named("alone_async").unwrap().stats().limit, 1024);
}

#[test]
fn with_map_err_a_plain_function_gives_its_own_error() {
    let manager = manager();
    let call = |number| -> Task<u32, ApiError> { manager.scope(|| alone(number)) };
    assert_eq!((call(8).wait(), block_on(call(0))), (Ok(7), Err(ApiError::Own)));
    let gate = occupy(&manager.pipeline_named("alone").unwrap());
    assert_eq!(call(8).wait(), Err(ApiError::Refused(ErrorKind::Rejected)));
    gate.open();
}

#[test]
fn a_limit_retuned_to_zero_pauses() {
    let manager = manager();
    let set = |slots| Settings::new().workload("alone_async", |w| w.max_concurrent(slots));
    manager.retune(set(0)).unwrap();
    let mut call = Box::pin(manager.scope_future(alone_async()));
    assert!(poll_once(&mut call).is_pending());
    manager.retune(set(1)).unwrap();
    assert!(poll_once(&mut call).is_ready());
}

#[test]
fn a_pipeline_maps_its_own_routes_and_an_exact_one_covers_nothing_below() {
    let manager = manager();
    let below = RequestType::http("GET", "/shelves/7/books");
    for request in [RequestType::http("GET", "/shelves/7"), RequestType::key("shelves"), below] {
        manager.submit(&request, || ()).wait().unwrap();
    }
    assert_eq!(manager.pipeline::<Shelves>().stats().completed, 2);
}
