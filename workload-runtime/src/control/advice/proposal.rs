//! What is proposed for one pipeline, and why.

use std::time::Duration;

use super::capacity::{Bottleneck, Capacity, calls_per_kept, mean_run, most_per_second};
use super::numbers::{Needs, Numbers, with_margin};
use super::replay::{Trial, replay};
use super::subject::Subject;
use crate::config::{Edit, Item, Plan, QueueDiscipline, WhenFull};
use crate::report::snapshot::PipelineSnapshot;
use crate::report::{Call, Profile};

/// It takes this many ordinary calls to try numbers on.
const LEAST_CALLS: usize = 200;
const SOME_CALLS: usize = 30;
/// With more calls than this for each in the sample, a trial would say too little of a rate.
const MOST_CALLS_PER_KEPT: f64 = 1.1;

pub(super) struct Proposal<'a> {
    pub(super) notes: Vec<String>,
    pub(super) edits: Vec<Edit<'a>>,
}

struct Advisor<'a> {
    subject: Subject<'a>,
    seen: &'a PipelineSnapshot,
    /// The most that it can get, if its work is closures.
    threads: Option<usize>,
    calls: Vec<Call>,
    peak: usize,
    notes: Vec<String>,
}

struct Slots {
    least: usize,
    most: usize,
    reason: String,
}

fn time(seconds: f64) -> String {
    format!("{:.1?}", Duration::from_secs_f64(seconds))
}

pub(super) fn of<'a>(
    item: &'a Item,
    plan: &'a Plan,
    seen: &'a PipelineSnapshot,
    profile: &Profile,
) -> Proposal<'a> {
    let mut advisor = Advisor {
        subject: Subject::new(item, plan, seen),
        seen,
        threads: seen.is_mostly_closures.then_some(seen.most_threads),
        calls: profile.ordinary().calls(),
        peak: profile.ordinary().peak(),
        notes: Vec::new(),
    };
    let edits = advisor.propose(profile).unwrap_or_else(|why| {
        advisor.notes.push(why);
        Vec::new()
    });
    Proposal { notes: advisor.notes, edits }
}

