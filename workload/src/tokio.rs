//! Takes a submitter's tokio runtime along to the lane thread.
//!
//! Closures from one runtime share one allocation. A handle keeps a finished runtime's file
//! descriptors open, so threads remember it only weakly, and the manager, which keeps it alive
//! between closures, lets go whenever it publishes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::runtime::{Handle, Id};
use workload_runtime::WorkloadManager;
use workload_runtime::private::{Ambient, Attachments, Carried};

struct InRuntime(Handle);

impl Ambient for InRuntime {
    fn enter(&self, work: &mut dyn FnMut()) {
        let _entered = self.0.enter();
        work();
    }
}

/// The runtimes that have submitted to a manager since it last published.
#[derive(Default)]
struct Recent(Mutex<HashMap<Id, Arc<InRuntime>>>);

thread_local! {
    static LAST: RefCell<Weak<InRuntime>> = const { RefCell::new(Weak::new()) };
}

#[inline]
pub(crate) fn capture(attachments: &Attachments) -> Carried {
    let handle = Handle::try_current().ok()?;
    let last = LAST.try_with(|last| last.borrow().upgrade()).ok().flatten();
    let same = last.filter(|last| last.0.id() == handle.id());
    Some(same.unwrap_or_else(|| remember(attachments, handle)))
}

#[cold]
fn remember(attachments: &Attachments, handle: Handle) -> Arc<InRuntime> {
    let mut recent = attachments.get::<Recent>().0.lock().unwrap_or_else(PoisonError::into_inner);
    let runtime = recent.entry(handle.id()).or_insert_with(|| Arc::new(InRuntime(handle)));
    let _ = LAST.try_with(|last| last.replace(Arc::downgrade(runtime)));
    Arc::clone(runtime)
}

pub(crate) fn release_runtimes(manager: &WorkloadManager) {
    let Recent(recent) = Attachments::of(manager).get();
    // Dropped after the lock: a runtime's last handle owns its user's callbacks.
    let released = std::mem::take(&mut *recent.lock().unwrap_or_else(PoisonError::into_inner));
    drop(released);
}
