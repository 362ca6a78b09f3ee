//! A busy adaptive layer counts requests for each thread, with no lock of the pipeline. Nothing may show that.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Barrier;
use std::task::Poll;
use std::time::Duration;

use axum::body::Body;
use fastrand::Rng;
use futures_util::FutureExt;
use http::{Request, Response, Version};
use tokio::sync::oneshot::{self, Receiver, Sender};
use tower::{Layer, Service, service_fn};
use workload::http::WorkloadLayer;
use workload::{CallContext, IncidentKind, ManualClock, Settings, Stats, WorkloadManager};
use workload_runtime::testing::{Testing, bypassing, with_testing};
use workload_tests::{PATIENCE, Poller, assert_at_rest, block_on};

const MILLISECOND: Duration = Duration::from_millis(1);

type Answer = Pin<Box<dyn Future<Output = u16> + Send>>;

struct Server {
    manager: WorkloadManager,
    clock: ManualClock,
    layer: WorkloadLayer,
    incidents: std::sync::Mutex<std::sync::mpsc::Receiver<IncidentKind>>,
}

/// A request that runs until it is told its status.
struct Held {
    answer: Answer,
    status: Sender<u16>,
}

/// Polls past the turns that the layer gives its executor.
fn poll(answer: &mut Answer) -> Poll<u16> {
    let poller = Poller::new();
    let first = poller.poll(answer);
    if first.is_ready() { first } else { poller.poll(answer) }
}

impl Held {
    fn end(mut self, status: u16) -> u16 {
        self.status.send(status).ok();
        let Poll::Ready(status) = poll(&mut self.answer) else { panic!("it goes on") };
        status
    }
}

impl Server {
    fn new(avoids_short_cuts: bool) -> Self {
        let (clock, (heard, incidents)) = (ManualClock::new(), std::sync::mpsc::channel());
        let builder = WorkloadManager::builder().clock(&clock);
        let builder = builder.on_incident(move |it| _ = heard.send(it.kind()));
        let testing = Testing { checks_invariants: true, avoids_short_cuts };
        let manager = with_testing(builder, testing).build().unwrap();
        let layer = WorkloadLayer::with_manager(&manager).adaptive().context(|head| {
            head.uri.query().map_or(CallContext::new(), |it| CallContext::new().with_tenant(it))
        });
        Self { manager, clock, layer, incidents: incidents.into() }
    }

    /// It has been busy for long enough to know `/a` and `/b`.
    fn busy() -> Self {
        let server = Self::new(false);
        server.warm_up();
        server
    }

    fn warm_up(&self) {
        for _ in 0..20 {
            ["/a", "/b"]
                .repeat(20)
                .into_iter()
                .for_each(|path| _ = self.hold(path).unwrap().end(200));
            self.clock.advance(Duration::from_micros(1100));
        }
        ["/a", "/b"].into_iter().for_each(|path| _ = self.hold(path).unwrap().end(200));
    }

    fn hold(&self, uri: &str) -> Result<Held, u16> {
        self.hold_request(Request::get(uri))
    }

    /// The status 0 makes its handler panic, 1 makes it block, and 2 makes it ask for another slot. The error is a
    /// refusal.
    fn hold_request(&self, request: http::request::Builder) -> Result<Held, u16> {
        let ((status, told), clock) = (oneshot::channel(), self.clock.clone());
        let pipeline = self.manager.pipeline_named("Adaptive").unwrap();
        let handler = service_fn(move |request: Request<Receiver<u16>>| {
            let (clock, pipeline) = (clock.clone(), pipeline.clone());
            async move {
                let status = match request.into_body().await.unwrap() {
                    0 => std::panic::resume_unwind(Box::new("it has been told to")),
                    1 => (clock.advance(200 * MILLISECOND), 200).1,
                    2 => pipeline.run(async { 200 }).await.unwrap_or(500),
                    status => status,
                };
                Ok::<_, Infallible>(Response::builder().status(status).body(Body::empty()).unwrap())
            }
        });
        let response = self.layer.layer(handler).call(request.body(told).unwrap());
        let mut answer: Answer = Box::pin(response.map(|it| it.unwrap().status().as_u16()));
        match poll(&mut answer) {
            Poll::Ready(status) => Err(status),
            Poll::Pending => Ok(Held { answer, status }),
        }
    }

