//! The memory that the bodies of a layer's waiting requests share.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

/// Unread bodies up to this leave room in a connection's window, which is 1 MiB by default.
const MOST_UNREAD: usize = 512 << 10;

pub(crate) struct Budget {
    max_bytes: usize,
    in_use: AtomicUsize,
    /// The bodies with over a quarter of it, by a number of their own. They make way for the others.
    large: Mutex<BTreeMap<usize, Large>>,
    /// The bytes of the waiting bodies that cannot be read ahead.
    unread: AtomicUsize,
}

struct Large {
    bytes: usize,
    waker: Waker,
}

/// The budget has no room for more of this body.
pub(crate) struct OverBudget;

impl Default for Budget {
    fn default() -> Self {
        Self::new(64 << 20)
    }
}

impl Budget {
    pub(crate) fn new(max_bytes: usize) -> Self {
        let (in_use, large, unread) = Default::default();
        Self { max_bytes, in_use, large, unread }
    }

    pub(crate) fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    pub(super) fn left(&self) -> usize {
        self.max_bytes.saturating_sub(self.in_use.load(Relaxed))
    }

    fn is_large(&self, bytes: usize) -> bool {
        bytes > self.max_bytes / 4
    }

    fn large(&self) -> MutexGuard<'_, BTreeMap<usize, Large>> {
        self.large.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A body has taken `more`, and now has `bytes`. A large one is woken when it must ask again.
    pub(super) fn take(
        &self,
        body: usize,
        more: usize,
        bytes: usize,
        waker: &Waker,
    ) -> Result<(), OverBudget> {
        let excess = (self.in_use.fetch_add(more, Relaxed) + more).saturating_sub(self.max_bytes);
        let fits = if self.is_large(bytes) {
            self.large().insert(body, Large { bytes, waker: waker.clone() });
            excess == 0
        } else if excess > 0 && more > 0 {
            let large =
                Vec::from_iter(self.large().values().map(|it| (it.bytes, it.waker.clone())));
            large.iter().for_each(|(_, waker)| waker.wake_by_ref());
            large.iter().map(|(bytes, _)| bytes).sum::<usize>() >= excess
        } else {
            true
        };
        if fits { Ok(()) } else { Err(OverBudget) }
    }

    pub(super) fn give_back(&self, body: usize, bytes: usize) {
        self.in_use.fetch_sub(bytes, Relaxed);
        if self.is_large(bytes) {
            self.large().remove(&body);
        }
    }
}

/// The body of a waiting request, which cannot be read ahead.
pub(super) struct Unread {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Unread {
    /// `None` if it could stall its connection.
    pub(super) fn harmless(budget: &Arc<Budget>, bytes: usize) -> Option<Self> {
        let with = |unread: usize| unread.checked_add(bytes).filter(|all| *all <= MOST_UNREAD);
        budget.unread.fetch_update(Relaxed, Relaxed, with).ok()?;
        Some(Self { budget: Arc::clone(budget), bytes })
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.budget.unread.fetch_sub(self.bytes, Relaxed);
    }
}
