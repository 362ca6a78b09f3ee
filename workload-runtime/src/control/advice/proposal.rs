//! What is proposed for one pipeline, and why.

use std::time::Duration;

use workload_options::Key;

use super::capacity::{Bottleneck, Capacity, calls_per_kept, mean_run, most_per_second};
use super::numbers::{Needs, Numbers, Queue, with_margin};
use super::replay::{Trial, replay};
use crate::config::{Edit, Item, PipelinePlan, Plan, Purpose, QueueDiscipline, Quotas};
use crate::report::snapshot::PipelineSnapshot;
use crate::report::{Call, Profile};

/// It takes this many ordinary calls to try numbers on.
const LEAST_CALLS: usize = 200;

pub(super) struct Proposal<'a> {
    pub(super) notes: Vec<String>,
    pub(super) edits: Vec<Edit<'a>>,
}

struct Advisor<'a, 'b> {
    item: &'a Item,
    plan: &'a Plan,
    /// The workload whose own pipeline this is. The pipeline follows its options.
    owner: Option<&'a Item>,
    pipeline: &'b PipelineSnapshot,
    calls: Vec<Call>,
    notes: Vec<String>,
}

fn time(seconds: f64) -> String {
    format!("{:.1?}", Duration::from_secs_f64(seconds))
}

pub(super) fn of<'a>(
    item: &'a Item,
    plan: &'a Plan,
    pipeline: &PipelineSnapshot,
    profile: &Profile,
) -> Proposal<'a> {
    let owner = plan
        .workloads
        .iter()
        .find(|it| it.id == item.id && it.target.pipeline == item.target.pipeline);
    let mut advisor = Advisor {
        item,
        plan,
        owner,
        pipeline,
        calls: profile.ordinary().calls(),
        notes: Vec::new(),
    };
    let edits = advisor.propose(profile).unwrap_or_else(|why| {
        advisor.notes.push(why);
        Vec::new()
    });
    Proposal { notes: advisor.notes, edits }
}

