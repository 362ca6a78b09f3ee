//! The real pipeline, with work that does what it is told from outside.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::task::{Poll, Waker};

use futures_util::future::BoxFuture;
use workload::{
    CallContext, Error, ErrorKind, Lane, ManualClock, QueueDiscipline, Settings, Stats, Workload,
    WorkloadManager,
};
use workload_runtime::testing::{Testing, arrivals, with_testing};
use workload_tests::{block_on, eventually, receive};

use crate::step::{Figures, Id, Limits, Request, State, Step, TICK, View, WORKLOADS};

type Action = Box<dyn FnOnce() + Send>;

enum Order {
    Do(Action),
    Finish,
    Panic,
}

/// What the test and one piece of work share.
#[derive(Default)]
struct Puppet {
    orders: Mutex<VecDeque<Order>>,
    ordered: Condvar,
    starts: AtomicUsize,
    handle: Mutex<Option<BoxFuture<'static, Result<(), Error>>>>,
    outcome: Mutex<Option<State>>,
}

impl Puppet {
    /// Carries out orders. A closure waits for more, and a future yields.
    fn obey(&self, waits: bool) -> Poll<()> {
        loop {
            let orders = self.orders.lock().unwrap();
            let order =
                self.ordered.wait_while(orders, |it| waits && it.is_empty()).unwrap().pop_front();
            match order {
                None => return Poll::Pending,
                Some(Order::Do(action)) => action(),
                Some(Order::Finish) => return Poll::Ready(()),
                Some(Order::Panic) => std::panic::resume_unwind(Box::new("ordered")),
            }
        }
    }

    fn submit(self: Arc<Self>, to: &Workload, is_closure: bool) {
        let me = Arc::clone(&self);
        let begin = move || (me.starts.fetch_add(1, SeqCst), me).1;
        *self.handle.lock().unwrap() = Some(match is_closure {
            true => Box::pin(to.spawn(|| _ = begin().obey(true))),
            false => Box::pin(to.run(async {
                let me = begin();
                poll_fn(|_| me.obey(false)).await;
            })),
        });
        self.poll();
    }

    fn poll(&self) {
        let mut handle = self.handle.lock().unwrap();
        let Some(future) = &mut *handle else { return };
        let mut cx = std::task::Context::from_waker(Waker::noop());
        if let Poll::Ready(result) = future.as_mut().poll(&mut cx) {
            *handle = None;
            let state = result.map_or_else(|it| State::Failed(it.kind()), |()| State::Completed);
            *self.outcome.lock().unwrap() = Some(state);
        }
    }

    fn state(&self) -> State {
        let starts = self.starts.load(SeqCst);
        let state =
            self.outcome.lock().unwrap().unwrap_or([State::Waiting, State::Running][starts]);
        let refusals = [ErrorKind::Rejected, ErrorKind::Expired, ErrorKind::ShutDown];
        assert!(starts == 0 || !refusals.map(State::Failed).contains(&state), "it ran: {state:?}");
        state
    }
}

pub struct Subject {
    manager: WorkloadManager,
    clock: ManualClock,
    works: Vec<(Request, Arc<Puppet>)>,
}

fn tuning(limits: &Limits) -> Settings {
    let mut settings = Settings::new().lane(Lane::BestEffort, |l| l.max_running(limits.threads));
    for (name, limit) in WORKLOADS.into_iter().zip(limits.workloads) {
        settings = settings.workload(name, |w| w.max_concurrent(limit));
    }
    settings.pipeline("p", |p| {
        p.max_concurrent(limits.slots)
            .max_per_tenant(limits.per_tenant)
            .max_queue_depth(limits.depth)
            .when_full(limits.when_full)
            .max_latency(limits.max_latency.map(|ticks| TICK * ticks))
    })
}

impl Subject {
    pub fn new(queue: QueueDiscipline, limits: &Limits, testing: Testing) -> Self {
        let clock = ManualClock::new();
        let builder =
            with_testing(WorkloadManager::builder(), testing).add_pipeline("p", |p| p.queue(queue));
        let builder = WORKLOADS
            .into_iter()
            .fold(builder, |builder, name| builder.add_workload(name, |w| w.pipeline("p")));
        let manager = builder.settings(tuning(limits)).clock(&clock).build().unwrap();
        Self { manager, clock, works: Vec::new() }
    }

