//! The fleet's options. Nothing listens on port 1.

use std::sync::mpsc;

use workload::{IncidentKind, Settings, StoreState, static_workload};
use workload_tests::receive;

use crate::support::*;

const SHARED: &str = "[pipeline.Reports]\nfleet = true\n";

#[static_workload(pipeline = Reports, name = "fetch", partition = host)]
fn _fetch(host: String) {}

#[test]
fn with_no_store_the_process_is_the_whole_fleet() {
    let manager = from_file(SHARED).unwrap();
    assert_eq!((capacity(&manager), manager.pipeline::<Reports>().stats().fleet), ((2, 8), None));
}

#[test]
fn without_its_store_a_replica_starts_on_its_floor_and_says_so() {
    let (incidents, heard) = mpsc::channel();
    let builder = builder()
        .fleet_url("redis://:hunter2@127.0.0.1:1")
        .pipeline("Reports", |it| it.fleet(true));
    let manager = builder.on_incident(move |it| drop(incidents.send(it.clone()))).build().unwrap();
    let incident = receive(&heard);
    assert_eq!((incident.kind(), capacity(&manager)), (IncidentKind::StoreLost, (1, 8)));
    assert_eq!(manager.pipeline::<Reports>().stats().fleet.unwrap().store, StoreState::Lost);
    assert!(manager.shutdown(SECOND).wait().is_clean());
    let shown = format!(
        "{incident} {} {} {:?}",
        manager.dump(),
        manager.effective_config(),
        manager.snapshot()
    );
    assert!(
        shown.contains(r#"# url = "redis://***@127.0.0.1:1""#) && !shown.contains("hunter2"),
        "{shown}"
    );
}

#[test]
fn no_mistake_shows_a_password() {
    for text in [
        "[fleet]\nurl = redis://:hunter2@host",
        "[fleet]\nurl = \"redis://:hunter2@host",
        "[fleet]\nurl = \"http://user:hunter2@host\"",
        "[fleet]\nurl = \"redis+sentinel://host?sentinel_password=hunter2\"",
        "[fleet]\nurl = \":hunter2@host\"",
        "[fleet]\nurl = redis+sentinel://host/a?sentinel_password=x@hunter2",
        "[fleet]\nuri = \"redis://:hunter2@host\"",
        "fleet = \"redis://:hunter2@host\"",
    ] {
        let error = from_file(format!("{text}\n{SHARED}")).unwrap_err().to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert!(!format!("{:?}", builder().fleet_url("redis://:hunter2@host")).contains("hunter2"));
}

#[test]
fn each_form_of_address_is_taken() {
    for url in [
        "redis://127.0.0.1:1/3",
        "rediss://user:p%40ss@127.0.0.1:1",
        "redis+cluster://:secret@127.0.0.1:1,[::1]:1",
        "rediss+sentinel://user:secret@127.0.0.1:1, 127.0.0.1:1/limits/2?sentinel_password=other",
    ] {
        let builder =
            builder().fleet_url(url).on_incident(|_| ()).pipeline("Reports", |it| it.fleet(true));
        assert!(builder.build().is_ok(), "{url}");
    }
}

#[test]
fn an_option_in_the_address_that_would_be_ignored_is_an_error() {
    for url in [
        "redis://:hunter2@127.0.0.1:1?ssl=true",
        "redis://127.0.0.1:1/?db=3",
        "redis://127.0.0.1:1?protocol=resp3&tls=1",
        "redis://127.0.0.1:1#insecure",
        "rediss://127.0.0.1:1/#insecure",
        "redis+cluster://127.0.0.1:1#insecure",
        "redis+sentinel://127.0.0.1:1/limits?sentinel_password=hunter2&ssl=true",
    ] {
        let error = builder().fleet_url(url).pipeline("Reports", |it| it.fleet(true)).build();
        let error = error.unwrap_err().to_string();
        assert!(error.contains("write rediss:// for TLS") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_variables_are_read_only_when_an_item_has_fleet() {
    let foreign = ("WORKLOAD_FLEET_URL", "https://fleet.example");
    let manager =
        from_variables(&[foreign, ("WORKLOAD_FLEET_SIZE", "3"), ("WORKLOAD_FLEET_URLS", "x")])
            .unwrap();
    assert!(!manager.effective_config().contains("fleet.example"));
    let shared = from_variables(&[foreign, ("WORKLOAD_PIPELINE_REPORTS_FLEET", "true")]);
    assert_problems(shared, &["$WORKLOAD_FLEET_URL: the fleet's url must look like redis://"]);
}

#[test]
fn it_goes_with_neither_partitions_nor_rates_of_tenants_and_cannot_be_retuned() {
    assert_problems(
        from_file(format!("{SHARED}rate_per_tenant = \"1/s\"")),
        &["shares no rate_per_tenant"],
    );
    assert_problems(
        from_file("[workload.fetch]\nfleet = true"),
        &["shares no limits of partitions"],
    );
    let retuned =
        builder().build().unwrap().retune(Settings::new().pipeline("Reports", |it| it.fleet(true)));
    assert_problems(retuned, &["fleet of pipeline \"Reports\" cannot change"]);
}
