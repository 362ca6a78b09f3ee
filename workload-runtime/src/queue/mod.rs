//! Queue disciplines: which waiting work starts next, and which makes way.
//!
//! These are plain data structures that are told the time, in nanoseconds. The scheduler keeps the
//! depth bound and the deadlines. Costs are O(log n) amortised in the number of waiting items, and
//! linear in the number of classes, which configuration fixes.

mod adaptive_lifo;
mod fair;
mod fifo;
mod line;
mod priority;
mod run_time;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::config::QueueDiscipline;
use adaptive_lifo::AdaptiveLifo;
use fair::Fair;
use fifo::Fifo;
use priority::Priority;

/// What a queue knows about one submission.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    /// The scheduler's handle, which the queue hands back.
    pub key: u32,
    /// Arrival order. Unique.
    pub seq: u64,
    /// `workload * 2`, plus 1 for a future. A class that cannot start blocks no other.
    pub class: u32,
    /// The workload's small, dense index.
    pub workload: u32,
    /// The workload's share under `Fair`.
    pub weight: u32,
    /// Higher goes first under `Priority`.
    pub priority: i32,
    /// Whose work it is.
    pub tenant: Option<&'a Arc<str>>,
    /// When it arrived.
    pub since: u64,
}

/// The waiting work of one pipeline.
#[derive(Debug)]
pub struct Queue(Discipline);

#[derive(Debug)]
enum Discipline {
    Fifo(Fifo),
    Priority(Box<Priority>),
    Fair(Box<Fair>),
    AdaptiveLifo(Box<AdaptiveLifo>),
}

impl Queue {
    /// An empty queue. `Unqueued` is a `Fifo` that the scheduler gives no depth.
    pub fn new(discipline: QueueDiscipline) -> Self {
        Self(match discipline {
            QueueDiscipline::Fifo | QueueDiscipline::Unqueued => Discipline::Fifo(Fifo::default()),
            QueueDiscipline::Priority => Discipline::Priority(Box::default()),
            QueueDiscipline::Fair => Discipline::Fair(Box::default()),
            QueueDiscipline::AdaptiveLifo => Discipline::AdaptiveLifo(Box::default()),
        })
    }

    /// Applies the pipeline's setting, at any time.
    pub fn set_max_latency(&mut self, max_latency: Option<u64>) {
        match &mut self.0 {
            Discipline::Fifo(_) | Discipline::Fair(_) => {}
            Discipline::Priority(queue) => queue.set_max_latency(max_latency),
            Discipline::AdaptiveLifo(queue) => queue.set_max_latency(max_latency),
        }
    }

    /// Adds an item. One that is put back regains its place.
    #[inline]
    pub fn push(&mut self, item: &Item, now: u64) {
        match &mut self.0 {
            Discipline::Fifo(queue) => queue.push(item),
            Discipline::Priority(queue) => queue.push(item),
            Discipline::Fair(queue) => queue.push(item, now),
            Discipline::AdaptiveLifo(queue) => queue.push(item),
        }
    }

    /// Takes out a waiting item, described as it was pushed, though its weight may differ.
    #[inline]
    pub fn remove(&mut self, item: &Item) {
        match &mut self.0 {
            Discipline::Fifo(queue) => queue.remove(item),
            Discipline::Priority(queue) => queue.remove(item),
            Discipline::Fair(queue) => queue.remove(item),
            Discipline::AdaptiveLifo(queue) => queue.remove(item),
        }
    }

    /// The key of the item that should start next, among the classes that `can_start`.
    #[inline]
    pub fn peek(&mut self, now: u64, can_start: impl Fn(u32) -> bool) -> Option<u32> {
        match &mut self.0 {
            Discipline::Fifo(queue) => queue.oldest(can_start).map(|entry| entry.key),
            Discipline::Priority(queue) => queue.peek(now, can_start),
            Discipline::Fair(queue) => queue.peek(now, can_start),
            Discipline::AdaptiveLifo(queue) => queue.peek(now, can_start),
        }
    }

