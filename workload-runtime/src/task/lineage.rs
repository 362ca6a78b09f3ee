//! Who waits for whom.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Runnable;
use crate::config::Lane;

/// Tasks can be handed each other's handles, which makes a cycle.
const MAX_HOPS: usize = 1024;

/// One submission in a lane. `seq` tells it from a later one under the same `key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WorkId {
    pub(crate) seq: u64,
    pub(crate) key: u32,
    pub(crate) lane: Lane,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct LaneSet(u8);

impl LaneSet {
    pub(crate) fn iter(self) -> impl Iterator<Item = Lane> {
        Lane::ALL.into_iter().filter(move |lane| self.0 & 1 << lane.index() != 0)
    }
}

/// The slot holders on one thread's stack, innermost first. A running future can be moved to
/// another stack, so the innermost does not determine the rest.
pub(crate) type Holders = SmallVec<[WorkId; 1]>;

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
    /// Lanes whose loans depend on this link, and must hear when it changes.
    pub(crate) watchers: LaneSet,
}

impl Lineage {
    /// Visits the ancestors in `lane` that are waiting, nearest first, and has `lane` told when
    /// they change.
    pub(crate) fn visit_waiting(&self, lane: Lane, visit: impl FnMut(WorkId) -> ControlFlow<()>) {
        self.walk(lane, visit, |link| {
            link.watchers.0 |= 1 << lane.index();
            link.awaited
        });
    }

    /// Visits the ancestors in `lane`, nearest first, whether they wait yet or not.
    pub(crate) fn visit_all(&self, lane: Lane, visit: impl FnMut(WorkId) -> ControlFlow<()>) {
        self.walk(lane, visit, |_| true);
    }

    fn walk(
        &self,
        lane: Lane,
        mut visit: impl FnMut(WorkId) -> ControlFlow<()>,
        follow: impl Fn(&mut Link) -> bool,
    ) {
        let mut lineage = self.clone();
        for _ in 0..MAX_HOPS {
            let mut here = lineage.holders.iter().copied().filter(|holder| holder.lane == lane);
            if here.try_for_each(&mut visit).is_break() {
                return;
            }
            let Some(task) = std::mem::take(&mut lineage).task else { return };
            task.with_link(&mut |link| {
                if follow(link) {
                    lineage = link.parent.clone();
                }
            });
        }
    }
}
