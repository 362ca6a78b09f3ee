//! Waiting work that a rate or a cost holds up, and the work that must stay behind it.
//!
//! These limits have room for some work and not for other, or only later. So a dispatch learns of them
//! by trying the work that is next. If that is blocked, so is the rest of its pipeline or workload until
//! the next dispatch, or only its own partition or tenant (see `lines`).

use smallvec::SmallVec;

use super::dispatch::Step;
use super::lines::Line;
use super::request::Request;
use super::{Admission, Section, bottlenecks};
use crate::clock::Nanos;
use crate::error::{Cause, Obstacle};
use crate::index::{EntryKey, PartitionKey, WorkloadIndex};
use crate::limits::{Ahead, Blocked, LimitScope, RouteSlots, Subject};

/// Bounds the time to review a line.
const MOST_LOOKED_AT: usize = 64;

/// What the last dispatch found in the way.
pub(super) struct Blocks {
    pipeline: Option<Obstacle>,
    workloads: Vec<Option<Obstacle>>,
    blocked: Vec<WorkloadIndex>,
    /// When time will first have removed one, or have made room for a borrower.
    due: Nanos,
}

impl Blocks {
    pub(super) fn new(workloads: usize) -> Self {
        Self {
            pipeline: None,
            workloads: vec![None; workloads],
            blocked: Vec::new(),
            due: Nanos::MAX,
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        (self.pipeline, self.due) = (None, Nanos::MAX);
        while let Some(workload) = self.blocked.pop() {
            self.workloads[workload] = None;
        }
    }

    #[inline]
    pub(super) fn of_pipeline(&self) -> Option<Obstacle> {
        self.pipeline
    }

    #[inline]
    pub(super) fn of(&self, workload: WorkloadIndex) -> Option<Obstacle> {
        self.pipeline.or(self.workloads[workload])
    }

    #[inline]
    pub(super) fn due(&self) -> Nanos {
        self.due
    }
}

impl Admission {
    /// The work that is next cannot start.
    pub(super) fn step_past(&mut self, s: &mut Section, key: EntryKey, by: Blocked) -> Step {
        let request = &self.entries[key].request;
        if let Some(cause) = self.limits.refusal(request.claim(), s.now, |_| Ahead::default()) {
            self.refuse(s, key, cause);
            return Step::Tidied;
        }
        let (scope, workload) = (by.kind.scope(), request.workload);
        match (scope, by.obstacle, request.call.tenant_key()) {
            // `Fair` keeps a paused tenant's claim to its share.
            (_, Obstacle::Tenant(_), Some(tenant)) => self.backlog.set_paused(tenant, true),
            (LimitScope::Tenant | LimitScope::Paused, ..) => {
                self.backlog.park(&mut self.entries, key, scope, s)
            }
            (LimitScope::Partition, ..) if self.limits.is_split(workload) => {
                self.backlog.park(&mut self.entries, key, scope, s);
            }
            _ => {
                self.blocks.due = self.blocks.due.min(self.room_at(s, request, scope));
                if scope == LimitScope::Pipeline {
                    self.blocks.pipeline = Some(by.obstacle);
                } else {
                    self.blocks.workloads[workload] = Some(by.obstacle);
                    self.blocks.blocked.push(workload);
                }
                return Step::Blocked;
            }
        }
        Step::Tidied
    }

    /// When time will have opened the limits of one scope. It is never, if it is not time that they lack.
    pub(super) fn room_at(&self, s: &Section, request: &Request, scope: LimitScope) -> Nanos {
        let ahead = |it| (it == scope).then(Ahead::default);
        self.limits.room_at(request.claim(), s.now, ahead).map_or(Nanos::MAX, |(at, _)| at)
    }

    /// Looks at one partition or tenant whose limits or work have changed.
    #[inline]
    pub(super) fn review_line(&mut self, s: &mut Section) -> Step {
        let affected = self.limits.routes().and_then(RouteSlots::next_affected);
        let changed = || self.backlog.lines().pop_changed(s.now);
        let Some(mut subject) = affected.map(Subject::Partition).or_else(changed) else {
            return Step::Nothing;
        };
        let (scope, mut is_newest_first) = (subject.scope(), false);
        if let Subject::Partition(partition) = &mut subject {
            self.review_routes(s);
            if let Some((key, cause)) = self.surplus_in(s, *partition) {
                self.refuse(s, key, cause);
                return Step::Tidied;
            }
            if let Some(routes) = self.limits.routes() {
                is_newest_first = routes.is_newest_first(*partition);
                let next = bottlenecks::next_route(routes, self.backlog.lines(), *partition);
                *partition = next.unwrap_or(*partition);
            }
        }
        let parked = self.backlog.lines().parked(&subject);
        let Some((.., first)) = parked.and_then(|line| line.first(is_newest_first)) else {
            return Step::Tidied;
        };
        let request = &self.entries[first].request;
        if !self.limits.has_room(scope, request.claim(), s.now) {
            let due = Some(self.room_at(s, request, scope)).filter(|at| *at != Nanos::MAX);
            self.backlog.lines().set_due(&subject, due);
            return Step::Tidied;
        }
        // The first may go on to wait for its workload or for a thread, and must not hold up the others.
        let mut firsts = SmallVec::<[EntryKey; 4]>::from_slice(&[first]);
        let is_mixed = scope == LimitScope::Tenant || self.backlog.has_closures();
        let line = self.backlog.lines().parked(&subject).filter(|_| is_mixed);
        let class =
            |key: EntryKey| (self.entries[key].request.workload, self.entries[key].request.kind);
        for key in line.into_iter().flat_map(Line::keys).take(MOST_LOOKED_AT) {
            if firsts.iter().all(|known| class(*known) != class(key)) {
                firsts.push(key);
            }
        }
        for key in firsts {
            self.backlog.unfile(&mut self.entries, key, s);
            self.backlog.file(&mut self.entries, key, s);
        }
        Step::Tidied
    }

    /// Waiting work that a partition's limits no longer let wait.
    fn surplus_in(&mut self, s: &Section, partition: PartitionKey) -> Option<(EntryKey, Cause)> {
        if let Some(routes) = self.limits.routes()
            && let Some(cause) = routes.crowding(partition)
        {
            let key = bottlenecks::surplus(routes, self.backlog.lines(), partition)?;
            routes.refused(self.entries[key].request.partition, s.now);
            return Some((key, cause));
        }
        let line = self.backlog.lines().waiting(partition)?;
        let (key, ahead) = (line.stalest()?, Ahead { calls: line.len() as u64 - 1, cost: 0 });
        Some((key, self.limits.refusal(self.entries[key].request.claim(), s.now, |_| ahead)?))
    }

    /// Why a newcomer that cannot start must not wait either.
    pub(super) fn reason_not_to_wait(&self, s: &Section, new: &Request) -> Option<Cause> {
        let ahead = self.backlog.ahead_by_scope(new);
        let patience = self.backlog.expiry(new.since).min(new.deadline);
        self.limits.refusal(new.claim(), s.now, |scope| ahead[scope as usize]).or_else(|| {
            let (at, obstacle) =
                self.limits.soonest_room(new.claim(), s.now, |it| ahead[it as usize])?;
            let is_too_late = obstacle.is_rate() && at >= patience && !new.is_persistent();
            is_too_late.then_some(Cause::RateLimited(obstacle))
        })
    }
}
