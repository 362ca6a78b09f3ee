//! The builder's own options, and which source wins.

use std::sync::mpsc;
use std::thread;

use workload::{ErrorKind, IncidentKind, Lane, ManualClock, Settings};
use workload_tests::{kind, receive};

use crate::support::*;

#[test]
fn each_source_outranks_the_one_before() {
    let limit = |to| Settings::new().pipeline("Reports", |it| it.max_concurrent(to));
    let file = File::new("[pipeline.Reports]\nmax_concurrent = 4");
    let variable = [("WORKLOAD_PIPELINE_REPORTS_MAX_CONCURRENT", "5")];
    // The order of the calls makes no difference.
    let builders = [
        builder(),
        builder().settings(limit(3)),
        file.builder().settings(limit(3)),
        builder().environment(variable).config_file(file.path()).settings(limit(3)),
    ];
    let managers = builders.map(|it| it.build().unwrap());
    assert_eq!(managers.each_ref().map(capacity), [(2, 8), (3, 8), (4, 8), (5, 8)]);
    managers[3].retune(limit(6)).unwrap();
    assert_eq!(capacity(&managers[3]), (6, 8));
}

#[test]
fn a_later_call_outranks_an_earlier_one() {
    let between = Settings::new().pipeline("Reports", |it| it.max_concurrent(4).max_queue_depth(4));
    let manager = builder()
        .pipeline("Reports", |it| it.max_concurrent(3).keys(["moved"]))
        .settings(between.pipeline("PartnerCalls", |it| it.keys(["moved"])))
        .pipeline("Reports", |it| it.max_queue_depth(5))
        .build()
        .unwrap();
    assert_eq!(capacity(&manager), (4, 5));
    assert_eq!(destination(&manager, "moved").unwrap(), "PartnerCalls");
}

#[test]
fn default_lane_takes_the_pipelines_that_name_none() {
    let manager = builder().default_lane(Lane::WellBehaved).build().unwrap();
    assert_eq!(manager.default_lane().kind(), Lane::WellBehaved);
    assert_eq!(manager.pipeline::<PartnerCalls>().lane(), Lane::WellBehaved);
    assert_eq!(manager.pipeline::<Reports>().lane(), Lane::WillBlock);
}

#[tokio::test]
async fn default_pipeline_takes_unmapped_requests_and_workloads_that_name_none() {
    let manager = builder().add_pipeline("Rest", |it| it).default_pipeline("Rest").build().unwrap();
    assert_eq!(destination(&manager, "/other").unwrap(), "Rest");
    manager.scope_future(quote()).await.unwrap().unwrap();
    assert_eq!(manager.pipeline_named("Rest").unwrap().stats().submitted, 2);
}

#[test]
fn unmapping_removes_one_route_or_key() {
    let destinations = |builder: workload::Builder| {
        let manager = builder.build().unwrap();
        ["/reports/7", "nightly"].map(|name| destination(&manager, name).unwrap())
    };
    assert_eq!(destinations(builder().unmap_route("/reports/")), ["PartnerCalls", "Reports"]);
    assert_eq!(destinations(builder().unmap_key("nightly")), ["Reports", "PartnerCalls"]);
}

#[test]
fn inline_runs_closures_on_their_submitter() {
    let is_here = |builder: workload::Builder| {
        let task = builder.build().unwrap().pipeline::<Reports>().spawn(|| thread::current().id());
        task.wait().unwrap() == thread::current().id()
    };
    assert_eq!([builder(), builder().inline()].map(is_here), [false, true]);
}

#[test]
fn clock_decides_when_work_expires() {
    let clock = ManualClock::new();
    let reports = builder().clock(&clock).build().unwrap().pipeline::<Reports>();
    let _held = hold(&reports, 2);
    let waiting = reports.spawn(|| ());
    clock.advance(3600 * SECOND);
    assert_eq!(kind(waiting.wait()), ErrorKind::Expired);
}

#[test]
fn on_unobserved_error_hears_of_a_task_that_nobody_awaited() {
    let (tell, heard) = mpsc::channel();
    let builder = builder().on_unobserved_error(move |error| tell.send(error.kind()).unwrap());
    let reports = builder.build().unwrap().pipeline::<Reports>();
    let _held = hold(&reports, 10);
    reports.spawn(|| ()).detach();
    assert_eq!(receive(&heard), ErrorKind::Rejected);
}

#[test]
fn on_incident_hears_of_a_handler_that_panics() {
    let (tell, heard) = mpsc::channel();
    let builder = builder().on_incident(move |incident| tell.send(incident.kind()).unwrap());
    let reports = builder.build().unwrap().pipeline::<Reports>();
    let _held = hold(&reports, 10);
    reports.execute(|_| panic!("in a handler"), || ());
    assert_eq!(receive(&heard), IncidentKind::Panic);
}