    fn stats(&self) -> Stats {
        self.manager.pipeline_named("Adaptive").unwrap().stats()
    }

    /// They have all avoided the lock.
    fn hold_bypassing(&self, count: usize, uri: &str) -> Vec<Held> {
        let held = Vec::from_iter((0..count).map(|_| self.hold(uri).unwrap()));
        assert_eq!((self.stats().running, bypassing(&self.manager)), (count, count as u64));
        held
    }
}

#[test]
fn its_figures_are_those_of_a_layer_that_takes_the_lock() {
    for seed in 0..4 {
        let (servers, mut random) = ([false, true].map(Server::new), Rng::with_seed(seed));
        let (mut held, mut most_bypassing) = (Vec::new(), 0);
        servers.iter().for_each(Server::warm_up);
        for step in 0..6000 {
            if held.len() < random.usize(..12) {
                let uri = ["/a", "/b", "/a?one", "/b?two"][random.usize(..4)];
                held.push(servers.each_ref().map(|it| it.hold(uri).unwrap()));
            } else if !held.is_empty() {
                let both = held.swap_remove(random.usize(..held.len()));
                match random.u8(..40) {
                    0 => drop(both),
                    kind => {
                        let status =
                            *[200, 0, 404, 500, 499].get(usize::from(kind)).unwrap_or(&200);
                        let [one, other] = both.map(|it| it.end(status));
                        assert_eq!(one, other);
                    }
                }
            }
            let time = Duration::from_micros(random.u64(..40));
            servers.iter().for_each(|it| it.clock.advance(time));
            if random.u16(..300) == 0 {
                assert_eq!(servers[0].stats(), servers[1].stats(), "{seed}, {step}");
                let [one, other] = servers.each_ref().map(|it| {
                    let lanes = it.manager.snapshot().lanes.into_iter();
                    let own =
                        lanes.flat_map(|it| it.pipelines).find(|it| it.name == "Adaptive").unwrap();
                    let running = Vec::from_iter(own.running.iter().map(|it| it.elapsed));
                    (running, own.tenants, own.partitions)
                });
                assert_eq!(one, other, "{seed}, {step}");
                most_bypassing = bypassing(&servers[0].manager).max(most_bypassing);
            }
        }
        drop(held);
        assert_at_rest(&servers[0].stats());
        assert!(most_bypassing >= 3 && bypassing(&servers[1].manager) == 0, "{most_bypassing}");
    }
}

#[test]
fn a_quiet_layer_takes_the_lock() {
    let server = Server::busy();
    for _ in 0..10 {
        server.clock.advance(2 * MILLISECOND);
        server.hold("/a").unwrap().end(200);
    }
    let _held = server.hold("/a").unwrap();
    assert_eq!((server.stats().running, bypassing(&server.manager)), (1, 0));
}

#[test]
fn a_route_that_stalls_is_limited_and_its_earlier_requests_make_room_as_they_end() {
    let server = Server::busy();
    let mut held = server.hold_bypassing(20, "/a");
    while server.stats().queued == 0 {
        held.extend((0..60).filter_map(|_| server.hold("/a").ok()));
        server.clock.advance(MILLISECOND);
        assert!(held.len() < 50_000, "it is never limited");
    }
    let Stats { running, queued, .. } = server.stats();
    assert_eq!(running + queued, held.len());
    for Held { answer, status } in held {
        status.send(200).unwrap();
        assert!(matches!(block_on(answer), 200 | 503));
    }
    assert_at_rest(&server.stats());
}

#[test]
fn a_shutdown_waits_for_such_requests_and_names_those_that_outlast_it() {
    let server = Server::busy();
    let held = server.hold_bypassing(3, "/a");
    let mut shutdown = server.manager.shutdown(PATIENCE);
    assert_eq!(server.hold("/a").err(), Some(503));
    for request in held {
        assert!((&mut shutdown).now_or_never().is_none());
        request.end(200);
    }
    assert!(shutdown.wait().is_clean());

    let server = Server::busy();
    let _held = server.hold_bypassing(3, "/a?late");
    let shutdown = server.manager.shutdown(MILLISECOND);
    server.clock.advance(MILLISECOND);
    assert_eq!(shutdown.wait().still_running().filter(|it| it.contains("late")).count(), 3);
}

