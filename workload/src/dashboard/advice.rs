//! The advice for the page. It takes too long for an executor's thread, and for each reading.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use futures_channel::oneshot;
use workload_runtime::snapshot::Snapshot;
use workload_runtime::{Advice, WorkloadManager};

const KEPT_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct RecentAdvice(Mutex<Option<Given>>);

#[derive(Clone)]
struct Given {
    advice: Arc<Advice>,
    at: SystemTime,
    /// Of the configuration.
    last_change: Option<SystemTime>,
}

impl RecentAdvice {
    /// If the OS refuses a thread, it gives the last that it has.
    pub(super) async fn get(
        &self,
        manager: &WorkloadManager,
        snapshot: &Snapshot,
    ) -> Option<Arc<Advice>> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (known, last_change) = (lock().clone(), snapshot.changes.first().map(|it| it.at));
        if known
            .as_ref()
            .is_none_or(|it| it.at + KEPT_FOR <= snapshot.taken || it.last_change != last_change)
        {
            let ((tell, told), manager) = (oneshot::channel(), manager.clone());
            drop(
                std::thread::Builder::new()
                    .name("wl-advice".into())
                    .spawn(move || tell.send(manager.advice())),
            );
            if let Ok(advice) = told.await {
                *lock() = Some(Given { advice: Arc::new(advice), at: snapshot.taken, last_change });
            }
        }
        lock().as_ref().map(|it| Arc::clone(&it.advice))
    }
}
