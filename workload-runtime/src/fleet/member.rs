//! One process's leases. It is told what the store has said, and says what to send: it does no I/O.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::link::FleetEvent;
use crate::clock::{Clock, Nanos};
use crate::config::{PipelineId, Plan, option};
use crate::fleet::lease::{Allowance, Answer, Lease, PATIENCE, Resource, Usage};
use crate::index::WorkloadIndex;
use crate::report::{Incident, IncidentKind, StoreState};
use crate::scheduler::Scheduler;

/// As keys and the script name them.
const RESOURCES: [&str; 4] = ["slots", "elastic", "rate", "cost_rate"];
/// A store that has forgotten what this replica holds so many times, with no minute between, evicts keys.
const EVICTIONS: u32 = 3;
const MINUTE: Nanos = 60_000_000_000;

/// One call of the script.
#[derive(Clone, Debug)]
pub struct Call {
    /// Its only key.
    pub key: Arc<str>,
    /// Its other arguments.
    pub arguments: Vec<String>,
    /// To be given back with the outcome.
    pub seq: u64,
}

/// A manager as a member of its fleet.
pub struct Member {
    scheduler: Weak<Scheduler>,
    clock: Clock,
    events: Receiver<FleetEvent>,
    items: Vec<Item>,
    id: String,
    /// With a replica's id, the channel on which that gets its hints.
    channel_prefix: String,
    last_failure: Option<String>,
    has_reported_loss: bool,
    is_leaving: bool,
    /// While a shutdown waits for it: when that must go on, whatever the store does.
    leaves_by: Option<Nanos>,
    /// Whether any call has been answered since the last loss.
    has_answer: bool,
    forgotten: Option<Forgotten>,
}

struct Forgotten {
    times: u32,
    last: Nanos,
    is_reported: bool,
}

struct Item {
    pipeline: PipelineId,
    workload: Option<WorkloadIndex>,
    leases: [(Arc<str>, Lease); 4],
    has_news: bool,
}

fn escaped(name: &str) -> String {
    name.replace('%', "%25").replace(':', "%3A")
}

impl Member {
    /// `None` if it has no limits to share.
    pub(crate) fn new(scheduler: &Arc<Scheduler>, plan: &Plan) -> Option<Self> {
        let name = option!(plan.options, FleetName).unwrap_or_else(|| "default".to_owned());
        let prefix = format!("workload:{}", escaped(&name));
        let mut items = Vec::new();
        for home in plan.pipelines.iter().map(|item| item.target) {
            let pipeline = plan.pipeline(home);
            items.extend(pipeline.fleet_items().map(|workload| {
                let (kind, name) = workload.map_or(("pipeline", &pipeline.label), |it| {
                    ("workload", &pipeline.workloads[it].label)
                });
                let key =
                    |it| format!("{prefix}:{kind}:{}:{}", escaped(name), RESOURCES[it as usize]);
                let leases = Resource::ALL.map(|it| (key(it).into(), Lease::new(it)));
                Item { pipeline: home.pipeline, workload, leases, has_news: true }
            }));
        }
        (!items.is_empty()).then(|| Self {
            scheduler: Arc::downgrade(scheduler),
            clock: scheduler.clock.clone(),
            events: scheduler.fleet.join(),
            items,
            id: format!("{:016x}", scheduler.id),
            channel_prefix: format!("{prefix}:hints:"),
            last_failure: None,
            has_reported_loss: false,
            is_leaving: false,
            leaves_by: None,
            has_answer: false,
            forgotten: None,
        })
    }

    /// Where the store publishes the keys that this replica should ask about.
    pub fn channel(&self) -> String {
        format!("{}{}", self.channel_prefix, self.id)
    }

    /// Takes in a hint.
    pub fn hinted(&mut self, key: &str) {
        if let Some(lease) = self.lease(key) {
            lease.hinted();
        }
    }

    /// Takes in the outcome of a call.
    pub fn answered(&mut self, key: &str, seq: u64, outcome: Result<Answer, String>) {
        let now = self.clock.now();
        let times = (now, self.clock.since_epoch(now).as_secs_f64());
        if let Some(lease) = self.lease(key) {
            lease.answered(times, seq, outcome.as_ref().ok().copied());
        }
        if outcome.as_ref().is_ok_and(Answer::had_forgotten) {
            self.forgotten.take_if(|it| now - it.last > MINUTE);
            let it =
                self.forgotten.get_or_insert(Forgotten { times: 0, last: now, is_reported: false });
            // After one restart, each key finds out within a renewal.
            if it.times == 0 || now - it.last > PATIENCE {
                (it.times, it.last) = (it.times + 1, now);
            }
        }
        self.has_answer |= outcome.is_ok();
        self.last_failure = outcome.err().or(self.last_failure.take().filter(|_| self.is_lost()));
    }

    fn lease(&mut self, key: &str) -> Option<&mut Lease> {
        self.items.iter_mut().find_map(|Item { leases, has_news, .. }| {
            let (_, lease) = leases.iter_mut().find(|(own, _)| **own == *key)?;
            *has_news = true;
            Some(lease)
        })
    }

