//! Reading a lane. Figures are copied under the lock, and worked out after it.

use std::sync::Arc;
use std::time::Duration;

use super::{Entry, Stage, State, Submission, label};
use crate::clock::Nanos;
use crate::config::{LanePlan, Target};
use crate::error::Label;
use crate::snapshot::{LaneSnapshot, PipelineSnapshot, WorkSnapshot, WorkloadSnapshot};
use crate::stats::{Reason, Stats, Tally};

/// How many running and waiting entries a snapshot names per pipeline.
const NAMED: usize = 10;

/// `Stats` that still lack their history.
pub(crate) struct Reading {
    stats: Stats,
    tallies: Vec<Tally>,
    now: Nanos,
}

impl Reading {
    pub(crate) fn stats(&mut self) -> Stats {
        self.stats.clone().with_history(&mut self.tallies, self.now)
    }
}

/// A lane's closures and threads.
pub(crate) struct Load {
    pub(crate) running: usize,
    pub(crate) pending: usize,
    pub(crate) max_running: usize,
    pub(crate) threads: usize,
    pub(crate) peak_threads: usize,
}

impl State {
    /// By pipeline and workload.
    pub(crate) fn labels(&self) -> Vec<Vec<Arc<Label>>> {
        let workloads = self.pipelines.iter().map(|pipeline| pipeline.workloads.iter());
        workloads.map(|all| all.map(|workload| Arc::clone(&workload.label)).collect()).collect()
    }

    pub(crate) fn load(&mut self) -> Load {
        self.catch_up_all();
        Load {
            running: self.rights.in_use,
            pending: self.pending,
            max_running: self.rights.cap,
            threads: self.pool.threads.now,
            peak_threads: self.pool.threads.peak,
        }
    }

    pub(crate) fn read_pipeline(&mut self, index: u32) -> Reading {
        self.catch_up(index);
        let pipeline = &self.pipelines[index as usize];
        let stats = Stats {
            running: pipeline.slots,
            queued: pipeline.queued,
            limit: pipeline.limit,
            room: pipeline.depth.saturating_sub(pipeline.queued),
            blocked: pipeline.blocked.len(),
            threads: pipeline.threads.now,
            peak_threads: pipeline.threads.peak,
            ..Stats::default()
        };
        let tallies = pipeline.workloads.iter().map(|workload| workload.tally.clone());
        Reading { stats, tallies: tallies.collect(), now: self.now }
    }

    pub(crate) fn read_workload(&mut self, target: Target) -> Reading {
        self.catch_up(target.pipeline);
        let pipeline = &self.pipelines[target.pipeline as usize];
        let workload = &pipeline.workloads[target.workload as usize];
        let stats = Stats {
            running: workload.running,
            queued: workload.queued,
            limit: workload.limit.min(pipeline.limit),
            room: pipeline.depth.saturating_sub(pipeline.queued),
            blocked: workload.blocked,
            threads: workload.threads.now,
            peak_threads: workload.threads.peak,
            ..Stats::default()
        };
        Reading { stats, tallies: vec![workload.tally.clone()], now: self.now }
    }

    /// Everything that has a slot, with its pipeline's index, longest running first.
    pub(crate) fn running(&self) -> Vec<(u32, WorkSnapshot)> {
        let entries = self.entries.iter().map(|(_, entry)| entry);
        let mut running: Vec<_> =
            entries.filter(|entry| matches!(entry.stage, Stage::Ready | Stage::Running)).collect();
        running.sort_by_key(|entry| (entry.started, entry.seq));
        running.iter().map(|entry| (entry.pipeline, self.describe(entry, entry.started))).collect()
    }

    fn describe(&self, entry: &Entry, since: Nanos) -> WorkSnapshot {
        let label = label(&self.pipelines, entry);
        WorkSnapshot {
            name: label.name.to_string(),
            consumer: label.consumer.to_string(),
            tenant: entry.call.tenant().map(str::to_owned),
            elapsed: Duration::from_nanos(self.now - since),
        }
    }

    /// Reads the whole lane. Call the result with no lock held.
    pub(crate) fn snapshot<'a>(
        &mut self,
        plan: &'a LanePlan,
    ) -> impl FnOnce() -> LaneSnapshot + use<'a> {
        let read = |index| {
            let target = |workload| Target { lane: plan.lane, pipeline: index, workload };
            let workloads = 0..plan.pipelines[index as usize].workloads.len() as u32;
            let workloads: Vec<_> = workloads.map(|it| self.read_workload(target(it))).collect();
            let waiting = self.waiting(index as usize).take(NAMED).map(|key| &self.entries[key]);
            let waiting: Vec<_> = waiting.map(|entry| self.describe(entry, entry.since)).collect();
            let probe = Submission::unrelated(target(0));
            (self.read_pipeline(index), workloads, waiting, self.is_overloaded(&probe))
        };
        let readings: Vec<_> = (0..plan.pipelines.len() as u32).map(read).collect();
        let (Load { running, pending, max_running, threads, peak_threads }, holders) =
            (self.load(), self.running());

        move || {
            let pipelines = readings.into_iter().zip(&plan.pipelines).map(|(reading, plan)| {
                let (mut reading, workloads, waiting, overloaded) = reading;
                let workloads = workloads.into_iter().zip(&plan.workloads);
                PipelineSnapshot {
                    name: plan.label.clone(),
                    description: plan.description.clone(),
                    queue: plan.queue,
                    core_threads: plan.core_threads,
                    max_queue_depth: plan.max_queue_depth,
                    max_latency: plan.max_latency,
                    overloaded,
                    stats: reading.stats(),
                    workloads: workloads
                        .map(|(reading, plan)| {
                            workload(reading, &plan.label, plan.elastic.is_some())
                        })
                        .collect(),
                    running: Vec::new(),
                    waiting,
                }
            });
            let mut pipelines: Vec<_> = pipelines.collect();
            for (index, work) in holders {
                let named = &mut pipelines[index as usize].running;
                if named.len() < NAMED {
                    named.push(work);
                }
            }
            let lane = plan.lane;
            LaneSnapshot { lane, running, pending, max_running, threads, peak_threads, pipelines }
        }
    }
}

fn workload(mut reading: Reading, name: &str, elastic: bool) -> WorkloadSnapshot {
    let stats = reading.stats();
    let tally = &reading.tallies[0];
    WorkloadSnapshot {
        name: name.to_owned(),
        elastic,
        stats,
        outcomes: Reason::ALL.iter().map(|(name, _)| *name).zip(tally.outcomes).collect(),
        wait_times: tally.wait_time.buckets(),
        run_times: tally.run_time.buckets(),
    }
}
