//! The client layer, with hyper and with reqwest, against real servers.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::routing::get;
use http::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use reqwest_middleware::{ClientBuilder, reqwest};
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
            let hosts = [(); 2]
                .map(|()| Server::start(Router::new().route("/{code}/{pause}", get(answer))));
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
fn retry_after_holds_that_host_back_for_a_minute_at_most() {
    Caller::each(|caller, [busy, other]| {
        for (pause, seconds) in
            [("7", 7), ("86400", 60), ("Fri,%2001%20Jan%202100%2000:00:00%20GMT", 60)]
        {
            assert_eq!(caller.get(&busy, &format!("/429/{pause}")), Ok(429));
            caller.clock.advance(Duration::from_secs(seconds - 1));
            assert_eq!(caller.get(&busy, "/200/0"), Err(ErrorKind::RateLimited));
            assert_eq!(caller.get(&other, "/200/0"), Ok(200));
            caller.clock.advance(Duration::from_secs(1));
        }
        for path in ["/429/soon", "/429/-1", "/200/9"] {
            caller.get(&busy, path).unwrap();
        }
        assert_eq!(caller.get(&busy, "/200/0"), Ok(200));
    });
}
