//! What the adaptive layer costs an empty handler, beside a layer that does nothing.

use std::hint::black_box;
use std::net::SocketAddr;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tower::Service;
use workload::WorkloadManager;
use workload::http::WorkloadLayer;

use crate::measure::{compare, in_tasks, on_threads, per_task};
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

/// The server has one thread, and the clients another. They send ahead, so that the server is never idle.
pub fn peak() {
    const CONNECTIONS: usize = 16;
    const AHEAD: usize = 16;
    const ROUNDS: usize = 100;
    let one_thread =
        |()| Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
    let [server, clients] = [(); 2].map(one_thread);
    let manager = WorkloadManager::builder().build().unwrap();
    let [empty, adaptive] = [None, Some(&manager)].map(|it| listen(&server, app(it)));
    let load = |address| {
        let client = || async move {
            let requests = "GET /users/7 HTTP/1.1\r\nhost: bench\r\n\r\n".repeat(AHEAD);
            let mut stream = TcpStream::connect(address).await.unwrap();
            let mut buffer = [0; 4096];
            for _ in 0..ROUNDS {
                stream.write_all(requests.as_bytes()).await.unwrap();
                let mut answers = Vec::new();
                while answers.windows(4).filter(|it| it == b"\r\n\r\n").count() < AHEAD {
                    let length = stream.read(&mut buffer).await.unwrap();
                    assert!(length > 0, "the server has hung up");
                    answers.extend(&buffer[..length]);
                }
                assert!(answers.starts_with(b"HTTP/1.1 200"));
            }
        };
        per_task(in_tasks(&clients, CONNECTIONS, client), CONNECTIONS * ROUNDS * AHEAD)
    };
    compare(
        "An empty handler at its peak, over sockets",
        &[("an empty layer", &|| load(empty)), ("the adaptive layer", &|| load(adaptive))],
    );
}

fn listen(runtime: &Runtime, app: Router) -> SocketAddr {
    use axum::serve::ListenerExt;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
    runtime.spawn(axum::serve(listener, app).into_future());
    address
}
