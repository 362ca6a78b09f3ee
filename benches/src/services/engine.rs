//! Runs a scenario: the real axum router and the real layer, on one simulated executor thread with a
//! FIFO run queue, under a manual clock. A hang-up drops the request's future.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use axum::body::Body;
use axum::http::{self, StatusCode};
use axum::routing::get;
use axum::{Extension, Router};
use fastrand::Rng;
use tokio::sync::oneshot;
use tower::ServiceExt;
use workload::http::WorkloadLayer;
use workload::{ManualClock, WorkloadManager};

use super::resources::{State, nanos};
use super::scenario::{Outcome, Record, Request, Scenario, Step, Steps};

/// What the server spends on reading any request.
const PARSING: f64 = 20e-6;
/// The clock stops at least this often for the library's timers, or after a quarter of a quiet spell.
const TICK: f64 = 0.002;

enum Event {
    Send(Request),
    HangUp(usize),
    Done(oneshot::Sender<()>),
}

/// What handlers see. Nothing is woken that would lock it again.
struct World {
    now: f64,
    clock: ManualClock,
    serial: u64,
    events: BTreeMap<(u64, u64), Event>,
    resources: Vec<State>,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<World>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().expect("the simulation does not panic")
    }

    async fn sleep_until(&self, at: f64) {
        let (done, is_done) = oneshot::channel();
        self.lock().schedule(at, Event::Done(done));
        let _ = is_done.await;
    }

    async fn sleep(&self, time: f64) {
        let now = self.lock().now;
        self.sleep_until(now + time).await;
    }

    async fn handle(self, steps: Steps) -> StatusCode {
        for step in steps {
            match step {
                Step::Wait(time) => self.sleep(time).await,
                Step::Use { resource, time } => self.occupy(resource, time).await,
                Step::Fail => return StatusCode::INTERNAL_SERVER_ERROR,
            }
        }
        StatusCode::OK
    }

    async fn occupy(&self, resource: usize, time: f64) {
        let (done, is_done) = oneshot::channel();
        let pool = self.lock().begin_use(resource, time, done);
        match pool {
            Some(pool) => {
                let _connection = pool.acquire().await;
                self.sleep(time).await;
            }
            None => drop(is_done.await),
        }
    }
}

impl World {
    fn schedule(&mut self, at: f64, event: Event) {
        self.serial += 1;
        self.events.insert((nanos(at), self.serial), event);
    }

    fn advance(&mut self, by: f64) {
        let before = nanos(self.now);
        self.now += by;
        self.clock.advance(Duration::from_nanos(nanos(self.now) - before));
    }

    /// Returns the pool that must be waited for, or else tells `done` of the end.
    fn begin_use(
        &mut self,
        resource: usize,
        time: f64,
        done: oneshot::Sender<()>,
    ) -> Option<Arc<tokio::sync::Semaphore>> {
        match &mut self.resources[resource] {
            State::Pool(pool) => return Some(Arc::clone(pool)),
            State::Executor => self.advance(time),
            State::Blocking(cores) => cores.add(time, done, self.now),
            State::Remote(workers) => {
                let worker = workers.iter_mut().min_by(|a, b| a.total_cmp(b))?;
                *worker = worker.max(self.now) + time;
                let end = *worker;
                self.schedule(end, Event::Done(done));
            }
        }
        None
    }

    fn next_due(&mut self) -> Option<Event> {
        for resource in &mut self.resources {
            if let State::Blocking(cores) = resource {
                cores.run_until(self.now);
            }
        }
        self.events.first_entry().filter(|it| it.key().0 <= nanos(self.now)).map(|it| it.remove())
    }

    fn next_event_at(&self) -> f64 {
        let event = self.events.keys().next().map_or(f64::INFINITY, |key| key.0 as f64 * 1e-9);
        let end =
            |it: &State| if let State::Blocking(cores) = it { cores.next_end() } else { event };
        self.resources.iter().map(end).fold(event, f64::min)
    }
}

type RunQueue = Arc<Mutex<VecDeque<usize>>>;

struct Signal {
    task: usize,
    is_queued: AtomicBool,
    queue: RunQueue,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        if !self.is_queued.swap(true, Relaxed) {
            self.queue.lock().expect("the simulation does not panic").push_back(self.task);
        }
    }
}

struct Task {
    /// `None` once its client has hung up.
    request: Option<Request>,
    response: Pin<Box<dyn Future<Output = Outcome>>>,
    signal: Arc<Signal>,
}

struct Run<'a> {
    scenario: &'a Scenario,
    random: Rng,
    world: Shared,
    /// One for each replica. They take requests in turn, and share the resources.
    apps: Vec<Router>,
    queue: RunQueue,
    tasks: slab::Slab<Task>,
    /// For each request that was sent, its task while it has one.
    sent: Vec<Option<usize>>,
    records: Vec<Record>,
}

