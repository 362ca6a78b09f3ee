//! Seeded fuzzing of the headers that the layer parses, against plain references.

use std::convert::Infallible;
use std::future::ready;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use http::{HeaderValue, Request, Response, StatusCode};
use tower::{Layer, Service, service_fn};
use workload::http::WorkloadLayer;
use workload::{ManualClock, WorkloadManager, time_left};
use workload_tests::poll_once;

use crate::site::api;

const ROUNDS: usize = 20_000;

/// Up to `most` of the pieces, with now and then any byte that a header can hold.
fn jumble(random: &mut Rng, pieces: &[&str], most: usize) -> Vec<u8> {
    let mut text = Vec::new();
    for _ in 0..random.usize(..=most) {
        match random.u8(..16) {
            0 => text.extend(Some(random.u8(b' '..)).filter(|&byte| byte != 0x7f)),
            _ => text.extend(random.choice(pieces).unwrap().bytes()),
        }
    }
    text
}

/// If the handler runs, the time that it has left is in the extensions.
fn respond(manager: &WorkloadManager, path: &str, name: &str, value: &[u8]) -> Response<()> {
    let handler = service_fn(|_| {
        ready(Ok::<_, Infallible>(Response::builder().extension(time_left()).body(()).unwrap()))
    });
    let request = Request::post(path).header(name, HeaderValue::from_bytes(value).unwrap());
    let mut service = WorkloadLayer::with_manager(manager).layer(handler);
    let Poll::Ready(Ok(response)) = poll_once(&mut service.call(request.body(()).unwrap())) else {
        panic!("nothing here waits");
    };
    response.map(drop)
}

fn reference_timeout(text: &str) -> Option<Duration> {
    let millis = Duration::from_millis;
    let units = [millis(3_600_000), millis(60_000), millis(1000), millis(1)];
    let units = units.into_iter().chain([Duration::from_micros(1), Duration::from_nanos(1)]);
    "HMSmun".chars().zip(units).find_map(|(letter, unit)| {
        let digits =
            text.strip_suffix(letter).filter(|it| it.len() <= 8 && !it.starts_with('+'))?;
        Some(unit * digits.parse::<u32>().ok()?)
    })
}

#[test]
fn any_grpc_timeout_is_read_rightly_or_ignored() {
    let manager = api(|p| p).clock(&ManualClock::new()).build().unwrap();
    let (mut random, mut valid) = (Rng::with_seed(1), 0);
    for _ in 0..ROUNDS {
        let mut text = jumble(&mut random, &["0", "1", "7", "9", "9999", "+", "-"], 5);
        text.extend(jumble(&mut random, &["H", "M", "S", "m", "u", "n", "s", " "], 2));
        let shown = String::from_utf8_lossy(&text);
        let expected = reference_timeout(&shown);
        valid += usize::from(expected.is_some());

        let passed = respond(&manager, "/unmapped", "grpc-timeout", &text);
        assert_eq!(passed.extensions().get(), Some(&expected), "{shown:?}");
        let is_served = respond(&manager, "/api", "grpc-timeout", &text).status().is_success();
        assert_eq!(is_served, expected != Some(Duration::ZERO), "{shown:?}");
    }
    assert!((ROUNDS / 50..ROUNDS / 2).contains(&valid), "{valid} were valid");
}

#[test]
fn the_longest_grpc_timeout_overflows_nothing() {
    let manager = api(|p| p).build().unwrap();
    assert_eq!(respond(&manager, "/api", "grpc-timeout", b"99999999H").status(), StatusCode::OK);
}

#[test]
fn only_a_grpc_content_type_gets_a_grpc_refusal() {
    let manager = api(|p| p).build().unwrap();
    let _report = manager.shutdown(Duration::ZERO).wait();
    let (mut random, mut grpc) = (Rng::with_seed(2), 0);
    for _ in 0..ROUNDS {
        let starts = ["application/grpc", "Application/GRPC", "application/grp", "text/", ""];
        let mut text = random.choice(starts).unwrap().as_bytes().to_vec();
        let pieces = ["+proto", "+", "-web", "-WEB", "-text", ";", " ", "c", "-", "q=1", "x"];
        text.extend(jumble(&mut random, &pieces, 3));
        let shown = String::from_utf8_lossy(&text).to_ascii_lowercase();
        let media_type = shown.split(';').next().unwrap().trim_end_matches(' ');
        let subtype = media_type.split('+').next().unwrap().strip_prefix("application/");
        let is_grpc = matches!(subtype, Some("grpc" | "grpc-web" | "grpc-web-text"));
        grpc += usize::from(is_grpc);

        let response = respond(&manager, "/api", "content-type", &text);
        let header = |name| response.headers().get(name).map(HeaderValue::as_bytes);
        let expected = match is_grpc {
            true => (200, Some(&b"14"[..]), Some(&text[..])),
            false => (503, None, None),
        };
        let seen = (response.status().as_u16(), header("grpc-status"), header("content-type"));
        assert_eq!(seen, expected, "{shown:?}");
    }
    assert!((ROUNDS / 50..ROUNDS / 2).contains(&grpc), "{grpc} were of gRPC");
}