impl<'a> Advisor<'a, '_> {
    fn own(&self) -> &'a PipelinePlan {
        self.plan.pipeline(self.item.target)
    }

    /// The error says why it proposes nothing.
    fn propose(&mut self, profile: &Profile) -> Result<Vec<Edit<'a>>, String> {
        let (own, PipelineSnapshot { stats, most_threads, .. }) = (self.own(), self.pipeline);
        if own.is_adaptive {
            return Err("Its routes find their own limits.".into());
        } else if own.fleet_items().next().is_some() {
            return Err("Its limits are the fleet's.".into());
        }
        let (threads, usual_run) =
            ((stats.peak_threads > 0).then_some(*most_threads.max(&1)), mean_run(&self.calls));
        let capacity = Capacity::of(profile.floods(), usual_run, threads);
        let (least_slots, why_slots) = self.least_slots(capacity, profile, threads)?;
        let needs = Needs {
            least_slots: least_slots.max(own.core_threads),
            most_slots: threads.unwrap_or(usize::MAX).max(own.core_threads),
            has_queue: own.queue != QueueDiscipline::Unqueued,
            run_time: usual_run
                .or(capacity.map(|it| it.run_time))
                .expect("it has seen calls of one kind"),
            peak: profile.ordinary().peak(),
            calls_per_kept: calls_per_kept(profile, self.pipeline),
            throughput: capacity.map(|it| it.throughput),
            most_per_second: most_per_second(own, self.pipeline),
            patience: capacity.and_then(|it| it.patience),
        };
        let (numbers, trial) = needs.choose(|it| replay(self.plan_with(it), &self.calls));
        self.note_trial(numbers, trial, needs.patience)?;
        let is_raised = numbers.slots > needs.least_slots;
        Ok(self.edits(
            numbers,
            if is_raised {
                format!("{why_slots}; bursts of ordinary traffic need more")
            } else {
                why_slots
            },
        ))
    }

    /// With the reason.
    fn least_slots(
        &mut self,
        capacity: Option<Capacity>,
        profile: &Profile,
        threads: Option<usize>,
    ) -> Result<(usize, String), String> {
        let (count, PipelineSnapshot { stats, .. }) = (self.calls.len(), self.pipeline);
        let Some(capacity) = capacity else {
            if count < LEAST_CALLS {
                return Err(format!(
                    "It has seen too little: {count} calls that ran for 10 µs or more. It needs {LEAST_CALLS}, or a load test."
                ));
            }
            let peak = profile.ordinary().peak();
            self.notes.push(format!("It has never seen the capacity: it kept up with at most {peak} calls at once. Ask again after a load test, with the limits in front of it observed too."));
            let roomy = with_margin(peak as f64);
            return Ok(match threads.filter(|most| *most < roomy.max(stats.limit)) {
                Some(most) => (most, "all the threads that its lane can give it".into()),
                None if stats.limit >= roomy || !self.pipeline.observed => {
                    (stats.limit.max(1), "as it is".into())
                }
                None => (roomy, format!("above the {peak} that have run at once")),
            });
        };
        let served = format!(
            "{:.0} calls a second of {} each",
            capacity.throughput,
            time(capacity.run_time)
        );
        match (capacity.bottleneck, threads) {
            (Bottleneck::Threads, Some(most)) => {
                Ok((most, format!("the lane's threads were full at {served}")))
            }
            (Bottleneck::Backend, _) if count < LEAST_CALLS => Err(format!(
                "A load test has shown {served}. To try numbers on, it also needs {LEAST_CALLS} calls of ordinary traffic, and has {count}."
            )),
            (Bottleneck::Backend, _) => Ok((
                with_margin(capacity.at_once),
                format!("{served} kept {:.1} busy, and more only got slower", capacity.at_once),
            )),
            _ => Err(format!(
                "It has never seen the capacity: a limit held it at {served}. Set observe = true on it and its workloads to see beyond that limit."
            )),
        }
    }

    fn note_trial(
        &mut self,
        numbers: Numbers,
        trial: Trial,
        patience: Option<f64>,
    ) -> Result<(), String> {
        let (count, Numbers { slots, queue }) = (self.calls.len(), numbers);
        if trial.refused > 0 {
            return Err(format!(
                "It proposes nothing, since its best numbers, with {slots} slots, refused {} of {count} calls of ordinary traffic. Raise its rates or its lane's max_running, or choose another queue.",
                trial.refused
            ));
        }
        self.notes.push(match count {
            0 => "It has no ordinary traffic to try these numbers on.".into(),
            _ => format!("Tried on {count} calls of ordinary traffic, these numbers refused none. The longest wait was {}.", time(trial.longest_wait)),
        });
        if let Some((patience, _)) =
            patience.zip(queue).filter(|(it, queue)| 1e3 * it < queue.wait_millis as f64)
        {
            self.notes.push(format!(
                "Ordinary traffic needs a longer max_latency than the {} after which callers left.",
                time(patience)
            ));
        }
        if self.pipeline.observed && self.has_untried_limits() {
            self.notes.push("Its limits on tenants and costs, its breakers and its time-outs were not tried. See that would_refuse and would_time_out do not grow under them.".into());
        }
        Ok(())
    }

    fn has_untried_limits(&self) -> bool {
        let own = self.own();
        let is_untried =
            |it: Quotas| it.timeout.is_some() || it.max_cost.is_some() || it.cost_rate.is_some();
        is_untried(own.quotas)
            || own.max_per_tenant.is_some()
            || own.rate_per_tenant.is_some()
            || own.workloads.iter().any(|it| is_untried(it.quotas) || it.breaker.is_some())
    }

    /// The owner's `max_concurrent`, if it has one that must follow its pipeline's.
    fn slots_of_owner(&self, slots: usize) -> Option<usize> {
        let owner = self.owner.filter(|it| {
            !matches!(it.purpose, Purpose::ForWorkload { is_partitioned: true, .. })
        })?;
        let workload = self.plan.workload(owner.target);
        workload.max_concurrent.map(|_| slots.max(workload.elastic.as_ref().map_or(1, |it| it.min)))
    }

    /// The pipeline with these numbers in force. The sample has no tenants, costs, partitions or failures, so the limits
    /// that go by those are left out.
    fn plan_with(&self, Numbers { slots, queue }: Numbers) -> PipelinePlan {
        let only_rate =
            |it: Quotas| Quotas { timeout: None, max_cost: None, cost_rate: None, ..it };
        let mut plan = self.own().clone();
        (plan.max_concurrent, plan.max_concurrent_if_split, plan.is_observed) =
            (slots, None, false);
        (plan.quotas, plan.rate_per_tenant, plan.core_threads) = (only_rate(plan.quotas), None, 0);
        if let Some(Queue { wait_millis, depth }) = queue {
            (plan.max_latency, plan.max_queue_depth) =
                (Some(Duration::from_millis(wait_millis)), depth);
        }
        if let Some(owner) = self.owner {
            let workload = &mut plan.workloads[owner.target.workload];
            (workload.max_concurrent, workload.is_observed) = (self.slots_of_owner(slots), false);
        }
        for (workload, seen) in plan.workloads.iter_mut().zip(&self.pipeline.workloads) {
            (workload.quotas, workload.elastic, workload.breaker) =
                (only_rate(workload.quotas), None, None);
            workload.is_observed |= seen.partitions > 0;
        }
        plan
    }

    fn edits(&self, Numbers { slots, queue }: Numbers, why_slots: String) -> Vec<Edit<'a>> {
        let mut of_pipeline = Edit::of_pipeline(self.plan, self.item);
        of_pipeline.set(Key::MaxConcurrent, slots, why_slots);
        if let Some(Queue { wait_millis, depth }) = queue {
            of_pipeline.set(Key::MaxLatency, format!("\"{wait_millis}ms\""), "room for bursts");
            of_pipeline.set(
                Key::MaxQueueDepth,
                depth,
                "room for those, and for what it serves within max_latency",
            );
        }
        if self.pipeline.observed {
            of_pipeline.set(Key::Observe, false, "these numbers are meant to be enforced");
        }
        let of_owner = self.owner.map(|owner| {
            let mut edit = Edit::of_workload(self.plan, owner);
            self.slots_of_owner(slots)
                .into_iter()
                .for_each(|it| edit.set(Key::MaxConcurrent, it, "as in its pipeline"));
            if self.plan.workload(owner.target).is_observed {
                edit.set(Key::Observe, false, "as in its pipeline");
            }
            edit
        });
        [of_pipeline].into_iter().chain(of_owner.filter(|it| it.keys().next().is_some())).collect()
    }
}
