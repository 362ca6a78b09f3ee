//! Reading a manager, a little under each lock. Times are worked out with none held.

use std::sync::Arc;

use super::{Guard, Scheduler};
use crate::admission::{Kind, Submission};
use crate::config::{Lane, LanePlan, PipelineId, PipelinePlan, Target};
use crate::index::WorkloadIndex;
use crate::snapshot::{LaneSnapshot, PipelineSnapshot, WorkloadSnapshot};
use crate::stats::{RecentTimes, Stats, Times};

/// How many running and waiting entries a snapshot names per pipeline.
const NAMED: usize = 10;

impl Scheduler {
    /// The figures of a workload, or else of the whole pipeline.
    pub(crate) fn stats(self: &Arc<Self>, id: PipelineId, of: Option<WorkloadIndex>) -> Stats {
        let mut guard = self.lock_caught_up(id, Kind::Closure);
        let (admission, section) = guard.pipeline(id.index);
        let (counts, now) = (admission.counts(section, of), section.now);
        drop(guard);
        let mut recent = RecentTimes::new(now);
        let places = of.map_or(0..self.pipeline(id).labels.len(), |it| it.get()..it.get() + 1);
        places.for_each(|place| recent.add(&mut self.times(id, WorkloadIndex::new(place))));
        recent.complete(counts)
    }

    fn times(&self, id: PipelineId, of: WorkloadIndex) -> [Times; 3] {
        let admission = &self.pipeline(id).admission;
        admission.let_waiters_in();
        admission.lock().books().times(of)
    }

    /// The lane, once it knows of every closure that has been submitted.
    pub(crate) fn lock_lane_caught_up(self: &Arc<Self>, lane: Lane) -> Guard<'_> {
        crate::contain::forbid_in_policy();
        for id in self.pipelines_of(lane) {
            if self.pipeline(id).admission.lock().needs_lane() {
                drop(self.lock_caught_up(id, Kind::Closure));
            }
        }
        self.lock_lane(lane)
    }

    pub(crate) fn is_overloaded(self: &Arc<Self>, submission: &Submission) -> bool {
        let id = submission.target.pipeline;
        let mut guard = self.lock_caught_up(id, Kind::Closure);
        let (admission, section) = guard.pipeline(id.index);
        admission.is_overloaded(section, submission)
    }

    /// How many closures have come through the inboxes.
    pub(crate) fn arrivals(&self) -> u64 {
        self.all_pipelines().map(|id| self.pipeline(id).admission.lock().arrivals()).sum()
    }

    pub(crate) fn snapshot(self: &Arc<Self>, plan: &LanePlan) -> LaneSnapshot {
        let pipelines = self.pipelines_of(plan.lane).zip(&plan.pipelines);
        let is_shown = |(id, plan): &(_, &PipelinePlan)| {
            !plan.is_hidden
                || self.pipeline(*id).admission.lock().books().counts(None).submitted > 0
        };
        let cap = self.lock_lane(plan.lane).lane().max_running();
        let reserved =
            plan.pipelines.iter().map(|it| it.core_threads).fold(0, usize::saturating_add);
        let most_threads =
            |it: &PipelinePlan| cap.min(it.core_threads + cap.saturating_sub(reserved));
        let pipelines = pipelines
            .filter(is_shown)
            .map(|(id, it)| self.snapshot_of(id, it, most_threads(it)))
            .collect();
        let mut guard = self.lock_lane(plan.lane);
        let lane = guard.lane();
        let threads = lane.pool().threads();
        LaneSnapshot {
            lane: plan.lane,
            running: lane.running(),
            pending: lane.pending(),
            max_running: lane.max_running(),
            threads: threads.now,
            peak_threads: threads.peak,
            pipelines,
        }
    }

    fn snapshot_of(
        self: &Arc<Self>,
        id: PipelineId,
        plan: &PipelinePlan,
        most_threads: usize,
    ) -> PipelineSnapshot {
        self.let_others_in(id);
        let mut guard = self.lock_caught_up(id, Kind::Closure);
        let (admission, section) = guard.pipeline(id.index);
        let probe = Submission::unrelated(Target { pipeline: id, workload: WorkloadIndex::DIRECT });
        let overloaded = admission.is_overloaded(section, &probe);
        let (running, waiting) =
            (admission.running(section, NAMED), admission.waiting(section, NAMED));
        let workloads = (0..plan.workloads.len()).map(WorkloadIndex::new);
        let limited_routes = admission.limited_routes(NAMED);
        let read = |it| {
            let counts = admission.counts(section, Some(it));
            (it, counts, admission.books().outcomes(it), admission.census(it))
        };
        let (workloads, counts) =
            (Vec::from_iter(workloads.map(read)), admission.counts(section, None));
        let (obstacle, books) = (admission.binding_limit(section), admission.books());
        let (profile, trouble) = (books.profile().clone(), books.trouble().clone());
        let (now, mut of_all) = (section.now, RecentTimes::new(section.now));
        drop(guard);

        let workloads = workloads.into_iter().map(|(workload, counts, outcomes, census)| {
            let (mut times, mut recent) = (self.times(id, workload), RecentTimes::new(now));
            recent.add(&mut times);
            of_all.add(&mut times);
            let [wait_times, run_times, executor_delays] = times.map(|times| times.buckets());
            WorkloadSnapshot {
                name: plan.workloads[workload].label.clone(),
                elastic: plan.workloads[workload].elastic.is_some(),
                observed: plan.workloads[workload].is_observed,
                stats: recent.complete(counts),
                outcomes,
                wait_times,
                run_times,
                executor_delays,
                quotas: plan.workloads[workload].quotas,
                has_breaker: plan.workloads[workload].breaker.is_some(),
                open_breakers: census.0,
                partitions: census.1,
            }
        });
        let [tenants, partitions] = trouble.callers(now);
        PipelineSnapshot {
            most_threads,
            max_per_tenant: plan.max_per_tenant,
            observed: plan.is_observed,
            overloads: trouble.overloads(&self.clock, now),
            tenants,
            partitions,
            obstacle,
            profile,
            name: plan.label.clone(),
            description: plan.description.clone(),
            queue: plan.queue,
            core_threads: plan.core_threads,
            max_queue_depth: plan.max_queue_depth,
            max_latency: plan.max_latency,
            rate_per_tenant: plan.rate_per_tenant,
            quotas: plan.quotas,
            limited_routes,
            overloaded,
            workloads: workloads.collect(),
            stats: of_all.complete(counts),
            running,
            waiting,
        }
    }
}