    /// Records a start: after [`remove`](Self::remove), or of work that never queued.
    #[inline]
    pub fn started(&mut self, item: &Item, now: u64) {
        match &mut self.0 {
            Discipline::Fifo(_) => {}
            Discipline::Priority(queue) => queue.started(item),
            Discipline::Fair(queue) => queue.started(item, now),
            Discipline::AdaptiveLifo(queue) => queue.started(item),
        }
    }

    /// Records the end of work, once for each [`started`](Self::started).
    #[inline]
    pub fn finished(&mut self, item: &Item, started: u64, now: u64) {
        let ran = now.saturating_sub(started);
        match &mut self.0 {
            Discipline::Fifo(_) | Discipline::Priority(_) => {}
            Discipline::Fair(queue) => queue.finished(item, ran, now),
            Discipline::AdaptiveLifo(queue) => queue.finished(ran),
        }
    }

    /// Passes over a tenant's work, or stops doing so. Only `Fair` can.
    #[inline]
    pub fn set_paused(&mut self, tenant: &Arc<str>, is_paused: bool) {
        if let Discipline::Fair(queue) = &mut self.0 {
            queue.set_paused(tenant, is_paused);
        }
    }

    /// Passes over no tenant any more.
    pub fn resume_all_tenants(&mut self) {
        if let Discipline::Fair(queue) = &mut self.0 {
            queue.resume_all();
        }
    }

    /// Who makes way when the queue is full. `None` refuses the newcomer.
    pub fn victim(&self, newcomer: &Item, now: u64) -> Option<u32> {
        match &self.0 {
            Discipline::Fifo(_) => None,
            Discipline::Priority(queue) => queue.victim(newcomer),
            Discipline::Fair(queue) => queue.victim(newcomer),
            Discipline::AdaptiveLifo(queue) => queue.victim(now),
        }
    }

    /// Who makes way under `DropOldest` when there is no [`victim`](Self::victim): the oldest work
    /// that the discipline does not prefer to the newcomer. `oldest` is the oldest of all.
    pub fn oldest_peer(&self, newcomer: &Item, oldest: u32) -> Option<u32> {
        match &self.0 {
            Discipline::Fifo(_) | Discipline::AdaptiveLifo(_) => Some(oldest),
            Discipline::Priority(queue) => queue.oldest_peer(newcomer),
            Discipline::Fair(queue) => queue.oldest_peer(newcomer),
        }
    }

    /// An item to shed now. The caller removes it and asks again.
    #[inline]
    pub fn stale(&mut self, now: u64) -> Option<u32> {
        match &mut self.0 {
            Discipline::AdaptiveLifo(queue) => queue.stale(now),
            _ => None,
        }
    }

    /// When [`stale`](Self::stale) may next have an answer. Any other call can bring it forward.
    #[inline]
    pub fn next_review(&self) -> Option<u64> {
        match &self.0 {
            Discipline::AdaptiveLifo(queue) => queue.next_review(),
            _ => None,
        }
    }

    /// Roughly how many starts would precede the newcomer's.
    #[inline]
    pub fn ahead_of(&self, newcomer: &Item) -> usize {
        match &self.0 {
            Discipline::Fifo(queue) => queue.len(),
            Discipline::Priority(queue) => queue.ahead_of(newcomer),
            Discipline::Fair(queue) => queue.ahead_of(newcomer),
            Discipline::AdaptiveLifo(queue) => queue.ahead_of(),
        }
    }

    /// How many items of the same tenant and workload wait. Only `Fair` knows.
    pub fn waiting_beside(&self, item: &Item) -> usize {
        match &self.0 {
            Discipline::Fair(queue) => queue.waiting_beside(item),
            _ => 0,
        }
    }
}

/// The entry of a table of classes or workloads, which grows to hold it.
#[inline]
fn grown_to<T: Default>(table: &mut Vec<T>, index: u32) -> &mut T {
    let index = index as usize;
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}
