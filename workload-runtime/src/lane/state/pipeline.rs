//! What a lane keeps for each pipeline and workload.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::entry::Key;
use super::estimate::Pace;
use crate::clock::{Nanos, nanos};
use crate::config::{ElasticPlan, PipelinePlan, QueueDiscipline, WhenFull, WorkloadPlan};
use crate::error::{Label, Limit};
use crate::lane::inbox::{Arrival, Inbox};
use crate::limit::{Bounds, ElasticLimit};
use crate::queue::Queue;
use crate::stats::Tally;

/// A count, and the highest that it has been.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gauge {
    pub(crate) now: usize,
    pub(crate) peak: usize,
}

impl Gauge {
    #[inline]
    pub(super) fn raise(&mut self) {
        self.now += 1;
        self.peak = self.peak.max(self.now);
    }
}

pub(super) struct Pipeline {
    pub(super) limit: usize,
    pub(super) core_threads: usize,
    pub(super) depth: usize,
    pub(super) discipline: QueueDiscipline,
    pub(super) when_full: WhenFull,
    pub(super) max_latency: Option<Nanos>,
    pub(super) max_per_tenant: Option<usize>,
    pub(super) keep_alive: Duration,

    pub(super) slots: usize,
    pub(super) threads: Gauge,
    /// The integral of `threads` up to `thread_time_at`.
    pub(super) thread_time: u128,
    pub(super) thread_time_at: Nanos,
    pub(super) pace: Pace,
    pub(super) last_end: Nanos,
    pub(super) workloads: Vec<Workload>,

    pub(super) queued: usize,
    /// Those of the queued that wait in the spare room of a holder that has ended.
    pub(super) orphans: usize,
    pub(super) queue: Queue,
    pub(super) oldest: Option<Key>,
    pub(super) newest: Option<Key>,
    pub(super) blocked: BTreeMap<u64, Key>,
    /// Failed closures whose handlers and destructors have not run yet.
    pub(super) undelivered: usize,

    pub(super) dirty: bool,
    pub(super) hungry: bool,
    /// A closure may be able to borrow all that it needs but a thread.
    pub(super) borrower_lacks_thread: bool,
    /// Such a closure had the last thread that it contested.
    pub(super) borrower_went_last: bool,
    /// The child qualifier said no.
    pub(super) held: bool,

    pub(super) inbox: Arc<Inbox>,
    /// Arrivals that have left the inbox and have no entry yet.
    pub(super) tail: VecDeque<Arrival>,
    /// Until then, workers that can spin leave the inbox to its submitters.
    pub(super) gathers_until: Nanos,
    pub(super) inbox_is_open: bool,
    /// The last submission could have used the inbox.
    pub(super) inbox_is_wanted: bool,
    /// Spinning workers that look at the inbox.
    pub(super) watchers: u32,
}

pub(super) struct Workload {
    pub(super) label: Arc<Label>,
    pub(super) limit: usize,
    pub(super) priority: i32,
    pub(super) weight: u32,
    pub(super) elastic: Option<Box<ElasticLimit>>,
    /// Work has met the limit since the last sample.
    pub(super) saturated: bool,

    pub(super) running: usize,
    pub(super) queued: usize,
    pub(super) blocked: usize,
    pub(super) threads: Gauge,
    /// Its waiting closures, as a heap in the comparator's order.
    pub(super) ranking: Vec<Key>,
    pub(super) pace: Pace,
    pub(super) tally: Tally,
}

impl Pipeline {
    pub(super) fn new(plan: &PipelinePlan, inbox: Arc<Inbox>) -> Self {
        let label = if plan.is_lanes_own { Label::without_pipeline } else { Label::new };
        let workload = |it: &WorkloadPlan| Workload::new(label(&plan.label, &it.label), it);
        let mut pipeline = Self {
            limit: 0,
            core_threads: plan.core_threads,
            depth: 0,
            discipline: plan.queue,
            when_full: plan.when_full,
            max_latency: None,
            max_per_tenant: None,
            keep_alive: plan.keep_alive,
            slots: 0,
            threads: Gauge::default(),
            thread_time: 0,
            thread_time_at: 0,
            pace: Pace::default(),
            last_end: 0,
            workloads: plan.workloads.iter().map(workload).collect(),
            queued: 0,
            orphans: 0,
            queue: Queue::new(plan.queue),
            oldest: None,
            newest: None,
            blocked: BTreeMap::new(),
            undelivered: 0,
            dirty: false,
            hungry: false,
            borrower_lacks_thread: false,
            borrower_went_last: false,
            held: false,
            inbox,
            tail: VecDeque::new(),
            gathers_until: 0,
            inbox_is_open: false,
            inbox_is_wanted: false,
            watchers: 0,
        };
        pipeline.tune(plan);
        pipeline
    }

    /// Takes over what can change while running.
    pub(super) fn tune(&mut self, plan: &PipelinePlan) {
        self.limit = plan.max_concurrent;
        self.depth = plan.max_queue_depth;
        self.when_full = plan.when_full;
        self.max_latency = plan.max_latency.map(nanos);
        self.max_per_tenant = plan.max_per_tenant;
        self.keep_alive = plan.keep_alive;
        self.queue.configure(self.max_per_tenant, self.max_latency);
        for (workload, plan) in self.workloads.iter_mut().zip(&plan.workloads) {
            workload.tune(plan);
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.workloads[0].label.name
    }

    #[inline]
    pub(super) fn has_free_slot(&self) -> bool {
        self.slots < self.limit
    }

    #[inline]
    pub(super) fn record_run(&mut self, workload: u32, ran: Nanos, now: Nanos) {
        let workload = &mut self.workloads[workload as usize];
        self.last_end = now;
        self.pace.record(ran);
        workload.pace.record(ran);
        workload.tally.run_time.record(ran, now);
    }

    #[inline]
    pub(super) fn thread_time_until(&self, now: Nanos) -> u128 {
        self.thread_time + self.threads.now as u128 * u128::from(now - self.thread_time_at)
    }
}

fn bounds(plan: &ElasticPlan) -> Bounds {
    Bounds::new(plan.min, plan.max, plan.target_latency)
}

impl Workload {
    fn new(label: Arc<Label>, plan: &WorkloadPlan) -> Self {
        let elastic = plan.elastic.as_ref().map(|plan| {
            let algorithm = plan.algorithm.as_ref().map(|new| new.0());
            Box::new(ElasticLimit::new(bounds(plan), plan.initial, algorithm))
        });
        Self {
            label,
            limit: 0,
            priority: 0,
            weight: 1,
            elastic,
            saturated: false,
            running: 0,
            queued: 0,
            blocked: 0,
            threads: Gauge::default(),
            ranking: Vec::new(),
            pace: Pace::default(),
            tally: Tally::default(),
        }
    }

    fn tune(&mut self, plan: &WorkloadPlan) {
        (self.priority, self.weight) = (plan.priority, plan.weight);
        self.limit = match (&plan.elastic, &mut self.elastic) {
            (Some(plan), Some(elastic)) => {
                elastic.set_bounds(bounds(plan));
                elastic.limit()
            }
            _ => plan.max_concurrent.unwrap_or(usize::MAX),
        };
    }

    #[inline]
    pub(super) fn as_obstacle(&self) -> Limit {
        match self.elastic {
            Some(_) => Limit::Elastic(self.limit),
            None => Limit::Workload(self.limit),
        }
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.running < self.limit
    }
}
