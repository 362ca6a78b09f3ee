//! How many of a lane's threads each pipeline may use: its core threads, and shared ones in turn.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clock::Nanos;
use crate::config::LanePlan;
use crate::index::{PipelineIndex, WorkloadIndex};
use crate::report::Gauge;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Right {
    Core,
    Shared,
}

pub(super) struct ThreadQuota {
    /// `max_running`.
    cap: usize,
    /// The total of `core_threads`.
    reserved: usize,
    /// The cap was lowered to `reserved` or below, so every thread is shared.
    is_throttled: bool,
    in_use: usize,
    /// Threads that pipelines use beyond their `core_threads`.
    above_core: usize,
    /// Pipelines that may have a closure which lacks only a thread, in turn.
    waiting_for_thread: VecDeque<PipelineIndex>,
    usage: Vec<Usage>,
}

/// One pipeline's use of threads.
struct Usage {
    core_threads: usize,
    threads: Gauge,
    by_workload: Vec<Gauge>,
    /// The integral of `threads` up to `counted_until`.
    thread_time: u128,
    counted_until: Nanos,
    is_waiting: bool,
}

impl Usage {
    #[inline]
    fn count_time(&mut self, now: Nanos) {
        (self.thread_time, self.counted_until) = (self.time_until(now), now);
    }

    #[inline]
    fn time_until(&self, now: Nanos) -> u128 {
        self.thread_time + self.threads.now as u128 * u128::from(now - self.counted_until)
    }
}

impl ThreadQuota {
    pub(super) fn new(plan: &LanePlan) -> Self {
        let usage = plan.pipelines.iter().map(|pipeline| Usage {
            core_threads: pipeline.core_threads,
            threads: Gauge::default(),
            by_workload: vec![Gauge::default(); pipeline.workloads.len()],
            thread_time: 0,
            counted_until: 0,
            is_waiting: false,
        });
        Self {
            cap: plan.max_running,
            reserved: usage.clone().map(|it| it.core_threads).fold(0, usize::saturating_add),
            is_throttled: false,
            in_use: 0,
            above_core: 0,
            waiting_for_thread: VecDeque::new(),
            usage: usage.collect(),
        }
    }

    pub(super) fn cap(&self) -> usize {
        self.cap
    }

    pub(super) fn set_cap(&mut self, cap: usize) {
        (self.cap, self.is_throttled) = (cap, cap <= self.reserved);
    }

    pub(super) fn in_use(&self) -> usize {
        self.in_use
    }

    pub(super) fn threads(&self, pipeline: PipelineIndex, of: Option<WorkloadIndex>) -> Gauge {
        let usage = &self.usage[pipeline];
        of.map_or(usage.threads, |workload| usage.by_workload[workload])
    }

    /// If no other pipeline wants any.
    pub(super) fn most_threads(&self, pipeline: PipelineIndex) -> usize {
        if self.is_throttled {
            self.cap
        } else {
            self.cap.min(self.usage[pipeline].core_threads + self.shared_part())
        }
    }

    pub(super) fn thread_time(&self, pipeline: PipelineIndex, now: Nanos) -> Duration {
        let time = self.usage[pipeline].time_until(now);
        Duration::new((time / 1_000_000_000) as u64, (time % 1_000_000_000) as u32)
    }

    /// The right that the pipeline could take now.
    #[inline]
    pub(super) fn right_for(&self, pipeline: PipelineIndex) -> Option<Right> {
        if self.in_use < self.cap && self.is_below_core(pipeline) {
            return Some(Right::Core);
        }
        (self.shared_is_free() && self.may_share(pipeline)).then_some(Right::Shared)
    }

    #[inline]
    pub(super) fn take(&mut self, pipeline: PipelineIndex, workload: WorkloadIndex, now: Nanos) {
        let usage = &mut self.usage[pipeline];
        usage.count_time(now);
        usage.threads.raise();
        usage.by_workload[workload].raise();
        self.above_core += usize::from(usage.threads.now > usage.core_threads);
        self.in_use += 1;
    }

    #[inline]
    pub(super) fn give_back(&mut self, pipeline: PipelineIndex, of: WorkloadIndex, now: Nanos) {
        let usage = &mut self.usage[pipeline];
        usage.count_time(now);
        self.above_core -= usize::from(usage.threads.now > usage.core_threads);
        self.in_use -= 1;
        usage.threads.now -= 1;
        usage.by_workload[of].now -= 1;
    }

    #[inline]
    pub(super) fn reassign(
        &mut self,
        pipeline: PipelineIndex,
        from: WorkloadIndex,
        to: WorkloadIndex,
    ) {
        self.usage[pipeline].by_workload[from].now -= 1;
        self.usage[pipeline].by_workload[to].raise();
    }

    /// Whether every thread in use may stay with its pipeline.
    #[inline]
    pub(super) fn is_uncontested(&self) -> bool {
        self.waiting_for_thread.is_empty() && self.in_use <= self.cap && !self.is_overdrawn()
    }

    /// While it is, pipelines can be waiting for their own core threads.
    #[inline]
    pub(super) fn is_overdrawn(&self) -> bool {
        self.above_core > self.shared_part() && !self.is_throttled
    }

    #[inline]
    pub(super) fn waiting_for_thread(&self) -> &VecDeque<PipelineIndex> {
        &self.waiting_for_thread
    }

    pub(super) fn wait_for_thread(&mut self, pipeline: PipelineIndex) {
        if (self.may_share(pipeline) || self.is_below_core(pipeline))
            && !std::mem::replace(&mut self.usage[pipeline].is_waiting, true)
        {
            self.waiting_for_thread.push_back(pipeline);
        }
    }

    /// Takes the pipeline at this place out of those that wait.
    pub(super) fn end_wait(&mut self, place: usize) -> Option<PipelineIndex> {
        self.waiting_for_thread.remove(place).inspect(|&it| self.usage[it].is_waiting = false)
    }

    /// With no shared part, any unused thread counts, for those who `may_share`.
    #[inline]
    pub(super) fn shared_is_free(&self) -> bool {
        self.in_use < self.cap && (self.above_core < self.shared_part() || self.shared_part() == 0)
    }

    #[inline]
    fn shared_part(&self) -> usize {
        self.cap.saturating_sub(self.reserved)
    }

    /// The lane's own queue has no core threads, and would never run without this exception.
    #[inline]
    fn may_share(&self, pipeline: PipelineIndex) -> bool {
        self.shared_part() > 0 || self.is_throttled || pipeline == PipelineIndex::OWN_QUEUE
    }

    #[inline]
    fn is_below_core(&self, pipeline: PipelineIndex) -> bool {
        let usage = &self.usage[pipeline];
        usage.threads.now < usage.core_threads && !self.is_throttled
    }
}
