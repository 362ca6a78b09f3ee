//! `retry` on functions, with no async runtime.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use workload::{
    CallContext, ErrorKind, ManualClock, Outcome, Settings, Stats, WorkloadManager,
    WorkloadSettings, report, static_workload,
};
use workload_tests::{assert_at_rest, block_on, checked_builder, kind, poll_once};

use crate::support::ms;

#[derive(Clone, Copy)]
enum Step {
    Succeed,
    Fail(io::ErrorKind),
    Hang,
    Panic,
    ReportFailure,
}

use Step::{Hang, Panic, ReportFailure, Succeed};
const FAIL: Step = Step::Fail(io::ErrorKind::ConnectionReset);

/// It takes its steps in turn, and then the last again and again.
struct Partner {
    steps: Vec<Step>,
    calls: Cell<usize>,
}

impl Partner {
    fn new(steps: &[Step]) -> Self {
        Self { steps: steps.to_vec(), calls: Cell::new(0) }
    }

    async fn call(&self) -> io::Result<usize> {
        match self.steps[self.calls.replace(self.calls.get() + 1).min(self.steps.len() - 1)] {
            Succeed => {}
            Step::Fail(kind) => return Err(kind.into()),
            Hang => pending().await,
            Panic => panic!("on purpose"),
            ReportFailure => report(Outcome::Failure),
        }
        Ok(self.calls.get())
    }
}

#[static_workload(lane = BestEffort, max_concurrent = 1, max_queue_depth = 0, timeout = "1s", retry = 2, partition = host)]
async fn ask(partner: &Partner, host: &str) -> io::Result<usize> {
    partner.call().await
}

fn is_reset(result: &io::Result<usize>) -> bool {
    result.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::ConnectionReset)
}

#[static_workload(lane = BestEffort, timeout = "1s", retry = 2, retry_if = is_reset, map_err)]
async fn ask_if_reset(partner: &Partner) -> io::Result<usize> {
    partner.call().await
}

#[static_workload(lane = BestEffort, retry = 2, overload_if = is_reset)]
async fn ask_if_overloaded(partner: &Partner) -> io::Result<usize> {
    partner.call().await
}

#[static_workload(lane = BestEffort, retry = 2, map_err)]
async fn ask_through(partner: &Partner) -> io::Result<usize> {
    ask(partner, "").await?
}

#[static_workload(lane = BestEffort)]
async fn ask_once() {}

struct Rig {
    manager: WorkloadManager,
    clock: ManualClock,
}

impl Rig {
    fn new(set: impl FnOnce(WorkloadSettings) -> WorkloadSettings) -> Self {
        let clock = ManualClock::new();
        let builder = checked_builder().clock(&clock).on_incident(|_| ()).workload("ask", set);
        Self { manager: builder.build().unwrap(), clock }
    }

    /// The clock moves a millisecond between polls.
    fn finish<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(self.manager.scope_future(future));
        loop {
            match poll_once(&mut future) {
                Poll::Ready(output) => return output,
                Poll::Pending => self.clock.advance(ms(1)),
            }
        }
    }

    fn stats(&self) -> Stats {
        self.manager.workload_named("ask").unwrap().stats()
    }
}

fn attempts<T>(steps: &[Step], call: impl AsyncFnOnce(&Partner) -> T) -> (usize, T) {
    let (rig, partner) = (Rig::new(|it| it), Partner::new(steps));
    let output = rig.finish(call(&partner));
    assert_at_rest(&rig.stats());
    (partner.calls.get(), output)
}

#[test]
fn what_a_breaker_counts_is_repeated_up_to_the_number() {
    let ask =
        async |partner: &Partner| ask(partner, "").await.map(Result::ok).map_err(|it| it.kind());
    assert_eq!(attempts(&[Succeed], ask), (1, Ok(Some(1))));
    assert_eq!(attempts(&[FAIL, Hang, Succeed], ask), (3, Ok(Some(3))));
    assert_eq!(attempts(&[ReportFailure, Succeed], ask), (2, Ok(Some(2))));
    assert_eq!(attempts(&[FAIL], ask), (3, Ok(None)));
    assert_eq!(attempts(&[Hang], ask), (3, Err(ErrorKind::TimedOut)));
    assert_eq!(attempts(&[Panic], ask), (1, Err(ErrorKind::Panicked)));
}

#[test]
fn retry_if_and_overload_if_choose_the_errors() {
    let missing = Step::Fail(io::ErrorKind::NotFound);
    assert_eq!(attempts(&[FAIL, missing], async |it| ask_if_reset(it).await).0, 2);
    assert_eq!(attempts(&[FAIL, missing], async |it| ask_if_overloaded(it).await).0, 2);
    // A call that has timed out may have had its effect.
    assert_eq!(attempts(&[Hang], async |it| ask_if_reset(it).await).0, 1);
}

