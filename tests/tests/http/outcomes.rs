//! What an elastic limit learns from the requests that the layer holds slots for.

use std::sync::mpsc::{self, Receiver, Sender};

use axum::extract::Path;
use axum::routing::get;
use http::StatusCode;
use workload::Outcome::{Failure, Overload, Success};
use workload::{LimitAlgorithm, Outcome, Sample};
use workload_tests::receive;

use crate::site::{Site, api};

struct Recorder(Sender<Outcome>);

impl LimitAlgorithm for Recorder {
    fn next_limit(&mut self, sample: &Sample) -> usize {
        let _ = self.0.send(sample.outcome);
        sample.limit
    }
}

fn site() -> (Site, Receiver<Outcome>) {
    let (sender, outcomes) = mpsc::channel();
    let builder = api(|p| p).add_workload("w", |w| {
        w.pipeline("p").routes(["/w"]).elastic().algorithm(move || Recorder(sender.clone()))
    });
    let http = get(async |Path(code): Path<u16>| StatusCode::from_u16(code).unwrap());
    let grpc = get(async |Path(code): Path<String>| [("grpc-status", code)]);
    let busy = get(async || {
        workload::report(Overload);
        StatusCode::TOO_MANY_REQUESTS
    });
    let site = Site::with(builder, |app, layer| {
        app.route("/w/busy", busy)
            .route("/w/http/{code}", http)
            .route("/w/grpc/{code}", grpc)
            .layer(layer)
    });
    (site, outcomes)
}

#[test]
fn a_status_says_how_the_work_went() {
    let (site, outcomes) = site();
    let cases = [
        (Success, &["http/200", "http/304", "grpc/0", "grpc/nonsense", "grpc/99999999"][..]),
        (Failure, &["http/404", "http/429", "http/500", "grpc/3", "grpc/13"]),
        (Overload, &["http/503", "http/504", "grpc/4", "grpc/14"]),
    ];
    for (outcome, paths) in cases {
        for path in paths {
            site.ask(&format!("GET /w/{path}"));
            assert_eq!(receive(&outcomes), outcome, "{path}");
        }
    }
}

#[test]
fn a_client_that_gives_up_on_running_work_is_no_sign_of_overload() {
    let (site, outcomes) = site();
    drop(site.hold("GET /w"));
    assert_eq!(receive(&outcomes), Failure);
}

#[test]
fn what_a_handler_reports_outranks_its_status() {
    let (site, outcomes) = site();
    site.ask("GET /w/busy");
    assert_eq!(receive(&outcomes), Overload);
}
