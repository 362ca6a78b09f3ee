//! The same for time-outs, rates, costs, breakers and partitions, in a `Fifo` queue that never fills.

mod reference;

use std::cell::Cell;
use std::collections::HashSet;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;
use workload::{CallContext, Error, ManualClock, Outcome, WorkloadManager};
use workload_runtime::testing::{Testing, with_testing};
use workload_tests::{env_or, poll_once};

use crate::History;
use crate::step::{Id, State};
use reference::{Limits, Model, Quota, Request};

/// As long as the time by which waiting work may catch up on a rate.
const TICK: Duration = Duration::from_millis(10);
const WORKLOADS: [&str; 2] = ["a", "b"];

struct Call {
    run: Option<LocalBoxFuture<'static, Result<(), Error>>>,
    state: Rc<Cell<State>>,
    ending: Rc<Cell<Option<Outcome>>>,
}

struct Subject {
    manager: WorkloadManager,
    clock: ManualClock,
    calls: Vec<Call>,
}

impl Subject {
    fn new(limits: &Limits, avoids_short_cuts: bool) -> Self {
        let every = |ticks: Option<u32>| ticks.map(|ticks| format!("1/{}ms", ticks * 10));
        macro_rules! with_quota {
            ($settings:expr, $quota:expr) => {{
                let Quota { slots, timeout, interval, burst, max_cost, cost_interval } = $quota;
                let set = $settings.max_concurrent(slots).timeout(timeout.map(|it| TICK * it));
                let set = set.rate(every(interval).as_deref()).burst(burst).max_cost(max_cost);
                set.cost_rate(every(cost_interval).as_deref())
            }};
        }
        let testing = Testing { checks_invariants: true, avoids_short_cuts };
        let mut builder =
            with_testing(WorkloadManager::builder(), testing).add_pipeline("p", |p| {
                with_quota!(p, limits.pipeline)
                    .rate_per_tenant(every(limits.tenant_interval).as_deref())
            });
        for (name, quota) in WORKLOADS.into_iter().zip(limits.workloads) {
            builder = builder.add_workload(name, |w| {
                let w = w.pipeline("p").breaker(true).breaker_open_for(TICK * limits.open_for);
                with_quota!(w, quota)
            });
        }
        let clock = ManualClock::new();
        Self { manager: builder.clock(&clock).build().unwrap(), clock, calls: Vec::new() }
    }

    fn submit(&mut self, request: Request) {
        let handle = self.manager.workload_named(WORKLOADS[request.workload]).unwrap();
        let handle =
            handle.with_context(CallContext::new().with_tenant(request.tenant.to_string()));
        let handle = handle.with_cost(request.cost).with_partition(request.partition.to_string());
        let (state, ending) = (Rc::new(Cell::new(State::Waiting)), Rc::new(Cell::new(None)));
        let shared = (Rc::clone(&state), Rc::clone(&ending));
        let work = poll_fn(move |_| {
            shared.0.set(State::Running);
            shared
                .1
                .get()
                .map_or(Poll::Pending, |outcome| Poll::Ready(outcome).map(workload::report))
        });
        self.calls.push(Call { run: Some(Box::pin(handle.run(work))), state, ending });
    }

    /// Running work goes first, as in the model.
    fn settle(&mut self) -> Vec<State> {
        let states = |calls: &[Call]| Vec::from_iter(calls.iter().map(|call| call.state.get()));
        loop {
            let before = states(&self.calls);
            for wanted in [State::Running, State::Waiting] {
                for call in self.calls.iter_mut().filter(|call| call.state.get() == wanted) {
                    if let Some(Poll::Ready(result)) = call.run.as_mut().map(poll_once) {
                        let failed = |error: Error| State::Failed(error.kind());
                        call.state.set(result.map_or_else(failed, |()| State::Completed));
                        call.run = None;
                    }
                }
            }
            if before == states(&self.calls) {
                return before;
            }
        }
    }
}

fn random_limits(rng: &mut Rng) -> Limits {
    let mut quota = |slots| Quota {
        slots: rng.usize(1..=slots),
        timeout: (rng.u8(..3) == 0).then(|| rng.u32(2..8)),
        interval: (rng.u8(..3) == 0).then(|| rng.u32(1..4)),
        burst: rng.u32(1..4),
        max_cost: (rng.u8(..3) == 0).then(|| rng.u64(3..9)),
        cost_interval: (rng.u8(..5) == 0).then_some(1),
    };
    Limits {
        pipeline: quota(8),
        workloads: [quota(3), quota(3)],
        tenant_interval: (rng.u8(..3) == 0).then(|| rng.u32(1..5)),
        open_for: rng.u32(1..12),
    }
}

fn compare(seed: u64) -> Vec<State> {
    let mut rng = Rng::with_seed(seed);
    let limits = random_limits(&mut rng);
    let mut history = History(seed, vec![format!("{limits:?}")]);
    let mut subjects = [true, false].map(|avoids| Subject::new(&limits, avoids));
    let mut model = Model::new(limits);
    for _ in 0..600 {
        let (running, waiting) = (model.ids(State::Running), model.ids(State::Waiting));
        let choice: (u8, Option<Id>, Option<Id>) =
            (rng.u8(..10), rng.choice(running), rng.choice(waiting.iter().copied()));
        match choice {
            (0..4, ..) if waiting.len() < 8 => {
                let request = Request {
                    workload: usize::from(rng.u8(..4) == 0),
                    partition: u8::from(rng.u8(..4) == 0),
                    tenant: rng.u8(..3),
                    cost: rng.u64(..5),
                };
                history.1.push(format!("{} is {request:?}", model.states().len()));
                subjects.iter_mut().for_each(|subject| subject.submit(request));
                model.submit(request);
            }
            (4..7, Some(id), _) => {
                let outcome = if rng.bool() { Outcome::Success } else { Outcome::Failure };
                history.1.push(format!("{id} ends with {outcome:?}"));
                subjects.iter().for_each(|subject| subject.calls[id].ending.set(Some(outcome)));
                model.finish(id, outcome == Outcome::Failure);
            }
            (7, Some(id), _) | (8, _, Some(id)) if rng.u8(..4) == 0 => {
                history.1.push(format!("{id} is dropped"));
                model.cancel(id);
                for call in subjects.iter_mut().map(|subject| &mut subject.calls[id]) {
                    call.run = None;
                    call.state.set(model.states()[id]);
                }
            }
            _ => {
                history.1.push("tick".to_owned());
                subjects.iter().for_each(|subject| subject.clock.advance(TICK));
                model.tick();
            }
        }
        for subject in &mut subjects {
            let pairs = subject.settle().into_iter().zip(model.states()).enumerate();
            let differences: Vec<_> = pairs.filter(|(_, (seen, model))| seen != model).collect();
            assert_eq!(differences, [], "as (id, (seen, model))");
        }
    }
    model.states()
}

#[test]
fn quotas() {
    let (first, count) = (env_or("MODEL_FIRST_SEED", 0), env_or("MODEL_SEEDS", crate::SEEDS));
    let outcomes: HashSet<_> = (first..first + count).flat_map(compare).collect();
    assert!(count < crate::SEEDS || outcomes.len() == 7, "too tame: {outcomes:?}");
}