#[test]
fn retries_inside_retries_do_not_multiply() {
    assert_eq!(attempts(&[FAIL], async |it| ask_through(it).await).0, 3);
    // Nor if the last of the inner ones is refused.
    let (rig, partner) = (Rig::new(|it| it.rate("2/min").burst(2)), Partner::new(&[FAIL]));
    rig.finish(ask_through(&partner)).unwrap_err();
    assert_eq!(rig.manager.workload_named("ask_through").unwrap().stats().submitted, 1);
}

#[test]
fn no_slot_is_held_in_a_pause_and_a_refusal_is_final() {
    let (rig, first, second) = (Rig::new(|it| it), Partner::new(&[FAIL]), Partner::new(&[Hang]));
    let [mut pausing, mut holding] =
        [&first, &second].map(|it| Box::pin(rig.manager.scope_future(ask(it, ""))));
    assert!(poll_once(&mut pausing).is_pending() && poll_once(&mut holding).is_pending());
    assert_eq!((second.calls.get(), rig.stats().running), (1, 1));
    assert_eq!((kind(rig.finish(pausing)), first.calls.get()), (ErrorKind::Rejected, 1));
    assert_eq!((rig.stats().rejected, rig.stats().retries), (1, 1));
}

#[test]
fn each_attempt_pays_the_rate_and_meets_the_breaker() {
    let (rig, partner) = (Rig::new(|it| it.rate("1/min")), Partner::new(&[FAIL]));
    assert_eq!(kind(rig.finish(ask(&partner, ""))), ErrorKind::RateLimited);
    let (rig, partner) =
        (Rig::new(|it| it.breaker(true).breaker_min_calls(2)), Partner::new(&[FAIL]));
    assert_eq!(
        (kind(rig.finish(ask(&partner, ""))), partner.calls.get()),
        (ErrorKind::BreakerOpen, 2)
    );
}

#[test]
fn pauses_grow_and_differ() {
    let pauses = |retry| {
        let rig = Rig::new(|it| it.retry(retry));
        let began = rig.clock.now();
        drop(rig.finish(ask(&Partner::new(&[FAIL]), "")));
        (rig.clock.now() - began).as_millis()
    };
    fastrand::seed(1);
    let [one, four] = [1, 4].map(|retry| Vec::from_iter((0..20).map(|_| pauses(retry))));
    assert!(
        one.iter().all(|it| (20..=41).contains(it)) && one.iter().any(|it| *it != one[0]),
        "{one:?}"
    );
    assert!(four.iter().all(|it| (300..=604).contains(it)), "{four:?}");
}

#[test]
fn no_attempt_starts_that_the_deadline_cannot_fit() {
    for (time, expected) in [(ms(1900), 1), (ms(2100), 2)] {
        let (rig, partner) = (Rig::new(|it| it), Partner::new(&[Hang]));
        let context = CallContext::new().with_deadline(rig.clock.now() + time);
        assert_eq!(kind(rig.finish(context.scope_future(ask(&partner, "")))), ErrorKind::TimedOut);
        assert_eq!((partner.calls.get(), rig.stats().retries_denied), (expected, 0));
    }
}

#[test]
fn the_budget_is_a_percentage_of_the_calls_of_each_partition() {
    for percent in [10, 25] {
        let (rig, down) = (Rig::new(|it| it.retry_budget(percent)), Partner::new(&[FAIL]));
        (0..1000).for_each(|_| drop(rig.finish(ask(&down, "down"))));
        let (Stats { retries, retries_denied, submitted, .. }, earned) =
            (rig.stats(), 10 * u64::from(percent));
        assert!((earned..=earned + 6).contains(&retries), "{retries}");
        assert!(
            retries_denied > 990 && submitted == 1000 + retries,
            "{retries_denied} {submitted}"
        );
        assert_eq!(
            rig.finish(ask(&Partner::new(&[FAIL, FAIL, Succeed]), "up")).unwrap().unwrap(),
            3
        );
    }
}

#[test]
fn a_long_healthy_time_saves_up_no_storm_and_a_quiet_workload_keeps_a_few() {
    let (rig, [up, down]) = (Rig::new(|it| it), [Succeed, FAIL].map(|it| Partner::new(&[it])));
    for _ in 0..5000 {
        rig.finish(ask(&up, "")).unwrap().unwrap();
        rig.clock.advance(ms(10));
    }
    (0..100).for_each(|_| drop(rig.finish(ask(&down, ""))));
    assert!(rig.stats().retries <= 35, "{:?}", rig.stats());
    rig.clock.advance(Duration::from_secs(60));
    assert_eq!(rig.finish(ask(&Partner::new(&[FAIL, FAIL, Succeed]), "")).unwrap().unwrap(), 3);
}

