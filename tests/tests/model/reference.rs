//! The contract as a program: one list of work, searched afresh for every decision.

use workload::{ErrorKind, QueueDiscipline, WhenFull};

use crate::step::{Figures, Id, Limits, Request, State, Step, View};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Resource {
    Slot,
    Workload(usize),
    Tenant(u8),
    Thread,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub request: Request,
    pub since: u32,
    deadline: Option<u32>,
    state: State,
    is_blocked: bool,
    /// The holder in whose spare room it waits.
    guest_of: Option<Id>,
    /// Each with its lender, if it has one.
    holds: Vec<(Resource, Option<Id>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub queue: QueueDiscipline,
    pub limits: Limits,
    pub works: Vec<Work>,
    pub now: u32,
    pub starts: usize,
    pub loans: u64,
    closes_in_tick: Option<u32>,
    /// How much the shutdown refused, and how much was still running.
    pub report: Option<(usize, usize)>,
}

impl Model {
    pub fn new(queue: QueueDiscipline, limits: Limits) -> Self {
        let (closes_in_tick, report) = (None, None);
        Self { queue, limits, works: vec![], now: 0, starts: 0, loans: 0, closes_in_tick, report }
    }

    /// Every state that the step may lead to. `seen` only says what `AdaptiveLifo` has shed.
    pub fn after(&self, step: &Step, seen: &View) -> Vec<Self> {
        let mut next = self.clone();
        next.now += u32::from(matches!(step, Step::Tick));
        for id in next.ids(State::Waiting) {
            if seen.states[id] == State::Failed(ErrorKind::Expired) && next.may_shed(id) {
                next.end(id, seen.states[id]);
            }
        }
        match step {
            Step::Submit(request) => {
                return next.submit(request).into_iter().flat_map(Self::settle).collect();
            }
            Step::Finish(id) => next.end(*id, State::Completed),
            Step::Panic(id) => next.end(*id, State::Failed(ErrorKind::Panicked)),
            Step::Cancel(id) => next.end(*id, State::Failed(ErrorKind::Cancelled)),
            Step::Tick => {}
            Step::Retune(limits) => next.limits = limits.clone(),
            Step::ShutDown(ticks) => {
                let asked = next.now + ticks;
                next.closes_in_tick = Some(next.closes_in_tick.unwrap_or(asked).min(asked));
            }
        }
        next.close_if_due();
        next.expire();
        next.settle()
    }

    pub fn ids(&self, state: State) -> Vec<Id> {
        (0..self.works.len()).filter(|id| self.works[*id].state == state).collect()
    }

    /// Nearest first.
    pub fn ancestors(&self, id: Id) -> impl Iterator<Item = Id> {
        let parent = |id: &Id| self.works[*id].request.parent;
        std::iter::successors(parent(&id), parent)
    }

    pub fn has_room(&self) -> bool {
        self.count_waiting(false) < self.limits.depth
    }

    pub fn view(&self) -> View {
        let failed = |kind| self.ids(State::Failed(kind)).len() as u64;
        let figures = Figures {
            slots: self.in_use(Resource::Slot),
            threads: self.in_use(Resource::Thread),
            workloads: [0, 1, 2].map(|workload| self.in_use(Resource::Workload(workload))),
            queued: self.count_waiting(false),
            blocked: self.count_waiting(true),
            submitted: self.works.len() as u64,
            outcomes: [
                self.ids(State::Completed).len() as u64,
                failed(ErrorKind::Rejected) + failed(ErrorKind::ShutDown),
                failed(ErrorKind::Expired),
                failed(ErrorKind::Cancelled),
                failed(ErrorKind::Panicked),
            ],
        };
        View { states: self.works.iter().map(|work| work.state).collect(), figures }
    }

    fn count_waiting(&self, is_blocked: bool) -> usize {
        let waiting = self.works.iter().filter(|work| work.state == State::Waiting);
        waiting.filter(|work| work.is_blocked == is_blocked).count()
    }

    fn submit(mut self, request: &Request) -> Vec<Self> {
        self.unblock();
        let (id, parent, had_room) = (self.works.len(), request.parent, self.has_room());
        let own_deadline = request.timeout.map(|ticks| self.now + ticks);
        let inherited = parent.and_then(|parent| self.works[parent].deadline);
        let deadline = own_deadline.into_iter().chain(inherited).min();
        let hosts = || self.works.iter().filter_map(|work| work.guest_of);
        let orphans = hosts().filter(|host| self.works[*host].state != State::Running).count();
        let spare_room_is_free =
            orphans < self.limits.slots && parent.is_some_and(|id| hosts().all(|host| host != id));
        self.works.push(Work {
            request: request.clone(),
            since: self.now,
            deadline,
            state: State::Waiting,
            is_blocked: false,
            guest_of: None,
            holds: Vec::new(),
        });
        if self.report.is_some() || (self.closes_in_tick.is_some() && parent.is_none()) {
            self.end(id, State::Failed(ErrorKind::ShutDown));
        } else if deadline.is_some_and(|deadline| deadline <= self.now) {
            self.end(id, State::Failed(ErrorKind::Expired));
        // A future is submitted by being awaited. A closure's submitter does not wait yet.
        } else if let Some(holds) = self.sources(id, !request.is_closure) {
            self.start(id, holds);
        } else if had_room || spare_room_is_free {
            self.works[id].guest_of = parent.filter(|_| !had_room);
        } else if self.limits.when_full == WhenFull::Block {
            self.works[id].is_blocked = true;
        } else {
            return self.reject_one(id);
        }
        vec![self]
    }

    fn reject_one(&self, newcomer: Id) -> Vec<Self> {
        let has_a_place = |id: &Id| self.limits.depth > 0 && !self.works[*id].is_blocked;
        let oldest =
            self.oldest_peer(newcomer).filter(|_| self.limits.when_full == WhenFull::DropOldest);
        let outcome = |preferred: Option<Id>| {
            let victim = preferred.filter(has_a_place).or(oldest.filter(has_a_place));
            let mut next = self.clone();
            next.works[newcomer].guest_of = victim.and_then(|victim| self.works[victim].guest_of);
            next.end(victim.unwrap_or(newcomer), State::Failed(ErrorKind::Rejected));
            next
        };
        self.may_make_way(newcomer).into_iter().map(outcome).collect()
    }

    fn expire(&mut self) {
        for id in self.ids(State::Waiting) {
            let Work { since, deadline, .. } = self.works[id];
            let too_long = self.limits.max_latency.map(|wait| since + wait);
            if too_long.into_iter().chain(deadline).any(|due| due <= self.now) {
                self.end(id, State::Failed(ErrorKind::Expired));
            }
        }
    }

    fn close_if_due(&mut self) {
        let (waiting, running) = (self.ids(State::Waiting), self.ids(State::Running));
        let is_drained = waiting.is_empty() && running.is_empty();
        if self.closes_in_tick.is_some_and(|tick| tick <= self.now || is_drained) {
            self.report.get_or_insert((waiting.len(), running.len()));
            waiting.into_iter().for_each(|id| self.end(id, State::Failed(ErrorKind::ShutDown)));
        }
    }

    /// Starts what can start: in the discipline's order with what is free, then by age with loans.
    /// A closure that must borrow may take a free thread before all that.
    fn settle(mut self) -> Vec<Self> {
        let waiting = self.ids(State::Waiting).into_iter();
        let able: Vec<_> =
            waiting.clone().filter(|id| self.sources(*id, false).is_some()).collect();
        let mut choices: Vec<_> = match able.is_empty() {
            true => {
                waiting.clone().filter(|id| self.sources(*id, true).is_some()).take(1).collect()
            }
            false => self.may_start(&able),
        };
        let borrower = waiting.filter(|id| !able.contains(id)).find(|id| {
            self.sources(*id, true).is_some_and(|it| it.contains(&(Resource::Thread, None)))
        });
        choices.extend(borrower.filter(|id| !choices.contains(id)));
        if choices.is_empty() {
            self.unblock();
            self.close_if_due();
            return vec![self];
        }
        let outcomes = choices.into_iter().flat_map(|id| {
            let mut next = self.clone();
            next.start(id, self.sources(id, true).unwrap());
            next.settle()
        });
        outcomes.collect()
    }

    fn unblock(&mut self) {
        for id in self.ids(State::Waiting) {
            self.works[id].is_blocked &= !self.has_room();
        }
    }

    fn needs(&self, id: Id) -> impl Iterator<Item = Resource> + use<> {
        let Request { workload, tenant, is_closure, .. } = self.works[id].request;
        let always = [Resource::Slot, Resource::Workload(workload), Resource::Tenant(tenant)];
        always.into_iter().chain(is_closure.then_some(Resource::Thread))
    }

    fn holders(&self, hold: (Resource, Option<Id>)) -> usize {
        self.works.iter().filter(|work| work.holds.contains(&hold)).count()
    }

    fn in_use(&self, resource: Resource) -> usize {
        self.holders((resource, None))
    }

    /// Where the work would get all that it needs, if it can.
    fn sources(&self, id: Id, may_borrow: bool) -> Option<Vec<(Resource, Option<Id>)>> {
        let source = |resource| {
            let limit = match resource {
                Resource::Slot => self.limits.slots,
                Resource::Workload(index) => self.limits.workloads[index],
                Resource::Tenant(_) => self.limits.per_tenant.unwrap_or(usize::MAX),
                Resource::Thread => self.limits.threads,
            };
            if self.in_use(resource) < limit {
                return Some((resource, None));
            }
            let lender = self.ancestors(id).find(|it| self.needs(*it).any(|it| it == resource))?;
            let loan = (resource, Some(lender));
            (may_borrow && self.holders(loan) == 0).then_some(loan)
        };
        self.needs(id).map(source).collect()
    }

    fn start(&mut self, id: Id, holds: Vec<(Resource, Option<Id>)>) {
        self.starts += 1;
        self.loans += u64::from(holds.iter().any(|(_, lender)| lender.is_some()));
        let work = &mut self.works[id];
        (work.state, work.holds, work.is_blocked, work.guest_of) =
            (State::Running, holds, false, None);
    }

    /// What the work has lent stays with the borrower.
    fn end(&mut self, id: Id, state: State) {
        let work = &mut self.works[id];
        (work.state, work.is_blocked, work.guest_of) = (state, false, None);
        let holds = std::mem::take(&mut work.holds);
        for other in &mut self.works {
            other.request.parent.take_if(|parent| *parent == id);
            for hold in other.holds.iter_mut().filter(|(_, lender)| *lender == Some(id)) {
                *hold = *holds.iter().find(|(resource, _)| *resource == hold.0).unwrap();
            }
        }
    }
}
