//! A handle on a lane.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Schedulable;
use crate::config::Lane;
use crate::contain;
use crate::error::Label;
use crate::lane::Policies;
use crate::policy::{Contender, Event, ListenerId, RightsSelector, Work};
use crate::scheduler::{Guard, SchedulerHandle};

/// A handle on one lane of a manager: its threads, its cap, its policies and its listeners.
///
/// Policies apply to closures, whether schedulables or work in the lane's pipelines, and not to
/// futures. They run under the lane's lock, so they must be quick, and pure functions of what they
/// are shown and of plain data. One that panics or calls the manager is reported and removed.
/// No work is lost by that.
#[derive(Clone)]
pub struct LaneHandle {
    pub(crate) scheduler: SchedulerHandle,
    pub(crate) lane: Lane,
}

/// A lane has a qualifier of that kind already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QualifierInUse;

impl LaneHandle {
    /// Which lane it is.
    pub fn kind(&self) -> Lane {
        self.lane
    }

    /// The closures that have one of its threads.
    pub fn running(&self) -> usize {
        self.caught_up().lane().running()
    }

    /// The closures that wait, in its own queue and its pipelines'.
    pub fn pending(&self) -> usize {
        self.caught_up().lane().pending()
    }

    /// `running` plus `pending`.
    pub fn active(&self) -> usize {
        let mut guard = self.caught_up();
        guard.lane().running() + guard.lane().pending()
    }

    /// Its OS threads, idle ones included.
    pub fn threads(&self) -> usize {
        self.caught_up().lane().pool().threads().now
    }

    /// The most OS threads that it has had at once.
    pub fn peak_threads(&self) -> usize {
        self.lock().lane().pool().threads().peak
    }

    /// The most closures that it runs at once.
    pub fn max_running(&self) -> usize {
        self.lock().lane().max_running()
    }

    /// Raising it starts waiting work at once. Lowering it stops only new starts.
    ///
    /// At or below the total of the pipelines' `core_threads` it suspends their reservations, and
    /// 0 pauses the lane. The pipelines' own limits stay as they are.
    pub fn set_max_running(&self, limit: usize) {
        let mut guard = self.lock();
        guard.lane().set_max_running(limit);
        guard.note_change();
    }

    /// Reports each closure that runs longer than this as an incident. `None` or zero is off.
    pub fn set_watchdog(&self, limit: impl Into<Option<Duration>>) {
        let limit = limit.into().filter(|limit| !limit.is_zero());
        self.lock().lane().set_watchdog(limit);
    }

    /// A job that can be started again and again in this lane. `consumer` says whose it is.
    pub fn schedulable(
        &self,
        consumer: &str,
        name: &str,
        body: impl FnMut() + Send + 'static,
    ) -> Schedulable {
        Schedulable::new(self, Label::without_pipeline(consumer, name), Box::new(body))
    }

    /// Orders the closures that wait, now and later, within the lane's own queue and within each
    /// `Fifo` pipeline. `Less` goes first, and ties go in arrival order.
    ///
    /// Other queue disciplines keep their own order. A task costs O(log n) comparisons, and an
    /// inconsistent order loses nothing.
    pub fn set_comparator(
        &self,
        compare: impl Fn(&Work<'_>, &Work<'_>) -> Ordering + Send + 'static,
    ) {
        self.replace(|policies| policies.comparator.replace(Box::new(compare)));
    }

    /// Goes back to arrival order.
    pub fn clear_comparator(&self) {
        self.replace(|policies| policies.comparator.take());
    }

    /// Sets who chooses the queue that gets the next free shared thread.
    ///
    /// Without a selector each queue gets one in turn, however long its closures run. A closure that
    /// returns an index into the contenders is a selector too.
    pub fn set_rights_selector(&self, selector: impl RightsSelector) {
        self.replace(|policies| policies.selector.replace(Box::new(selector)));
    }