    /// Blocks until there is something for `step` to do.
    #[cfg(feature = "fleet")]
    pub(super) fn wait(&mut self) {
        if let Ok(event) =
            self.events.recv_timeout(self.time_to_next_step().unwrap_or(Duration::MAX))
        {
            self.take_in(event);
        }
    }

    fn take_in(&mut self, event: FleetEvent) {
        match event {
            FleetEvent::Demand(id) => {
                self.items.iter_mut().for_each(|it| it.has_news |= it.pipeline == id)
            }
            FleetEvent::Hint(key) => self.hinted(&key),
            FleetEvent::Outcome(key, seq, outcome) => self.answered(&key, seq, outcome),
            FleetEvent::Leave => {
                self.is_leaving = true;
                self.leaves_by = Some(self.clock.now() + 2 * PATIENCE);
                for item in &mut self.items {
                    item.has_news = true;
                    item.leases.iter_mut().for_each(|(_, lease)| lease.leave());
                }
            }
        }
    }

    /// Brings the manager's limits up to date, and returns the calls to make.
    pub fn step(&mut self) -> Vec<Call> {
        while let Ok(event) = self.events.try_recv() {
            self.take_in(event);
        }
        let (scheduler, mut calls) = (self.scheduler.upgrade(), Vec::new());
        for item in &mut self.items {
            let is_due = item.due_at().is_some_and(|at| at <= self.clock.now());
            if !(std::mem::take(&mut item.has_news) || is_due) {
                continue;
            }
            let mut step = |usage: &Usage| {
                let (now, mut allowance) = (self.clock.now(), Allowance::default());
                for ((key, lease), resource) in item.leases.iter_mut().zip(RESOURCES) {
                    calls.extend(lease.step(now, usage, &mut allowance).map(|request| {
                        let names = [&*self.channel_prefix, &self.id, resource].map(str::to_owned);
                        let arguments = names.into_iter().chain(request.arguments()).collect();
                        Call { key: Arc::clone(key), arguments, seq: request.seq }
                    }));
                }
                allowance
            };
            match &scheduler {
                Some(scheduler) => scheduler.renew(item.pipeline, item.workload, step),
                None => drop(step(&Usage::default())),
            }
        }
        let is_waiting = self.leases().any(Lease::is_pending);
        let has_left =
            self.leaves_by.take_if(|by| !is_waiting || *by <= self.clock.now()).is_some();
        match &scheduler {
            Some(scheduler) if has_left => scheduler.fleet.has_left(),
            Some(scheduler) if !self.is_leaving => self.report(scheduler),
            _ => {}
        }
        calls
    }

    fn report(&mut self, scheduler: &Arc<Scheduler>) {
        if let Some(Forgotten { times: EVICTIONS.., is_reported, .. }) = &mut self.forgotten
            && !std::mem::replace(is_reported, true)
        {
            let message = "the fleet's store keeps losing keys, so the fleet can exceed its limits; give \
                           it more memory, or set its maxmemory-policy to noeviction";
            scheduler.report(Incident::new(IncidentKind::Misconfigured, message.to_owned()));
        }
        let is_lost = self.is_lost();
        if is_lost == self.has_reported_loss || !(is_lost || self.has_answer) {
            return;
        }
        (self.has_reported_loss, self.has_answer) = (is_lost, false);
        let (kind, message) = if is_lost {
            let why = self.last_failure.as_deref().unwrap_or("no answer within a second");
            let then = "this replica keeps its last shares, or else takes fleet_floor";
            (IncidentKind::StoreLost, format!("the fleet's store is lost ({why:?}); {then}"))
        } else {
            (IncidentKind::StoreRegained, "the fleet's store answers again".to_owned())
        };
        scheduler.report(Incident::new(kind, message));
    }

    fn is_lost(&self) -> bool {
        self.leases().any(|lease| lease.state() == StoreState::Lost)
    }

    fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.items.iter().flat_map(|item| item.leases.iter().map(|(_, lease)| lease))
    }

    /// `None` while it holds and wants nothing.
    pub fn time_to_next_step(&self) -> Option<Duration> {
        let due = self.items.iter().filter_map(Item::due_at).chain(self.leaves_by).min()?;
        Some(Duration::from_nanos(due.saturating_sub(self.clock.now())))
    }

    /// Whether its manager has ended, and has nothing more to give back.
    pub fn is_done(&self) -> bool {
        self.is_leaving && self.time_to_next_step().is_none()
    }
}

/// A shutdown must not wait for a member that is gone.
impl Drop for Member {
    fn drop(&mut self) {
        self.scheduler.upgrade().inspect(|scheduler| scheduler.fleet.has_left());
    }
}

impl Item {
    fn due_at(&self) -> Option<Nanos> {
        self.leases.iter().filter_map(|(_, lease)| lease.due_at()).min()
    }
}

impl std::fmt::Debug for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Member").field("id", &self.id).finish_non_exhaustive()
    }
}
