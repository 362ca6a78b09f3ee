//! The advice for the page. It takes too long for an executor's thread, and for each reading.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

use futures_channel::oneshot;
use workload_runtime::snapshot::Snapshot;
use workload_runtime::{Advice, WorkloadManager};

const KEPT_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct RecentAdvice(Mutex<State>);

#[derive(Default)]
struct State {
    advice: Option<Arc<Advice>>,
    asked_at: Option<SystemTime>,
    /// Of the configuration, as of then.
    last_change: Option<SystemTime>,
}

impl RecentAdvice {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One reader waits for new advice. The others get the last, as that one does if the OS refuses a thread.
    pub(super) async fn get(
        self: Arc<Self>,
        manager: &WorkloadManager,
        snapshot: &Snapshot,
    ) -> Option<Arc<Advice>> {
        if self.claim(snapshot) {
            let ((tell, told), this, manager) =
                (oneshot::channel(), Arc::clone(&self), manager.clone());
            let advise = move || {
                let advice = Arc::new(manager.advice());
                this.lock().advice = Some(advice);
                tell.send(())
            };
            drop(thread::Builder::new().name("wl-advice".into()).spawn(advise));
            let _has_come = told.await;
        }
        self.lock().advice.clone()
    }

    fn claim(&self, snapshot: &Snapshot) -> bool {
        let (mut state, last_change) = (self.lock(), snapshot.changes.first().map(|it| it.at));
        let is_stale = state.asked_at.is_none_or(|it| it + KEPT_FOR <= snapshot.taken)
            || state.last_change != last_change;
        if is_stale {
            (state.asked_at, state.last_change) = (Some(snapshot.taken), last_change);
        }
        is_stale
    }
}