#[test]
fn configuration_changes_the_number_but_adds_none() {
    let (rig, partner) = (Rig::new(|it| it.retry(0)), Partner::new(&[FAIL]));
    drop(rig.finish(ask(&partner, "")));
    rig.manager.retune(Settings::new().workload("ask", |it| it.retry(3))).unwrap();
    drop(rig.finish(ask(&partner, "")));
    assert_eq!(partner.calls.get(), 1 + 4);

    let refused = |settings| rig.manager.retune(settings).unwrap_err().to_string();
    assert!(
        refused(Settings::new().workload("ask_once", |it| it.retry(1)))
            .contains("only if its attribute has `retry`")
    );
    assert!(
        refused(Settings::new().workload("ask", |it| it.retry_budget(101)))
            .contains("between 1 and 100")
    );
    assert!(rig.finish(ask_once()).is_ok());
}

#[test]
fn a_pause_ends_by_the_real_clock_with_no_runtime() {
    let (manager, partner) = (checked_builder().build().unwrap(), Partner::new(&[FAIL, Succeed]));
    assert_eq!(block_on(manager.scope_future(ask(&partner, ""))).unwrap().unwrap(), 2);
}

#[derive(Clone, Default)]
struct Counter(usize);

fn after_two(count: usize) -> io::Result<usize> {
    if count < 2 { Err(io::ErrorKind::Other.into()) } else { Ok(count) }
}

impl Counter {
    #[static_workload(lane = BestEffort, retry = 2, map_err)]
    async fn by_reference(
        &mut self,
        seen: &mut Vec<String>,
        mut text: String,
        (step, _): (usize, u8),
    ) -> io::Result<usize> {
        text.push('!');
        seen.push(text);
        self.0 += step;
        after_two(self.0)
    }

    #[static_workload(lane = BestEffort, retry = 2, map_err)]
    async fn by_value(mut self, seen: &RefCell<Vec<usize>>) -> io::Result<usize> {
        self.0 += 1;
        seen.borrow_mut().push(self.0);
        after_two(self.0)
    }

    #[static_workload(lane = BestEffort, retry = 2, map_err)]
    async fn shared<T: Clone + Into<usize>>(
        self: Arc<Self>,
        more: T,
        _unused: Arc<str>,
    ) -> io::Result<usize> {
        after_two(self.0 + more.into())
    }

    #[static_workload(lane = BestEffort, retry = 2, map_err)]
    fn opaque(&mut self) -> impl Future<Output = io::Result<usize>> {
        self.0 += 1;
        std::future::ready(after_two(self.0))
    }
}

#[async_trait::async_trait]
trait Count {
    async fn count(&mut self, name: &str, step: usize) -> io::Result<usize>;
}

#[async_trait::async_trait]
impl Count for Counter {
    #[static_workload(lane = BestEffort, retry = 2, map_err)]
    async fn count(&mut self, name: &str, step: usize) -> io::Result<usize> {
        self.0 += step * name.len();
        after_two(self.0)
    }
}

#[test]
fn each_attempt_gets_the_references_and_fresh_copies_of_the_rest() {
    fn sendable<F: Send>(future: F) -> F {
        future
    }
    let (rig, mut texts, counts) = (Rig::new(|it| it), Vec::new(), RefCell::default());
    assert_eq!(
        rig.finish(sendable(Counter(0).by_reference(&mut texts, "a".into(), (1, 0)))).unwrap(),
        2
    );
    assert!(rig.finish(Counter(0).by_value(&counts)).is_err());
    assert_eq!((texts, counts.take()), (vec!["a!".to_owned(); 2], vec![1; 3]));
    assert_eq!(rig.finish(sendable(Arc::new(Counter(1)).shared(1_u8, "".into()))).unwrap(), 2);
    assert_eq!(rig.finish(sendable(Counter(0).opaque())).unwrap(), 2);
    assert_eq!(rig.finish(Counter(0).count("a", 1)).unwrap(), 2);
}

#[static_workload(lane = BestEffort, queue = Priority, max_concurrent = 1, retry = 1, partition = "one")]
async fn in_turn(partner: &Partner) -> io::Result<usize> {
    partner.call().await
}

#[test]
fn outside_the_adaptive_layer_a_retry_keeps_its_place_in_the_queue() {
    let rig = Rig::new(|it| it);
    let partners = [&[FAIL, Succeed][..], &[Hang], &[Succeed]].map(Partner::new);
    let [mut retried, mut holder, mut later] =
        partners.each_ref().map(|it| Box::pin(rig.manager.scope_future(in_turn(it))));
    assert!(poll_once(&mut retried).is_pending() && poll_once(&mut holder).is_pending());
    rig.clock.advance(ms(100));
    assert!(poll_once(&mut retried).is_pending() && poll_once(&mut later).is_pending());
    drop(holder);
    assert!(poll_once(&mut later).is_pending() && poll_once(&mut retried).is_ready());
}
