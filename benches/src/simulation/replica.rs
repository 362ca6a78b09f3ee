//! One process: a real manager on a manual clock, and the futures that it has been given.

use std::cell::Cell;
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use workload::{
    Builder, CallContext, Error, IncidentKind, Lane, ManualClock, Outcome, Pipeline, Workload,
    WorkloadManager,
};

use workload_runtime::testing::{
    Member, build_with_member, time_to_next_alarm, without_integrations,
};

use super::{Limiter, Scenario};

/// What the manager has done with a request.
pub(super) enum Verdict {
    Started(usize),
    Refused(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    Running,
    Answered(Outcome),
}

struct Call {
    future: Pin<Box<dyn Future<Output = Result<(), Error>>>>,
    stage: Rc<Cell<Stage>>,
    waker: Waker,
}

struct Wakeup {
    request: usize,
    woken: mpsc::Sender<usize>,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        // The replica may be gone.
        let _ = self.woken.send(self.request);
    }
}

pub(super) struct Replica {
    calls: HashMap<usize, Call>,
    /// A handle for each source, and one on the adaptive pipeline if that takes its place.
    handles: Vec<(Workload, Option<Pipeline>)>,
    clock: ManualClock,
    elapsed: Duration,
    woken: (mpsc::Sender<usize>, mpsc::Receiver<usize>),
    incidents: mpsc::Receiver<IncidentKind>,
    manager: WorkloadManager,
    pub member: Option<Member>,
}

impl Replica {
    /// `epoch` is what its clock shows when the run begins.
    pub fn new(scenario: &Scenario, epoch: Duration) -> Self {
        let rival = scenario.limiter.rival(scenario.service_time);
        let builder = WorkloadManager::builder()
            .add_pipeline("Backend", |pipeline| {
                let pipeline = pipeline.lane(Lane::WillBlock).queue(scenario.queue);
                pipeline.max_concurrent(scenario.max_concurrent).max_latency(scenario.max_latency)
            })
            .add_workload("call", |workload| {
                let workload = workload.pipeline("Backend").fleet(scenario.is_fleet);
                match (scenario.limiter, rival) {
                    (Limiter::Fixed(limit), _) => workload.max_concurrent(limit).fleet(false),
                    (_, Some(rival)) => workload.elastic().algorithm(move || rival.clone()),
                    (_, None) => workload.elastic(),
                }
            });
        let is_member = scenario.is_fleet && !matches!(scenario.limiter, Limiter::Fixed(_));
        let mut replica = Self::of(builder, epoch, is_member);
        let manager = &replica.manager;
        let workload = manager.workload_named("call").expect("it has just been added");
        let route =
            manager.pipeline_named("Adaptive").expect("it is built in").with_partition("route");
        let route = (scenario.limiter == Limiter::Adaptive).then_some(route);
        let handles = scenario.sources.iter().enumerate().map(|(index, source)| {
            let call = CallContext::new().with_tenant(index.to_string());
            let call = call.with_priority(source.priority);
            (workload.with_context(call.clone()), route.as_ref().map(|it| it.with_context(call)))
        });
        replica.handles = handles.collect();
        replica
    }

    /// Its one source is the builder's workload `call`.
    pub fn of(builder: Builder, epoch: Duration, is_member: bool) -> Self {
        let clock = ManualClock::new();
        clock.advance(epoch);
        let (report, incidents) = mpsc::channel();
        let builder = without_integrations(builder).clock(&clock).inline();
        let builder = builder.on_incident(move |it| _ = report.send(it.kind()));
        let (manager, member) = if is_member {
            let (manager, member) = build_with_member(builder.fleet_url("redis://simulated"));
            (manager, Some(member))
        } else {
            (builder.build().expect("the scenario's options are valid"), None)
        };
        let handles = vec![(manager.workload_named("call").expect("it has one"), None)];
        Self {
            calls: HashMap::new(),
            handles,
            clock,
            elapsed: Duration::ZERO,
            woken: mpsc::channel(),
            incidents,
            manager,
            member,
        }
    }

    pub fn time_to_next_alarm(&self) -> Option<Duration> {
        time_to_next_alarm(&self.manager)
    }

    pub fn incidents(&self) -> Vec<IncidentKind> {
        self.incidents.try_iter().collect()
    }

    pub fn manager(&self) -> &WorkloadManager {
        &self.manager
    }

    /// Moves the clock to `seconds` since the run began.
    pub fn advance_to(&mut self, seconds: f64) {
        let step = Duration::from_secs_f64(seconds).saturating_sub(self.elapsed);
        self.elapsed += step;
        self.clock.advance(step);
    }

    pub fn submit(&mut self, request: usize, source: usize) {
        let stage = Rc::new(Cell::new(Stage::Waiting));
        let inside = Rc::clone(&stage);
        let work = poll_fn(move |_| match inside.replace(Stage::Running) {
            Stage::Answered(outcome) => Poll::Ready(()).map(|()| workload::report(outcome)),
            _ => Poll::Pending,
        });
        let future = Box::pin(match &self.handles[source] {
            (_, Some(route)) => route.run(work),
            (workload, None) => workload.run(work),
        });
        let waker = Waker::from(Arc::new(Wakeup { request, woken: self.woken.0.clone() }));
        waker.wake_by_ref();
        self.calls.insert(request, Call { future, stage, waker });
    }

    /// Ends running work. With no outcome, its caller has left.
    pub fn end(&mut self, request: usize, outcome: Option<Outcome>) {
        let mut call = self.calls.remove(&request).expect("it is running");
        if let Some(outcome) = outcome {
            call.stage.set(Stage::Answered(outcome));
            assert!(matches!(call.poll(), Poll::Ready(Ok(()))));
        }
    }

    /// Polls woken futures until one starts or is refused.
    pub fn next_verdict(&mut self) -> Option<Verdict> {
        self.woken.1.try_iter().find_map(|request| {
            let call = self.calls.get_mut(&request)?;
            let was_waiting = call.stage.get() == Stage::Waiting;
            if call.poll().is_ready() {
                self.calls.remove(&request);
                return Some(Verdict::Refused(request));
            }
            (was_waiting && call.stage.get() == Stage::Running).then_some(Verdict::Started(request))
        })
    }
}

impl Call {
    fn poll(&mut self) -> Poll<Result<(), Error>> {
        self.future.as_mut().poll(&mut Context::from_waker(&self.waker))
    }
}