impl Run<'_> {
    fn send(&mut self, request: Request) {
        let head =
            http::Request::get(format!("/r{}", request.route)).extension(request.steps.clone());
        let (app, world) =
            (self.apps[self.random.usize(..self.apps.len())].clone(), self.world.clone());
        let response = Box::pin(async move {
            world.lock().advance(PARSING);
            let Ok(response) = app.oneshot(head.body(Body::empty()).expect("it is valid")).await;
            match response.extensions().get::<workload::Error>() {
                Some(_) => Outcome::Refused,
                None if response.status().is_success() => Outcome::Served,
                None => Outcome::Failed,
            }
        });
        let (task, queue) = (self.sent.len(), Arc::clone(&self.queue));
        let signal = Arc::new(Signal { task, is_queued: false.into(), queue });
        self.world.lock().schedule(self.scenario.deadline(&request), Event::HangUp(task));
        signal.wake_by_ref();
        self.sent.push(Some(self.tasks.insert(Task { request: Some(request), response, signal })));
    }

    fn record(&mut self, request: Request, outcome: Outcome, now: f64) {
        let deadline = self.scenario.deadline(&request);
        let outcome = if now > deadline { Outcome::TimedOut } else { outcome };
        let record = Record { request, ended: now.min(deadline), outcome };
        if let Some(next) = self.scenario.follow_up(&record, &mut self.random) {
            self.world.lock().schedule(next.sent, Event::Send(next));
        }
        self.records.push(record);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Done(done) => drop(done.send(())),
            Event::Send(request) => self.send(request),
            Event::HangUp(id) => {
                let Some(task) = self.sent[id].map(|key| &mut self.tasks[key]) else { return };
                task.signal.wake_by_ref();
                let request = task.request.take().expect("a client hangs up once");
                self.record(request, Outcome::TimedOut, f64::INFINITY);
            }
        }
    }

    fn poll(&mut self, id: usize) {
        let Some(key) = self.sent[id] else { return };
        let task = &mut self.tasks[key];
        if task.request.is_some() {
            task.signal.is_queued.store(false, Relaxed);
            let waker = Waker::from(Arc::clone(&task.signal));
            let polled = task.response.as_mut().poll(&mut Context::from_waker(&waker));
            let Poll::Ready(outcome) = polled else { return };
            let (request, now) =
                (task.request.take().expect("it was there"), self.world.lock().now);
            self.record(request, outcome, now);
        }
        self.sent[id] = None;
        self.tasks.remove(key);
    }
}

fn app(scenario: &Scenario, world: &Shared, has_layer: bool) -> Router {
    let (clock, world) = (world.lock().clock.clone(), world.clone());
    let handler = get(move |Extension(steps)| world.handle(steps));
    let add = |app: Router, route| app.route(&format!("/r{route}"), handler.clone());
    let mut app = (0..scenario.routes).fold(Router::new(), add);
    if has_layer {
        let manager = WorkloadManager::builder().inline().clock(&clock).on_incident(|_| ());
        let manager = manager.build().expect("it has no options");
        app = app.layer(WorkloadLayer::with_manager(&manager).adaptive());
    }
    app.with_state(())
}

pub(super) fn run(scenario: &Scenario, seed: u64, has_layer: bool) -> Vec<Record> {
    let resources = scenario.resources.iter().copied().map(State::new).collect();
    let world = World {
        now: 0.0,
        clock: ManualClock::new(),
        serial: 0,
        events: BTreeMap::new(),
        resources,
    };
    let (world, mut random) = (Shared(Arc::new(Mutex::new(world))), Rng::with_seed(seed));
    let mut plan = scenario.plan(&mut random).into_iter().peekable();
    let mut run = Run {
        scenario,
        random,
        apps: (0..scenario.replicas).map(|_| app(scenario, &world, has_layer)).collect(),
        world: world.clone(),
        queue: RunQueue::default(),
        tasks: slab::Slab::new(),
        sent: Vec::new(),
        records: Vec::new(),
    };
    let (mut stalls, mut busy_at) = (scenario.stalls, 0.0);
    loop {
        let now = world.lock().now;
        if let Some(stalls) = stalls.as_mut().filter(|it| now >= it.from) {
            world.lock().advance(stalls.length);
            stalls.from += stalls.period;
            continue;
        }
        while let Some(request) = plan.next_if(|it| it.sent <= now) {
            run.send(request);
        }
        std::iter::from_fn(|| world.lock().next_due()).for_each(|event| run.handle(event));
        let next = run.queue.lock().expect("the simulation does not panic").pop_front();
        if let Some(id) = next {
            run.poll(id);
            busy_at = now;
        } else if now >= scenario.window.end && run.tasks.is_empty() {
            return run.records;
        } else {
            let mut world = world.lock();
            let next = world.next_event_at().min(plan.peek().map_or(f64::INFINITY, |it| it.sent));
            world.advance((next - now).clamp(1e-9, TICK.max((now - busy_at) / 4.0)));
        }
    }
}