    /// Goes back to round-robin.
    pub fn clear_rights_selector(&self) {
        self.replace(|policies| policies.selector.take());
    }

    /// Holds back each closure that `allows` says no to when its turn comes, until the qualifier is
    /// cleared or [`reconsider`](Self::reconsider) is called. Held work keeps its room in the
    /// queue, and can expire.
    ///
    /// Held work blocks nobody behind it, and can be cancelled. It is also asked about again when a
    /// policy changes.
    ///
    /// # Errors
    ///
    /// If a qualifier is set already.
    pub fn set_qualifier(
        &self,
        allows: impl Fn(&Work<'_>) -> bool + Send + 'static,
    ) -> Result<(), QualifierInUse> {
        self.fill(|policies| &mut policies.qualifier, Box::new(allows) as _)
    }

    /// Removes the qualifier, and lets the work that it held go on.
    pub fn clear_qualifier(&self) {
        self.replace(|policies| policies.qualifier.take());
    }

    /// Like [`set_qualifier`](Self::set_qualifier), for all the closures of a pipeline.
    /// That includes those that would run on its core threads.
    ///
    /// # Errors
    ///
    /// If a child qualifier is set already.
    pub fn set_child_qualifier(
        &self,
        allows: impl Fn(&Contender<'_>) -> bool + Send + 'static,
    ) -> Result<(), QualifierInUse> {
        self.fill(|policies| &mut policies.child_qualifier, Box::new(allows) as _)
    }

    /// Removes the child qualifier, and lets the pipelines that it held go on.
    pub fn clear_child_qualifier(&self) {
        self.replace(|policies| policies.child_qualifier.take());
    }

    /// Has the qualifiers and the comparator look again at all that waits. Call it after changing
    /// the data that they read.
    /// It takes time in proportion to all that waits.
    pub fn reconsider(&self) {
        self.replace(|_| ());
    }

    /// Calls `listener` for each [`Event`] from now on: in order, soon after, on another thread.
    /// Events beyond a backlog of 65,536 are dropped, which is reported as an incident.
    ///
    /// A listener may panic or call the manager, and a slow one delays no work. A closure that is
    /// cancelled or expires while it waits has only `Queued` and `Dequeued`.
    pub fn add_listener(&self, listener: impl Fn(&Event) + Send + Sync + 'static) -> ListenerId {
        let id = ListenerId::unique();
        self.without_inboxes().lane().events().add_listener(id, Arc::new(listener));
        id
    }

    /// Says whether the lane had this listener. It still hears of what happened before.
    pub fn remove_listener(&self, id: ListenerId) -> bool {
        let removed = self.lock().lane().events().remove_listener(id);
        removed.map(contain::discard).is_some()
    }

    fn lock(&self) -> Guard<'_> {
        self.scheduler.lock_lane(self.lane)
    }

    fn caught_up(&self) -> Guard<'_> {
        self.scheduler.lock_lane_caught_up(self.lane)
    }

    fn without_inboxes(&self) -> Guard<'_> {
        let mut guard = self.caught_up();
        guard.empty_inboxes();
        guard
    }

    fn replace<Old>(&self, change: impl FnOnce(&mut Policies) -> Old) {
        let old = self.without_inboxes().lane().change_policies(change);
        contain::discard(old);
    }

    fn fill<P>(
        &self,
        place: impl FnOnce(&mut Policies) -> &mut Option<P>,
        policy: P,
    ) -> Result<(), QualifierInUse> {
        let mut policy = Some(policy);
        self.replace(|policies| {
            let place = place(policies);
            if place.is_none() {
                *place = policy.take();
            }
        });
        policy.map_or(Ok(()), |_| Err(QualifierInUse))
    }
}

impl fmt::Debug for LaneHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LaneHandle").field(&self.lane).finish()
    }
}

impl fmt::Display for QualifierInUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the lane has such a qualifier already; clear that one first")
    }
}

impl std::error::Error for QualifierInUse {}
