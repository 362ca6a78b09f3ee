//! What the adaptive layer costs an empty handler, beside a layer that does nothing.

use std::hint::black_box;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tower::Service;
use workload::WorkloadManager;
use workload::http::WorkloadLayer;

use crate::measure::{compare, on_threads, per_task};
use crate::pools::{self, TASKS};

/// With no manager, its layer does nothing.
fn app(manager: Option<&WorkloadManager>) -> Router {
    let app = Router::new().route("/users/{id}", get(async || ()));
    match manager {
        Some(manager) => app.layer(WorkloadLayer::with_manager(manager).adaptive()),
        None => app.layer(()),
    }
}

/// Each thread has a router of its own, since axum's threads would share the counts of references in one.
pub fn threads() {
    let manager = WorkloadManager::builder().build().unwrap();
    let serve = |threads, manager| {
        let each = || {
            let mut app = app(manager).with_state(());
            pools::tokio(1).block_on(async {
                for _ in 0..TASKS {
                    let request = Request::get("/users/7").body(Body::empty()).unwrap();
                    black_box(app.call(request).await).unwrap();
                }
            });
        };
        per_task(on_threads(threads, each, || ()), threads * TASKS)
    };
    for (name, manager) in [("the adaptive layer", Some(&manager)), ("an empty layer", None)] {
        compare(
            &format!("Requests through {name}, with no socket"),
            &[("two threads", &|| serve(2, manager)), ("one thread", &|| serve(1, manager))],
        );
    }
}

/// The server has one thread. The client never sleeps, so that the server never pays for waking it.
pub fn peak() {
    const CONNECTIONS: usize = 64;
    const REQUESTS: usize = 400;
    let server = Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
    let manager = WorkloadManager::builder().build().unwrap();
    let [empty, adaptive] = [None, Some(&manager)].map(|it| listen(&server, app(it)));
    let load = |address| {
        let mut streams = [(); CONNECTIONS].map(|()| TcpStream::connect(address).unwrap());
        streams.iter().for_each(|it| it.set_nonblocking(true).unwrap());
        let began = Instant::now();
        for round in 0..=REQUESTS {
            for stream in &mut streams {
                if round > 0 {
                    await_answer(stream);
                }
                if round < REQUESTS {
                    stream.write_all(b"GET /users/7 HTTP/1.1\r\nhost: bench\r\n\r\n").unwrap();
                }
            }
        }
        per_task(began.elapsed(), CONNECTIONS * REQUESTS)
    };
    compare(
        "An empty handler at its peak, over sockets",
        &[("an empty layer", &|| load(empty)), ("the adaptive layer", &|| load(adaptive))],
    );
}

fn await_answer(stream: &mut TcpStream) {
    let (mut answer, began) = ([0; 512], Instant::now());
    while stream.read(&mut answer).is_err_and(|it| it.kind() == ErrorKind::WouldBlock) {
        assert!(began.elapsed().as_secs() < 10, "the server does not answer");
    }
    assert!(answer.starts_with(b"HTTP/1.1 200"));
}

fn listen(runtime: &Runtime, app: Router) -> SocketAddr {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(axum::serve(listener, app).into_future());
    address
}
