//! Names, ids and the places that problems are reported at.

use std::marker::PhantomData;

use workload::{WorkloadManager, pipeline_config, static_workload};

use crate::support::{manager, stats_of};

const NAME: &str = "named-by-constant";

#[pipeline_config(name = "renamed-pipeline", max_concurrent = 3)]
enum Renamed {}

#[pipeline_config(max_concurrent = 4)]
struct Generic<'a, T: Clone = u8>(PhantomData<&'a T>)
where
    T: Send;

#[static_workload(name = NAME, max_concurrent = 2)]
fn renamed() -> u8 {
    1
}

#[static_workload(max_concurrent = 3)]
fn r#match() -> u8 {
    1
}

#[static_workload(max_concurrent = 1)]
fn twin() -> u8 {
    1
}

mod _other {
    use workload::static_workload;

    #[static_workload(max_concurrent = 2)]
    pub async fn twin() -> u8 {
        2
    }

    #[static_workload(name = "twin", max_concurrent = 3)]
    pub struct Twin;

    impl Twin {
        #[static_workload(max_concurrent = 4)]
        pub fn twin() -> u8 {
            4
        }
    }
}

#[static_workload]
#[cfg(false)]
fn configured_out() {}

#[cfg_attr(true, static_workload(max_concurrent = 5))]
fn configured_in() -> u8 {
    1
}

#[test]
fn the_name_is_the_identifier_unless_one_is_given() {
    let manager = manager();
    assert_eq!(manager.pipeline_named("renamed-pipeline").unwrap().stats().limit, 3);
    assert!(manager.pipeline_named("Renamed").is_err());

    manager.scope(|| [renamed(), r#match()].map(|task| task.wait().unwrap()));
    assert_eq!(stats_of(&manager, NAME).submitted, 1);
    assert_eq!(stats_of(&manager, "match").submitted, 1);
}

#[test]
fn instances_of_a_generic_type_are_one_pipeline() {
    let manager = manager();
    manager.pipeline::<Generic<u16>>().spawn(|| ()).wait().unwrap();
    assert_eq!(manager.pipeline::<Generic>().stats().submitted, 1);
    assert_eq!(manager.pipeline_named("attributes::identity::Generic").unwrap().stats().limit, 4);
}

#[tokio::test]
async fn items_that_share_a_name_work_and_are_told_apart_by_their_paths() {
    let manager = manager();
    let calls = async { [twin().await, _other::twin().await, _other::Twin::twin().await] };
    assert_eq!(manager.scope_future(calls).await.map(Result::unwrap), [1, 2, 4]);

    let ambiguity = manager.workload_named("twin").unwrap_err().to_string();
    let paths = ["twin", "_other::twin", "_other::Twin", "_other::Twin::twin"];
    for (path, limit) in paths.into_iter().zip(1..) {
        let id = format!("attributes::identity::{path}");
        assert_eq!(stats_of(&manager, &id).limit, limit);
        assert!(ambiguity.contains(&id), "{ambiguity}");
    }
}

#[test]
fn cfg_decides_what_is_registered() {
    let manager = manager();
    assert!(manager.workload_named("configured_out").is_err());
    manager.scope(|| configured_in().wait()).unwrap();
    assert_eq!(stats_of(&manager, "configured_in").limit, 5);
}

#[test]
fn a_problem_at_start_up_gives_the_attributes_line() {
    const LINE: u32 = line!() + 1;
    #[pipeline_config(max_concurrent = 2)]
    struct Located;

    let builder = WorkloadManager::builder().pipeline("Located", |it| it.core_threads(3));
    let report = builder.build().unwrap_err().to_string();
    assert!(report.contains(&format!("{}:{LINE}", file!())), "{report}");
}

#[test]
fn a_method_is_found_by_the_end_of_its_id() {
    struct Shelf;
    impl Shelf {
        #[workload::static_workload(pipeline = Lending, name = "lend")]
        fn fetch() {}
    }
    #[workload::pipeline_config]
    struct Lending;

    let manager = workload::WorkloadManager::builder().build().unwrap();
    manager.scope(Shelf::fetch).wait().unwrap();
    assert_eq!(manager.workload_named("Shelf::fetch").unwrap().stats().completed, 1);
    assert!(manager.workload_named("helf::fetch").is_err());
}

#[static_workload(max_concurrent = 6)]
struct Query;

/// Its item's id ends in the whole id of the one above.
mod attributes {
    pub mod identity {
        #[workload::static_workload(max_concurrent = 7)]
        pub struct Query;
    }
}

#[test]
fn a_whole_id_wins_over_the_end_of_another() {
    let variable = ("WORKLOAD_WORKLOAD_ATTRIBUTES_IDENTITY_QUERY_MAX_CONCURRENT", "5");
    let manager = WorkloadManager::builder().environment([variable]).build().unwrap();
    assert_eq!(stats_of(&manager, "attributes::identity::Query").limit, 5);
    assert_eq!(manager.workload::<Query>().stats().limit, 5);
    assert_eq!(manager.workload::<attributes::identity::Query>().stats().limit, 7);
    assert!(manager.workload_named("identity::Query").is_err());
}
