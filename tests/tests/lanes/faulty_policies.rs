//! A policy that is inconsistent, panics or calls the manager loses no work.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use workload::{Contender, IncidentKind, LaneHandle, Settings};
use workload_tests::receive;

use crate::support::{Rig, SECOND, explode};

type Fault = Box<dyn Fn() + Send + Sync>;
type SetPolicy = fn(&LaneHandle, Fault);

/// Each kind of policy, set so that it calls `fault` whenever it is asked.
const POLICIES: [(&str, SetPolicy); 4] = [
    ("queue comparator", |lane, fault| {
        lane.set_comparator(move |_, _| (fault(), Ordering::Equal).1)
    }),
    ("rights selector", |lane, fault| {
        lane.set_rights_selector(move |_: &[Contender<'_>]| (fault(), 0).1);
    }),
    ("the qualifier", |lane, fault| lane.set_qualifier(move |_| (fault(), true).1).unwrap()),
    ("child qualifier", |lane, fault| {
        lane.set_child_qualifier(move |_| (fault(), true).1).unwrap()
    }),
];

fn queue_twelve(rig: &Rig) {
    rig.submit("a", "a1 a2 a3 a4");
    rig.submit("b", "b1 b2 b3 b4");
    rig.start("c1 c2 c3 c4");
}

#[track_caller]
fn assert_twelve_ran(order: &str) {
    let mut names: Vec<_> = order.split(' ').collect();
    names.sort_unstable();
    assert_eq!(names.join(" "), "a1 a2 a3 a4 b1 b2 b3 b4 c1 c2 c3 c4");
}

#[track_caller]
fn assert_removed(rig: &Rig, policy: &str, why: &str) {
    let incident = receive(&rig.incidents);
    let text = incident.to_string();
    assert_eq!(incident.kind(), IncidentKind::PolicyRemoved);
    assert!([policy, why, "BestEffort"].iter().all(|it| text.contains(it)), "{text}");
}

#[test]
fn a_policy_that_panics_at_any_point_is_removed_and_reported() {
    for (name, set) in POLICIES {
        for (failing_call, set_first) in (0..8).flat_map(|call| [(call, true), (call, false)]) {
            let (rig, calls) = (Rig::new().paused(), Arc::new(AtomicUsize::new(0)));
            let counter = Arc::clone(&calls);
            let fault = move || {
                if counter.fetch_add(1, SeqCst) == failing_call {
                    explode();
                }
            };
            if set_first {
                set(&rig.lane, Box::new(fault));
                queue_twelve(&rig);
            } else {
                queue_twelve(&rig);
                set(&rig.lane, Box::new(fault));
            }
            assert_twelve_ran(&rig.run_in_turn());
            assert_removed(&rig, name, "boom");
            assert_eq!(calls.load(SeqCst), failing_call + 1, "{name} was asked again");
            // Its place is free for another.
            set(&rig.lane, Box::new(|| ()));
        }
    }
}

#[test]
fn a_policy_that_calls_the_manager_is_removed_and_the_call_has_no_effect() {
    let calls: [fn(&Rig) -> Fault; 11] = [
        |rig| with(rig.lane.clone(), |lane| lane.pending()),
        |rig| with(rig.lane.clone(), |lane| lane.set_max_running(0)),
        |rig| with(rig.lane.clone(), |lane| lane.clear_comparator()),
        |rig| with(rig.pipeline("a"), |pipeline| pipeline.spawn(|| ())),
        |rig| with(rig.job("stray"), |job| job.start()),
        |rig| with(rig.job("stray"), |job| job.start_after(SECOND)),
        |rig| with(rig.manager.clone(), |manager| manager.dump()),
        |rig| with(rig.manager.clone(), |manager| manager.retune(Settings::new())),
        |rig| with(rig.manager.clone(), |manager| manager.shutdown(SECOND)),
        |rig| {
            let task = std::sync::Mutex::new(Some(rig.pipeline("b").spawn(|| ())));
            with(task, |task| task.lock().unwrap().take().map(workload::Task::wait))
        },
        // Catching the unwinding does not hide the call.
        |rig| {
            let catch = std::panic::catch_unwind;
            with(rig.lane.clone(), move |lane| {
                let lane = lane.clone();
                catch(std::panic::AssertUnwindSafe(Box::new(move || _ = lane.active()) as Fault))
            })
        },
    ];
    for (name, set) in POLICIES {
        for call in calls {
            let rig = Rig::new().paused();
            queue_twelve(&rig);
            set(&rig.lane, call(&rig));
            assert_twelve_ran(&rig.run_in_turn());
            assert_removed(&rig, name, "called the manager");
            rig.job("timer").start_after(SECOND);
            assert_eq!(rig.ran_after(SECOND), "timer");
        }
    }
}

fn with<T: Send + Sync + 'static, R>(
    value: T,
    call: impl Fn(&T) -> R + Send + Sync + 'static,
) -> Fault {
    Box::new(move || drop(call(&value)))
}

#[test]
fn an_inconsistent_comparator_loses_no_work() {
    let answers: [fn() -> Ordering; 3] =
        [|| Ordering::Less, || Ordering::Greater, || fastrand::i8(-1..=1).cmp(&0)];
    for answer in answers {
        let rig = Rig::with(|builder| builder.inline()).paused();
        fastrand::seed(1);
        rig.lane.set_comparator(move |_, _| answer());
        let jobs: Vec<_> = (0..600).map(|number| rig.job(&number.to_string())).collect();
        jobs.iter().for_each(|job| job.start());
        assert!(jobs.iter().skip(1).step_by(2).all(|job| job.cancel()));
        rig.lane.reconsider();
        let mut ran: Vec<u32> = rig.run_in_turn().split(' ').flat_map(str::parse).collect();
        ran.sort_unstable();
        assert!(ran.into_iter().eq((0..600).step_by(2)));
    }
}

#[test]
fn a_selector_that_answers_out_of_range_is_removed() {
    let rig = Rig::new().paused();
    queue_twelve(&rig);
    rig.lane.set_rights_selector(|all: &[Contender<'_>]| all.len());
    assert_twelve_ran(&rig.run_in_turn());
    assert_removed(&rig, "rights selector", "index 3 of 3");
}

#[test]
fn what_a_qualifier_held_before_it_panicked_is_let_go() {
    let rig = Rig::new().paused();
    rig.lane.set_qualifier(|work| work.name == "fatal" && explode()).unwrap();
    rig.start("1 2");
    assert_eq!(rig.run_in_turn(), "");
    rig.start("fatal");
    assert_eq!(rig.ran(), "fatal 1 2");
}

#[test]
fn a_policys_destructor_may_call_the_manager_and_panic() {
    struct Rude(LaneHandle);
    impl Drop for Rude {
        fn drop(&mut self) {
            self.0.set_max_running(1);
            explode();
        }
    }
    for (_, set) in POLICIES {
        for removed_for_a_fault in [false, true] {
            let rig = Rig::new().paused();
            queue_twelve(&rig);
            set(&rig.lane, with(Rude(rig.lane.clone()), move |_| removed_for_a_fault && explode()));
            if removed_for_a_fault {
                rig.lane.set_max_running(2);
                receive(&rig.incidents);
            }
            rig.lane.clear_comparator();
            rig.lane.clear_rights_selector();
            rig.lane.clear_qualifier();
            rig.lane.clear_child_qualifier();
            assert_twelve_ran(&rig.log.take_at_least(12).join(" "));
        }
    }
}