    pub fn apply(&mut self, step: &Step) {
        match *step {
            Step::Submit(ref request) => self.submit(request),
            Step::Finish(id) => self.end(id, Order::Finish),
            Step::Panic(id) => self.end(id, Order::Panic),
            Step::Cancel(id) => {
                self.disown_children(id);
                let puppet = &self.works[id].1;
                drop(puppet.handle.lock().unwrap().take());
                *puppet.outcome.lock().unwrap() = Some(State::Failed(ErrorKind::Cancelled));
            }
            Step::Tick => (0..2).for_each(|_| self.clock.advance(TICK / 2)),
            Step::Retune(ref limits) => self.manager.retune(tuning(limits)).unwrap(),
            Step::ShutDown(ticks) => {
                drop(self.manager.shutdown((TICK * ticks).saturating_sub(TICK / 2)));
            }
        }
    }

    /// Waits until all the work that has left the queue has shown where it went.
    pub fn observe(&self) -> View {
        let pipeline = self.manager.pipeline_named("p").unwrap();
        let states = || self.works.iter().map(|(_, puppet)| puppet.state());
        let waiting = || states().enumerate().filter(|(_, state)| *state == State::Waiting);
        let stats = pipeline.stats();
        eventually(|| {
            waiting().for_each(|(id, _)| self.poll(id));
            waiting().count() <= stats.queued + stats.blocked
        });
        let Stats { completed, rejected, expired, cancelled, panicked, .. } = stats;
        let figures = Figures {
            slots: stats.running,
            threads: stats.threads,
            workloads: [0, 1, 2].map(|index| self.workload(index).stats().running),
            queued: stats.queued,
            blocked: stats.blocked,
            submitted: stats.submitted,
            outcomes: [completed, rejected, expired, cancelled, panicked],
        };
        View { states: states().collect(), figures }
    }

    /// Waits until its work is in these states. It reads no figure, which would close the inbox.
    pub fn follow(&self, expected: &[State]) {
        let states = || self.works.iter().map(|(_, puppet)| puppet.state());
        eventually(|| {
            let waiting = states().enumerate().filter(|(_, state)| *state == State::Waiting);
            waiting.for_each(|(id, _)| self.poll(id));
            states().eq(expected.iter().copied())
        });
    }

    /// How many closures have come through the inbox.
    pub fn arrivals(&self) -> u64 {
        arrivals(&self.manager)
    }

    /// How much the shutdown refused, and how much was still running.
    pub fn shut_down(&self) -> (usize, usize) {
        let report = block_on(self.manager.shutdown(TICK));
        (report.refused(), report.still_running().len())
    }

    fn workload(&self, index: usize) -> Workload {
        self.manager.workload_named(WORKLOADS[index]).unwrap()
    }

    fn submit(&mut self, request: &Request) {
        let Request { parent, is_closure, workload, tenant, priority, timeout } = *request;
        let mut call = CallContext::new().with_tenant(tenant.to_string()).with_priority(priority);
        if let Some(ticks) = timeout {
            call = call.with_deadline(self.clock.now() + TICK * ticks);
        }
        let (to, puppet) = (self.workload(workload).with_context(call), Arc::<Puppet>::default());
        self.works.push((request.clone(), Arc::clone(&puppet)));
        self.inside(parent, Box::new(move || puppet.submit(&to, is_closure)));
    }

    fn end(&mut self, id: Id, order: Order) {
        self.disown_children(id);
        self.order(id, order);
        eventually(|| {
            self.poll(id);
            self.works[id].1.state() != State::Running
        });
    }

    fn disown_children(&mut self, id: Id) {
        for child in 0..self.works.len() {
            if self.works[child].0.parent.take_if(|parent| *parent == id).is_some() {
                self.poll_through(child);
            }
        }
    }

    /// A future polls what it awaits, which is how that work learns of its new ancestors.
    fn poll_through(&self, id: Id) {
        self.poll(id);
        if !self.works[id].0.is_closure {
            let children = (0..self.works.len()).filter(|it| self.works[*it].0.parent == Some(id));
            children.for_each(|child| self.poll_through(child));
        }
    }

    fn order(&self, id: Id, order: Order) {
        let puppet = &self.works[id].1;
        puppet.orders.lock().unwrap().push_back(order);
        puppet.ordered.notify_one();
    }

    fn poll(&self, id: Id) {
        let (request, puppet) = self.works[id].clone();
        self.inside(request.parent, Box::new(move || puppet.poll()));
    }

    /// Has running work do something, as the holder of its slot.
    fn inside(&self, holder: Option<Id>, action: Action) {
        let Some(id) = holder else { return action() };
        let (done, is_done) = mpsc::channel();
        self.order(id, Order::Do(Box::new(move || _ = (action(), done.send(())))));
        if !self.works[id].0.is_closure {
            self.poll(id);
        }
        receive(&is_done);
    }
}
