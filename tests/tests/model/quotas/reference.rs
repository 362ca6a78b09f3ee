//! Their contract as a program. Times are in ticks.

use std::collections::HashMap;

use workload::ErrorKind;

use crate::step::{Id, State};

#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub slots: usize,
    pub timeout: Option<u32>,
    /// The time that one call takes to pay off, and one unit of cost.
    pub interval: Option<u32>,
    pub cost_interval: Option<u32>,
    pub burst: u32,
    pub max_cost: Option<u64>,
}

#[derive(Debug)]
pub struct Limits {
    pub pipeline: Quota,
    pub workloads: [Quota; 2],
    pub tenant_interval: Option<u32>,
    pub open_for: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub workload: usize,
    pub partition: u8,
    pub tenant: u8,
    pub cost: u64,
}

struct Work {
    request: Request,
    state: State,
    since: u32,
    started: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Account {
    Partition(usize, u8),
    Tenant(u8),
    WorkloadCost(usize),
    PipelineCost,
    Pipeline,
}

/// What work that cannot start holds up.
#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Nothing,
    Workload,
    Pipeline,
}

#[derive(Default)]
struct Breaker {
    is_open: bool,
    since: u32,
    /// The calls since then that count.
    calls: Vec<Call>,
    last_trial: u32,
    /// The trials since then whose callers have left early. Each makes room for one more.
    dropped: usize,
    /// The time of each call that it has ever seen served. There are fewer than a hundred.
    served: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Served,
    Failed,
    CutShort(u32),
}

impl Breaker {
    fn is_too_long(&self, ran: u32, timeout: Option<u32>) -> bool {
        match self.served.len() as u32 {
            0 => ran > 25 || timeout.is_some_and(|timeout| 3 * ran > timeout),
            count => 2 * ran * count > 5 * self.served.iter().sum::<u32>(),
        }
    }
}

pub struct Model {
    limits: Limits,
    works: Vec<Work>,
    now: u32,
    paid_until: HashMap<Account, u32>,
    breakers: [[Breaker; 2]; 2],
}

impl Model {
    pub fn new(limits: Limits) -> Self {
        let (works, now, paid_until, breakers) = Default::default();
        Self { limits, works, now, paid_until, breakers }
    }

    pub fn states(&self) -> Vec<State> {
        self.works.iter().map(|work| work.state).collect()
    }

    pub fn ids(&self, state: State) -> Vec<Id> {
        (0..self.works.len()).filter(|id| self.works[*id].state == state).collect()
    }

    pub fn submit(&mut self, request: Request) {
        self.works.push(Work { request, state: State::Waiting, since: self.now, started: 0 });
        self.settle();
    }

    pub fn finish(&mut self, id: Id, has_failed: bool) {
        self.end(id, State::Completed, if has_failed { Call::Failed } else { Call::Served });
    }

    pub fn cancel(&mut self, id: Id) {
        let (Work { state, started, .. }, cancelled) =
            (&self.works[id], State::Failed(ErrorKind::Cancelled));
        if *state == State::Running {
            return self.end(id, cancelled, Call::CutShort(self.now - started));
        }
        self.works[id].state = cancelled;
        self.settle();
    }

    pub fn tick(&mut self) {
        self.now += 1;
        self.settle();
        for id in self.ids(State::Running) {
            let Work { request, started, .. } = self.works[id];
            let mut timeouts = self.quotas(request).into_iter().filter_map(|quota| quota.timeout);
            if timeouts.any(|timeout| started + timeout <= self.now) {
                self.end(id, State::Failed(ErrorKind::TimedOut), Call::Failed);
            }
        }
    }

    fn end(&mut self, id: Id, state: State, call: Call) {
        self.works[id].state = state;
        let (&Work { request, since, started, .. }, now) = (&self.works[id], self.now);
        let timeout = self.quotas(request).into_iter().find_map(|quota| quota.timeout);
        let is_earliest = self.running_beside(request).all(|other| other.since > since);
        let breaker = &mut self.breakers[request.workload][usize::from(request.partition)];
        breaker.served.extend((call == Call::Served).then_some(now - started));
        let counts = !matches!(call, Call::CutShort(ran) if !breaker.is_too_long(ran, timeout));
        breaker.dropped += usize::from(!counts && breaker.is_open && since > breaker.since);
        if counts && since >= breaker.since + u32::from(breaker.is_open) {
            breaker.calls.push(call);
            let recent = &breaker.calls[breaker.calls.len().saturating_sub(100)..];
            let has_failed = |call: &&Call| match **call {
                Call::CutShort(ran) => is_earliest && breaker.is_too_long(ran, timeout),
                call => call == Call::Failed,
            };
            let failed = recent.iter().filter(has_failed).count();
            let served = recent.iter().filter(|it| **it == Call::Served).count();
            let opens = match breaker.is_open {
                true => call != Call::Served,
                false => failed + served >= 20 && failed >= served,
            };
            if opens || (breaker.is_open && recent.len() == 3) {
                (breaker.is_open, breaker.since, breaker.last_trial) = (opens, now, now);
                (breaker.calls, breaker.dropped) = (Vec::new(), 0);
            }
        }
        self.settle();
    }

