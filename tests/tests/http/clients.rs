//! The client layer, with hyper and with reqwest, against real servers.

use std::error::Error as _;
use std::iter::successors;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::response::Redirect;
use axum::routing::get;
use http::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use reqwest_middleware::{ClientBuilder, reqwest};
use reqwest_retry::policies::ExponentialBackoff;
use reqwest_retry::{
    DefaultRetryableStrategy, RetryTransientMiddleware, Retryable, RetryableStrategy,
};
use tower::{Layer, ServiceExt};
use workload::client::ClientLayer;
use workload::{Error, ErrorKind, ManualClock, Workload, WorkloadManager};

use crate::wire::Server;

#[derive(Clone, Copy)]
enum Library {
    Hyper,
    Reqwest,
}

struct Caller {
    library: Library,
    workload: Workload,
    clock: ManualClock,
}

impl Caller {
    fn each(test: impl Fn(Self, [Server; 2])) {
        for library in [Library::Hyper, Library::Reqwest] {
            let clock = ManualClock::new();
            let builder = WorkloadManager::builder()
                .add_pipeline("p", |p| p.max_queue_depth(0))
                .add_workload("w", |w| w.pipeline("p").breaker(true));
            let workload = builder.clock(&clock).build().unwrap().workload_named("w").unwrap();
            let answer = async |Path((code, pause)): Path<(u16, String)>| {
                (StatusCode::from_u16(code).unwrap(), [("retry-after", pause)])
            };
            let redirect =
                async |Path(to): Path<String>| Redirect::temporary(&format!("http://{to}"));
            let app = Router::new()
                .route("/{code}/{pause}", get(answer))
                .route("/to/{*to}", get(redirect));
            let hosts = [(); 2].map(|()| Server::start(app.clone()));
            test(Self { library, workload, clock }, hosts);
        }
    }

    fn get(&self, host: &Server, path: &str) -> Result<u16, ErrorKind> {
        let (url, layer) =
            (format!("http://{}{path}", host.address), ClientLayer::new(self.workload.clone()));
        host.runtime.block_on(async {
            match self.library {
                Library::Hyper => {
                    let client = layer.layer(Client::builder(TokioExecutor::new()).build_http());
                    let result =
                        client.oneshot(Request::get(url).body(Body::empty()).unwrap()).await;
                    result
                        .map(|it| it.status().as_u16())
                        .map_err(|it| it.downcast::<Error>().unwrap().kind())
                }
                Library::Reqwest => {
                    let client = reqwest::Client::builder().no_proxy().build().unwrap();
                    match ClientBuilder::new(client).with(layer).build().get(url).send().await {
                        Ok(response) => Ok(response.status().as_u16()),
                        Err(reqwest_middleware::Error::Middleware(error)) => {
                            Err(error.downcast::<Error>().unwrap().kind())
                        }
                        Err(other) => panic!("{other}"),
                    }
                }
            }
        })
    }
}

#[test]
fn a_failing_host_opens_its_own_breaker_and_a_404_does_not() {
    Caller::each(|caller, [down, up]| {
        for _ in 0..20 {
            assert_eq!(
                (caller.get(&down, "/503/0"), caller.get(&up, "/404/0")),
                (Ok(503), Ok(404))
            );
        }
        assert_eq!(caller.get(&down, "/200/0"), Err(ErrorKind::BreakerOpen));
        assert_eq!(caller.get(&up, "/200/0"), Ok(200));
    });
}

#[test]
fn retry_after_holds_such_calls_to_that_host_back_for_a_minute_at_most() {
    Caller::each(|caller, [busy, other]| {
        for (pause, seconds) in
            [("7", 7), ("86400", 60), ("Fri,%2001%20Jan%202100%2000:00:00%20GMT", 60)]
        {
            let path = format!("/429/{pause}");
            assert_eq!(caller.get(&busy, &path), Ok(429));
            caller.clock.advance(Duration::from_secs(seconds - 1));
            assert_eq!(caller.get(&busy, &path), Err(ErrorKind::RateLimited));
            assert_eq!(caller.get(&other, &path), Ok(429));
            caller.clock.advance(Duration::from_secs(1));
            assert_eq!(caller.get(&busy, &path), Ok(429));
            caller.clock.advance(Duration::from_secs(61));
        }
        for path in ["/429/soon", "/429/-1", "/200/9"] {
            assert!((0..2).all(|_| caller.get(&busy, path).is_ok()));
        }
    });
}

#[test]
fn after_a_redirect_the_host_that_answered_is_held_back() {
    Caller::each(|caller, [first, second]| {
        if let Library::Reqwest = caller.library {
            for _ in 0..30 {
                assert_eq!(caller.get(&first, &format!("/to/{}/429/9", second.address)), Ok(429));
            }
            assert_eq!(caller.get(&second, "/429/9"), Err(ErrorKind::RateLimited));
        }
    });
}

/// As the manual has it.
fn own_error(error: &reqwest_middleware::Error) -> Option<&Error> {
    successors(error.source(), |it| (*it).source()).find_map(|it| it.downcast_ref())
}

struct AlsoTimeouts;

impl RetryableStrategy for AlsoTimeouts {
    fn handle(&self, result: &reqwest_middleware::Result<reqwest::Response>) -> Option<Retryable> {
        match result.as_ref().err().and_then(own_error).map(Error::kind) {
            Some(ErrorKind::TimedOut) => Some(Retryable::Transient),
            _ => DefaultRetryableStrategy.handle(result),
        }
    }
}

#[test]
fn under_reqwest_retry_a_time_out_is_retried_and_recognised() {
    for retries in [0, 2] {
        let clock = ManualClock::new();
        let builder = WorkloadManager::builder()
            .add_pipeline("p", |p| p)
            .add_workload("w", |w| w.pipeline("p").timeout(Duration::from_secs(1)));
        let workload = builder.clock(&clock).build().unwrap().workload_named("w").unwrap();
        let host = Server::start(Router::new().fallback(move || {
            clock.advance(Duration::from_secs(1));
            std::future::pending::<()>()
        }));
        let policy = ExponentialBackoff::builder().retry_bounds(Duration::ZERO, Duration::ZERO);
        let policy = policy.build_with_max_retries(retries);
        let client = ClientBuilder::new(reqwest::Client::builder().no_proxy().build().unwrap())
            .with(RetryTransientMiddleware::new_with_policy_and_strategy(policy, AlsoTimeouts))
            .with(ClientLayer::new(workload.clone()));
        let send = client.build().get(format!("http://{}", host.address)).send();
        let error = host.runtime.block_on(send).unwrap_err();
        assert_eq!(own_error(&error).map(Error::kind), Some(ErrorKind::TimedOut));
        assert_eq!(workload.stats().timed_out, u64::from(retries) + 1);
    }
}
