//! The `tokio` feature, and annotated functions under paused time.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::{Instant, sleep, timeout};
use workload::{ErrorKind, ManualClock, WorkloadManager, pipeline_config, static_workload};
use workload_tests::{eventually, kind, one_pipeline, receive};

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn current_runtime() -> Option<tokio::runtime::Id> {
    Handle::try_current().ok().map(|handle| handle.id())
}

#[tokio::test]
async fn a_closure_spawns_and_blocks_on_its_submitters_runtime() {
    let (_manager, pipeline) = one_pipeline(|it| it);
    let task = pipeline.spawn(|| Handle::current().block_on(tokio::spawn(async { 42 })).unwrap());
    assert_eq!(task.await.unwrap(), 42);
}

#[test]
fn each_closure_has_its_own_submitters_runtime_or_none() {
    let (_manager, pipeline) = one_pipeline(|it| it.max_concurrent(1));
    let runtimes = [runtime(), runtime()];
    for runtime in runtimes.iter().cycle().take(6) {
        let task = {
            let _entered = runtime.enter();
            pipeline.spawn(current_runtime)
        };
        assert_eq!(task.wait().unwrap(), Some(runtime.handle().id()));
        assert_eq!(pipeline.spawn(current_runtime).wait().unwrap(), None);
    }
}

#[tokio::test]
async fn nested_work_and_error_handlers_have_the_runtime_too() {
    let (_manager, pipeline) = one_pipeline(|it| it);
    let inner = pipeline.clone();
    let nested = pipeline.spawn(move || inner.spawn(current_runtime).wait().unwrap());
    assert_eq!(nested.await.unwrap(), current_runtime());

    let (sender, receiver) = mpsc::channel();
    pipeline.execute(move |_| sender.send(current_runtime()).unwrap(), || panic!("on purpose"));
    assert_eq!(receive(&receiver), current_runtime());
}

#[test]
fn a_finished_runtime_is_released_while_its_manager_and_thread_live_on() {
    let (_manager, pipeline) = one_pipeline(|it| it);
    let owned_by_runtime = Arc::new(());
    let witness = Arc::downgrade(&owned_by_runtime);
    let keep = move || drop(Arc::clone(&owned_by_runtime));
    let runtime = Builder::new_current_thread().on_thread_start(keep).build().unwrap();
    runtime.block_on(async { pipeline.spawn(|| ()).await.unwrap() });
    assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    assert_eq!(witness.strong_count(), 1);
    drop(runtime);
    eventually(|| witness.strong_count() == 0);
}

#[pipeline_config(max_concurrent = 1, max_latency = "2s")]
struct Partners;

#[static_workload(pipeline = Partners)]
async fn call_partner(takes: Duration) {
    sleep(takes).await;
}

#[static_workload(pipeline = Partners)]
fn tokio_time() -> Instant {
    Instant::now()
}

/// A manager that starts no lane threads, and whose clock follows tokio's.
fn paused_manager() -> WorkloadManager {
    let clock = ManualClock::new();
    let manager = WorkloadManager::builder().inline().clock(&clock).build().unwrap();
    let mut last = Instant::now();
    tokio::spawn(async move {
        loop {
            sleep(Duration::from_millis(1)).await;
            clock.advance(last.elapsed());
            last = Instant::now();
        }
    });
    manager
}

#[tokio::test(start_paused = true)]
async fn under_paused_time_a_closure_takes_no_time_and_beats_a_time_out() {
    let began = Instant::now();
    let test = async { timeout(Duration::from_millis(1), tokio_time()).await };
    assert_eq!(paused_manager().scope_future(test).await.unwrap().unwrap(), began);
}

#[tokio::test(start_paused = true)]
async fn under_paused_time_work_queues_and_expires_at_exact_instants() {
    let began = Instant::now();
    let test = async {
        let (first, second) =
            tokio::join!(call_partner(Duration::from_secs(1)), async { tokio_time().await });
        first.unwrap();
        assert_eq!(second.unwrap() - began, Duration::from_secs(1));

        let late = async { (call_partner(Duration::ZERO).await, began.elapsed()) };
        let (slow, (late, when)) = tokio::join!(call_partner(Duration::from_secs(5)), late);
        slow.unwrap();
        assert_eq!(kind(late), ErrorKind::Expired);
        assert!((2999..=3000).contains(&when.as_millis()), "{when:?}");
    };
    paused_manager().scope_future(test).await;
}