    fn settle(&mut self) {
        let mut blocked = [false; 2];
        for id in self.ids(State::Waiting) {
            let request = self.works[id].request;
            if self.refusal(request).is_none() && !blocked[request.workload] {
                match self.obstacle(request) {
                    None => self.start(id),
                    Some(Holds::Nothing) => {}
                    Some(Holds::Workload) => blocked[request.workload] = true,
                    Some(Holds::Pipeline) => blocked = [true; 2],
                }
            }
        }
        for id in self.ids(State::Waiting) {
            let refusal = self.refusal(self.works[id].request);
            self.works[id].state = refusal.map_or(State::Waiting, State::Failed);
        }
    }

    fn quotas(&self, request: Request) -> [Quota; 2] {
        [self.limits.workloads[request.workload], self.limits.pipeline]
    }

    fn running(&self) -> impl Iterator<Item = &Work> {
        self.works.iter().filter(|work| work.state == State::Running)
    }

    fn running_beside(&self, request: Request) -> impl Iterator<Item = &Work> {
        let key = |it: Request| (it.workload, it.partition);
        self.running().filter(move |work| key(work.request) == key(request))
    }

    fn refusal(&self, request: Request) -> Option<ErrorKind> {
        let breaker = &self.breakers[request.workload][usize::from(request.partition)];
        let trials = self.running_beside(request).filter(|work| work.since > breaker.since).count();
        let from = if trials + breaker.calls.len() < 3 + breaker.dropped {
            breaker.since
        } else {
            breaker.last_trial
        };
        if breaker.is_open && self.now < from + self.limits.open_for {
            return Some(ErrorKind::BreakerOpen);
        }
        let mut budgets = self.quotas(request).into_iter().filter_map(|quota| quota.max_cost);
        budgets.any(|most| request.cost > most).then_some(ErrorKind::Rejected)
    }

    /// Each with the time that this work takes to pay off, and how far ahead work may run.
    fn rates(&self, request: Request) -> impl Iterator<Item = (Account, u32, u32)> + use<> {
        let ([own, pipeline], cost) = (self.quotas(request), request.cost as u32);
        let rates = [
            (Account::Partition(request.workload, request.partition), own.interval, 1, own.burst),
            (Account::Tenant(request.tenant), self.limits.tenant_interval, 1, pipeline.burst),
            (Account::WorkloadCost(request.workload), own.cost_interval, cost, 1),
            (Account::PipelineCost, pipeline.cost_interval, cost, 1),
            (Account::Pipeline, pipeline.interval, 1, pipeline.burst),
        ];
        rates.into_iter().filter_map(|(account, interval, units, burst)| {
            Some((account, interval? * units, interval? * (burst - 1)))
        })
    }

    /// The narrowest limit in the way decides.
    fn obstacle(&self, request: Request) -> Option<Holds> {
        let [own, pipeline] = self.quotas(request);
        let owes = |wanted: Account| {
            let paid_until = self.paid_until.get(&wanted).copied().unwrap_or(0);
            self.rates(request).any(|(it, _, ahead)| it == wanted && paid_until > self.now + ahead)
        };
        let exceeds = |quota: Quota, workload: Option<usize>| {
            let counted =
                self.running().filter(|it| workload.is_none_or(|w| w == it.request.workload));
            let in_use: u64 = counted.map(|work| work.request.cost).sum();
            quota.max_cost.is_some_and(|most| in_use + request.cost > most)
        };
        let obstacles = [
            (self.running().count() >= pipeline.slots, Holds::Pipeline),
            (self.running_beside(request).count() >= own.slots, Holds::Nothing),
            (owes(Account::Partition(request.workload, request.partition)), Holds::Nothing),
            (owes(Account::Tenant(request.tenant)), Holds::Nothing),
            (exceeds(own, Some(request.workload)), Holds::Workload),
            (owes(Account::WorkloadCost(request.workload)), Holds::Workload),
            (exceeds(pipeline, None), Holds::Pipeline),
            (owes(Account::PipelineCost) || owes(Account::Pipeline), Holds::Pipeline),
        ];
        obstacles.into_iter().find_map(|(is_in_the_way, holds)| is_in_the_way.then_some(holds))
    }

    fn start(&mut self, id: Id) {
        let Work { request, since, .. } = self.works[id];
        for (account, time, _) in self.rates(request) {
            let paid_until = self.paid_until.entry(account).or_default();
            *paid_until = (*paid_until).max(since).max(self.now.saturating_sub(1)) + time;
        }
        self.breakers[request.workload][usize::from(request.partition)].last_trial = self.now;
        (self.works[id].state, self.works[id].started) = (State::Running, self.now);
    }
}
