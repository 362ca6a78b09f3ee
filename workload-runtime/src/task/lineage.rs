//! Who waits for whom.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Runnable;
use crate::config::PipelineId;
use crate::index::{ClosureKey, EntryKey};

/// Tasks can be handed each other's handles, which makes a cycle.
const MAX_HOPS: usize = 1024;

/// One submission. `seq` tells it from a later one under the same `key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WorkId {
    pub(crate) seq: u64,
    pub(crate) key: EntryKey,
    pub(crate) pipeline: PipelineId,
}

/// Running work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Holder {
    pub(crate) id: WorkId,
    /// Its place in its lane, unless it is a future.
    pub(crate) closure: Option<ClosureKey>,
}

/// Names a task's [`Link`]. A later task may get the same, which only causes a needless look.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LinkId(usize);

impl LinkId {
    pub(crate) fn of(task: &dyn Runnable) -> Self {
        Self(std::ptr::from_ref(task).addr())
    }
}

/// The slot holders on one thread's stack, innermost first. A running future can be moved to
/// another stack, so the innermost does not determine the rest.
pub(crate) type Holders = SmallVec<[Holder; 1]>;

/// Holders, and the task that they all run in.
#[derive(Default)]
pub(crate) struct Lineage {
    pub(crate) holders: Holders,
    pub(crate) task: Option<Arc<dyn Runnable>>,
}

impl Clone for Lineage {
    #[inline]
    fn clone(&self) -> Self {
        match self.holders[..] {
            [] => Self::default(),
            _ => Self { holders: SmallVec::from_slice(&self.holders), task: self.task.clone() },
        }
    }
}

/// A task's tie to the work that awaits it or, failing that, submitted it.
#[derive(Default)]
pub(crate) struct Link {
    pub(crate) parent: Lineage,
    pub(crate) awaited: bool,
    /// Pipelines whose loans depend on this link, and must hear when it changes.
    pub(crate) watchers: SmallVec<[PipelineId; 2]>,
}

impl Lineage {
    /// Visits the ancestors that are waiting, nearest first. Returns the links that decide who
    /// they are, each of which will tell `watcher` when it changes.
    pub(crate) fn visit_waiting(
        &self,
        watcher: PipelineId,
        visit: impl FnMut(Holder) -> ControlFlow<()>,
    ) -> SmallVec<[LinkId; 1]> {
        let mut links = SmallVec::new();
        self.walk(visit, |id, link| {
            links.push(id);
            if !link.watchers.contains(&watcher) {
                link.watchers.push(watcher);
            }
            link.awaited
        });
        links
    }

    /// Visits the ancestors, nearest first, whether they wait yet or not.
    pub(crate) fn visit_all(&self, visit: impl FnMut(Holder) -> ControlFlow<()>) {
        self.walk(visit, |_, _| true);
    }

    fn walk(
        &self,
        mut visit: impl FnMut(Holder) -> ControlFlow<()>,
        mut follow: impl FnMut(LinkId, &mut Link) -> bool,
    ) {
        let mut lineage = self.clone();
        for _ in 0..MAX_HOPS {
            if lineage.holders.iter().copied().try_for_each(&mut visit).is_break() {
                return;
            }
            let Some(task) = std::mem::take(&mut lineage).task else { return };
            task.with_link(&mut |link| {
                if follow(LinkId::of(&*task), link) {
                    lineage = link.parent.clone();
                }
            });
        }
    }
}