#[test]
fn a_limit_that_is_set_meanwhile_counts_them() {
    for is_cost in [false, true] {
        let server = Server::busy();
        let mut held = server.hold_bypassing(3, "/a");
        let settings = Settings::new().pipeline("Adaptive", |p| {
            if is_cost { p.max_cost(3) } else { p.max_concurrent(3) }.max_queue_depth(0)
        });
        server.manager.retune(settings).unwrap();
        assert_eq!(server.hold("/a").err(), Some(503));
        held.pop().unwrap().end(200);
        held.push(server.hold("/a").unwrap());
        assert_eq!(server.hold("/b").err(), Some(503));
        held.into_iter().for_each(|it| _ = it.end(200));
        assert_at_rest(&server.stats());
    }
}

/// They hold all of a limit that was set after they had started.
fn filling_a_limit(server: &Server) -> Vec<Held> {
    let held = server.hold_bypassing(3, "/a");
    server.manager.retune(Settings::new().pipeline("Adaptive", |p| p.max_concurrent(3))).unwrap();
    held
}

#[test]
fn they_lend_their_slots_to_nested_work() {
    let server = Server::busy();
    let mut held = filling_a_limit(&server);
    assert_eq!(held.pop().unwrap().end(2), 200);
    drop(held);
    assert_at_rest(&server.stats());
}

#[test]
fn an_unread_upload_that_may_stall_them_makes_way() {
    let server = Server::busy();
    let _held = filling_a_limit(&server);
    let upload = Request::post("/a").version(Version::HTTP_2).header("content-length", 1 << 20);
    let Held { answer, status: _status } = server.hold_request(upload).unwrap();
    server.clock.advance(1999 * MILLISECOND);
    assert_eq!(server.stats().queued, 1);
    server.clock.advance(2 * MILLISECOND);
    assert_eq!(block_on(answer), 503);
}

#[test]
fn the_last_of_them_are_not_taken_for_recent_long_afterwards() {
    let servers = [false, true].map(Server::new);
    let [one, other] = servers.map(|server| {
        server.warm_up();
        let held = server.hold("/a").unwrap();
        server.clock.advance(MILLISECOND / 2);
        held.end(200);
        for _ in 0..200 {
            server.clock.advance(Duration::from_secs(1));
        }
        server.stats()
    });
    assert_eq!(one, other);
}

#[test]
fn one_that_blocks_its_executor_is_reported() {
    let server = Server::busy();
    server.hold_bypassing(1, "/a").pop().unwrap().end(1);
    let incident = server.incidents.lock().unwrap().recv_timeout(PATIENCE);
    assert_eq!(incident, Ok(IncidentKind::BlockedExecutor));
}

#[test]
fn counts_are_exact_though_requests_move_between_threads_and_the_pipeline_is_retuned() {
    const THREADS: usize = 3;
    const EACH: usize = 3000;
    let (server, begin) = (Server::busy(), Barrier::new(THREADS));
    let (before, passed_on) = (server.stats().completed, std::sync::Mutex::new(None));
    let serve = |thread: usize| {
        begin.wait();
        for number in 0..EACH {
            let own = server.hold(["/a", "/b"][number % 2]).unwrap();
            let other = passed_on.lock().unwrap().replace(own);
            other.map(|it| it.end(200));
            match number % 1000 {
                999 if thread == 0 => {
                    let settings = Settings::new().pipeline("Adaptive", |p| p.max_cost(1000));
                    server.manager.retune(settings).unwrap();
                    server.manager.undo_retuning().unwrap();
                }
                // Another thread may be in a poll, which must not seem long.
                _ if number % 4 == 0 => server.clock.advance(Duration::from_micros(20)),
                _ => {}
            }
        }
    };
    std::thread::scope(|scope| (0..THREADS).for_each(|it| _ = scope.spawn(move || serve(it))));
    passed_on.into_inner().unwrap().unwrap().end(200);
    assert_at_rest(&server.stats());
    assert_eq!(server.stats().completed - before, (THREADS * EACH) as u64);
}