impl<'a> Advisor<'a> {
    /// The error says why it proposes nothing.
    fn propose(&mut self, profile: &Profile) -> Result<Vec<Edit<'a>>, String> {
        let (plan, calls_per_kept) = (self.subject.plan(), calls_per_kept(profile, self.seen));
        self.reason_to_leave_alone(profile).map_or(Ok(()), Err)?;
        let usual_run = mean_run(&self.calls);
        let capacity = Capacity::of(profile.floods(), usual_run, self.threads);
        let Slots { least, most, mut reason } = match capacity {
            Some(capacity) => self.slots_for(capacity)?,
            None => self.slots_without_flood()?,
        };
        let needs = Needs {
            least_slots: least.max(plan.core_threads),
            most_slots: most.max(plan.core_threads),
            has_queue: plan.queue != QueueDiscipline::Unqueued,
            run_time: usual_run
                .or(capacity.map(|it| it.run_time))
                .expect("it has seen calls of one kind"),
            peak: self.peak,
            calls_per_kept,
            throughput: capacity.map(|it| it.throughput),
            most_per_second: most_per_second(plan, self.seen),
            patience: capacity.and_then(|it| it.patience),
        };
        let (numbers, trial) = needs.choose(|it| replay(self.subject.plan_with(it), &self.calls));
        self.note_trial(&needs, numbers, trial)?;
        if numbers.slots > needs.least_slots {
            reason += "; bursts of ordinary traffic need more";
        }
        Ok(self.subject.edits(numbers, reason))
    }

    fn reason_to_leave_alone(&self, profile: &Profile) -> Option<&'static str> {
        let plan = self.subject.plan();
        let has_rate =
            plan.quotas.rate.is_some() || plan.workloads.iter().any(|it| it.quotas.rate.is_some());
        [
            (plan.is_adaptive, "Its routes find their own limits."),
            (plan.fleet_items().next().is_some(), "Its limits are the fleet's."),
            (profile.has_called_own_service(), "It calls one of your own services, which chooses what to refuse. Leave it plenty of slots."),
            (self.seen.workloads.iter().map(|it| it.partitions).sum::<usize>() > 1, "Its partitions are not measured apart, and may each have another capacity."),
            (self.subject.is_paused() || self.threads == Some(0), "It is paused."),
            (
                plan.when_full == WhenFull::Block,
                "Its submitters wait for room, so a backlog is no overload.",
            ),
            (
                has_rate && calls_per_kept(profile, self.seen) > MOST_CALLS_PER_KEPT,
                "Too many of its calls take under 10 µs for a sample to try its rates.",
            ),
        ]
        .into_iter()
        .find_map(|(applies, reason)| applies.then_some(reason))
    }

    fn slots_without_flood(&mut self) -> Result<Slots, String> {
        let (count, peak, limit) = (self.calls.len(), self.peak, self.seen.stats.limit);
        if count < LEAST_CALLS {
            return Err(format!(
                "It has seen too little: {count} ordinary calls. It needs {LEAST_CALLS} of 10 µs or more."
            ));
        }
        self.notes.push(format!(
            "It has never seen the capacity: it kept up with at most {peak} calls at once. Ask again after a load test, \
             with the limits in front of it observed too."
        ));
        let (roomy, most) = (with_margin(peak as f64), self.threads.unwrap_or(usize::MAX));
        // A limit that is in force may be all that the other side can take.
        if limit >= roomy || !self.seen.observed {
            self.subject.keep_slots();
            return Ok(Slots {
                least: limit.min(most),
                most: limit.min(most),
                reason: String::new(),
            });
        }
        Ok(match roomy <= most {
            true => Slots {
                least: roomy,
                most,
                reason: format!("above the {peak} that have been there at once"),
            },
            false => Slots {
                least: most,
                most,
                reason: "all the threads that its lane can give it".into(),
            },
        })
    }

    fn slots_for(&self, capacity: Capacity) -> Result<Slots, String> {
        let Capacity { bottleneck, throughput, run_time, at_once, patience } = capacity;
        let (count, most) = (self.calls.len(), self.threads.unwrap_or(usize::MAX));
        let served = format!("{throughput:.0} calls a second of {} each", time(run_time));
        // Full threads leave only the queue to choose. It is enough to know that the flood is not a batch of its usual work.
        let is_enough = count >= LEAST_CALLS
            || (bottleneck == Bottleneck::Threads && (count >= SOME_CALLS || patience.is_some()));
        match bottleneck {
            Bottleneck::Limit => Err(format!(
                "It has never seen the capacity: a limit held it at {served}. Set observe = true on it and its workloads \
                 to see beyond that limit."
            )),
            _ if !is_enough => Err(format!(
                "A load test has shown {served}. To try numbers on, it also needs {LEAST_CALLS} calls of ordinary \
                 traffic, and has {count}."
            )),
            Bottleneck::Threads => Ok(Slots {
                least: most,
                most,
                reason: format!("the lane's threads were full at {served}"),
            }),
            Bottleneck::Backend => {
                let reason =
                    format!("{served} need at most {at_once:.1}, and more only got slower");
                Ok(Slots { least: with_margin(at_once), most, reason })
            }
        }
    }

    fn note_trial(
        &mut self,
        needs: &Needs,
        Numbers { slots, queue }: Numbers,
        trial: Trial,
    ) -> Result<(), String> {
        let (count, Trial { refused, longest_wait, .. }) = (self.calls.len(), trial);
        if !needs.is_met_by(trial) {
            let fault = if refused > 0 {
                format!("refused {refused} of")
            } else {
                "fell ever further behind".into()
            };
            return Err(format!(
                "It proposes nothing, since its best numbers, with {slots} slots, {fault} {count} calls of ordinary \
                 traffic. Raise its rates, its workloads' limits or its lane's max_running."
            ));
        }
        let waits = if longest_wait > 0.0 {
            format!("The longest wait was {}", time(longest_wait))
        } else {
            "None waited".into()
        };
        self.notes.push(match count {
            0 => "It has no ordinary traffic to try these numbers on.".into(),
            _ => format!(
                "Tried on {count} calls of ordinary traffic, these numbers refused none. {waits}."
            ),
        });
        if let Some(patience) = needs
            .patience
            .filter(|it| queue.is_some_and(|queue| 1e3 * it < queue.wait_millis as f64))
        {
            self.notes.push(format!(
                "Ordinary traffic needs a longer max_latency than the {} after which callers left.",
                time(patience)
            ));
        }
        if self.seen.observed && self.subject.has_untried_limits() {
            let note = "Its limits on tenants and costs, its breakers and its time-outs were not tried. See \
                        that would_refuse and would_time_out do not grow under them.";
            self.notes.push(note.into());
        }
        Ok(())
    }
}
