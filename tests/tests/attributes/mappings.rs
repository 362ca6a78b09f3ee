//! Routes and keys, from `#[workload_mapping]` and from the workload attributes.

use workload::{RequestType, elastic_workload, pipeline_config, static_workload, workload_mapping};

use crate::support::{Roomy, manager, stats_of};

const ROUTE: &str = "/mapped/constant";

#[pipeline_config]
struct Mapped;

#[static_workload(routes = ["/own/{id}"], keys = ["own"])]
struct OwnTraffic;

#[workload_mapping(pipeline = Mapped, routes = ["POST /mapped/type", ROUTE], keys = ["on-type"])]
#[derive(Debug, Default)]
struct Carrier(u8);

#[workload_mapping(workload = OwnTraffic, keys = ["to-workload"])]
enum ToWorkload {}

#[workload_mapping(pipeline = Mapped, keys = ["on-function"])]
const fn borrowing(text: &str) -> usize {
    text.len()
}

impl Carrier {
    #[workload_mapping(pipeline = Mapped, keys = ["on-method"])]
    #[workload_mapping(pipeline = Mapped, keys = ["on-method-again"])]
    async fn bump(&mut self) -> u8 {
        self.0 += 1;
        self.0
    }
}

#[workload_mapping(pipeline = Mapped, keys = ["above"])]
#[elastic_workload(routes = ["GET /stacked"], keys = ["stacked"])]
#[workload_mapping(pipeline = Mapped, keys = ["below"])]
fn stacked() -> u8 {
    1
}

#[test]
fn routes_and_keys_reach_the_pipeline() {
    let manager = manager();
    let keys = ["on-type", "on-function", "on-method", "on-method-again", "above", "below"];
    let routes = [RequestType::http("POST", "/mapped/type/7"), RequestType::http("GET", ROUTE)];
    for (request, count) in keys.map(RequestType::key).iter().chain(&routes).zip(1..) {
        manager.submit(request, || ()).wait().unwrap();
        assert_eq!(manager.pipeline::<Mapped>().stats().submitted, count, "{request:?}");
    }
}

#[test]
fn the_default_pipeline_takes_the_rest() {
    let manager = manager();
    manager.submit(&RequestType::http("GET", "/mapped/type"), || ()).wait().unwrap();
    assert_eq!(manager.pipeline::<Roomy>().stats().submitted, 1);
}

#[test]
fn routes_and_keys_reach_the_workload() {
    let manager = manager();
    let routes = ["/own/7", "/stacked"].map(|path| RequestType::http("GET", path));
    for request in ["own", "to-workload", "stacked"].map(RequestType::key).iter().chain(&routes) {
        manager.submit(request, || ()).wait().unwrap();
    }
    assert_eq!(manager.workload::<OwnTraffic>().stats().submitted, 3);
    assert_eq!(stats_of(&manager, "stacked").submitted, 2);
}

#[tokio::test]
async fn a_mapped_item_is_unchanged() {
    const LENGTH: usize = borrowing("abc");
    assert_eq!(LENGTH, 3);
    assert_eq!(Carrier::default().bump().await, 1);
    assert_eq!(manager().scope(|| stacked().wait()).unwrap(), 1);
}
