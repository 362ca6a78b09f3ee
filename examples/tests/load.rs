//! The figures of the examples are only as good as the generator's counts.

use std::future::pending;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use workload_examples::load::{Generator, Traffic};

#[test]
fn each_request_is_counted_under_its_fate() {
    let check = async |headers: HeaderMap, body: String| assert_eq!(headers["x-word"], body);
    let app = Router::new()
        .route("/served", post(check))
        .route("/refused", get(StatusCode::SERVICE_UNAVAILABLE))
        .route("/stuck", get(pending::<()>));
    let server = Runtime::new().unwrap();
    let listener = server.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
    let port = listener.local_addr().unwrap().port();
    server.spawn(axum::serve(listener, app).into_future());
    let (moment, gets) = (Duration::from_millis(50), |path| Traffic::new(Method::GET, path, 400.0));

    let posts = Traffic::new(Method::POST, "/served", 400.0).header("x-word", "hi").body("hi");
    let patient = Generator::new(port, Duration::from_secs(60)).unwrap();
    let [served, refused, failed] = patient.offer(&[posts, gets("/refused"), gets("/x")], moment);
    let [stuck] = Generator::new(port, moment).unwrap().offer(&[gets("/stuck")], moment);

    let sent = [&served, &refused, &failed, &stuck].map(|tally| tally.sent());
    assert_eq!([served.served, refused.refused, failed.failed, stuck.timed_out], sent);
    assert!(sent.iter().all(|count| (8..=35).contains(count)), "about 20 each, not {sent:?}");
    assert!(served.latency(50.0).is_some() && refused.latency(50.0).is_none());
}
