//! Waiting work that a rate or a cost holds up, and the work that must stay behind it.
//!
//! These limits have room for some work and not for other, or only later. So a dispatch learns of them
//! by trying the work that is next. If that is blocked, so is the rest of its pipeline or workload until
//! the next dispatch, or only its own partition or tenant (see `lines`).

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::Waiting;
use super::lines::Line;
use crate::admission::entry::EntryState;
use crate::admission::{Section, Shared, Step};
use crate::clock::{Nanos, seconds};
use crate::control::adaptive::{Controller, Order, RouteKey};
use crate::error::{Cause, Limit};
use crate::index::{EntryKey, PartitionKey, WorkloadIndex};
use crate::limits::{Blocked, LimitScope, Subject};

/// Bounds the time to review a line.
const MOST_LOOKED_AT: usize = 64;
/// Bounds the time to choose a route. More than this are looked at in turns.
const MOST_COMPARED: usize = 256;

/// What the last dispatch found in the way.
pub(super) struct Blocks {
    pipeline: Option<Limit>,
    workloads: Vec<Option<Limit>>,
    blocked: Vec<WorkloadIndex>,
    /// When time will first have removed one.
    due: Nanos,
}

impl Blocks {
    pub(super) fn new(workloads: usize) -> Self {
        let workloads = vec![None; workloads];
        Self { pipeline: None, workloads, blocked: Vec::new(), due: Nanos::MAX }
    }

    #[inline]
    pub(super) fn of(&self, workload: WorkloadIndex) -> Option<Limit> {
        self.pipeline.or(self.workloads[workload])
    }

    #[inline]
    pub(super) fn due(&self) -> Nanos {
        self.due
    }
}

impl Waiting {
    #[inline]
    pub(crate) fn clear_blocks(&mut self) {
        (self.blocks.pipeline, self.blocks.due) = (None, Nanos::MAX);
        while let Some(workload) = self.blocks.blocked.pop() {
            self.blocks.workloads[workload] = None;
        }
    }

    #[inline]
    pub(crate) fn is_all_blocked(&self) -> bool {
        self.blocks.pipeline.is_some()
    }

    /// What holds up earlier work that the workload's must not overtake.
    #[inline]
    pub(crate) fn block_of(&self, p: &Shared, workload: WorkloadIndex) -> Option<Limit> {
        if p.limits.count_only_slots() || self.is_empty() { None } else { self.blocks.of(workload) }
    }

    /// The work that is next cannot start, and may wait.
    pub(crate) fn step_past(
        &mut self,
        p: &mut Shared,
        s: &mut Section,
        key: EntryKey,
        by: Blocked,
    ) -> Step {
        let (request, scope) = (&p.entries[key].request, by.kind.scope());
        let is_own_line = matches!(scope, LimitScope::Tenant | LimitScope::Paused)
            || (scope == LimitScope::Partition && p.limits.is_split(request.workload));
        if let (Limit::TenantSlots(_), Some(tenant)) = (by.limit, request.call.tenant_key()) {
            // `Fair` keeps a paused tenant's claim to its share.
            self.queue.set_paused(tenant, true);
        } else if is_own_line {
            self.set_aside(p, s, key, EntryState::Parked(scope));
            let request = &p.entries[key].request;
            self.lines.park(scope.subject(&request.claim()), self.place(key, request));
            self.review_lines_of(request);
        } else {
            let blocks = &mut self.blocks;
            blocks.due = blocks.due.min(p.limits.room_at(&request.claim(), scope, s.now));
            if scope == LimitScope::Pipeline {
                blocks.pipeline = Some(by.limit);
            } else {
                blocks.workloads[request.workload] = Some(by.limit);
                blocks.blocked.push(request.workload);
            }
            return Step::Blocked;
        }
        Step::Tidied
    }

    /// A partition or tenant whose limits or work have changed.
    #[inline]
    pub(crate) fn next_changed(&mut self, p: &mut Shared, now: Nanos) -> Option<Subject> {
        let route = p.limits.controller().and_then(Controller::next_affected);
        route.map(|it| Subject::Partition(partition_of(it))).or_else(|| self.lines.pop_changed(now))
    }

    /// Waiting work that a partition's limits no longer let wait.
    pub(crate) fn surplus_in(
        &self,
        p: &mut Shared,
        partition: PartitionKey,
        now: Nanos,
    ) -> Option<(EntryKey, Cause)> {
        let priority_in =
            |partition| self.lines.waiting(partition)?.last().map(|((Reverse(it), _), ..)| it);
        let lowest_priority = |controller: &Controller, route| {
            controller
                .waiting_with(route)
                .take(MOST_COMPARED)
                .filter_map(|it| priority_in(partition_of(it)))
                .min()
        };
        if let Some((controller, route)) = p.limits.route(partition)
            && let Some(limit) = controller.limit(route)
            && controller.is_crowded(route, || lowest_priority(controller, route), seconds(now))
        {
            // Of the lowest priority, the oldest of the route with the greatest rank makes way.
            let greediest = least_route(controller, route, |it| {
                let (priority, ..) = self.lines.waiting(partition_of(it))?.last()?;
                Some((Reverse(priority), -controller.refusal_rank(it)))
            })?;
            let priority = priority_in(greediest)?;
            p.limits.tell_route(greediest, |it, route| it.refused(route, priority, seconds(now)));
            // In a chain it is the highest ticket, which other services refuse first too.
            let ticket = |key: &EntryKey| {
                p.entries[*key]
                    .request
                    .call
                    .attempt()
                    .filter(|it| it.is_internal())
                    .map(|it| it.ticket())
            };
            let mut lowest = self.lines.waiting(greediest)?.lowest().take(MOST_COMPARED).peekable();
            let key = match lowest.peek().and_then(ticket) {
                Some(_) => lowest.max_by_key(ticket),
                None => lowest.next(),
            };
            return Some((key?, Cause::RouteOverloaded { limit }));
        }
        let key = self.lines.waiting(partition)?.lowest().next()?;
        Some((key, p.limits.refusal(&p.entries[key].request.claim(), now)?))
    }

    /// Puts the first of a subject's parked work back into the order, if the subject has room.
    pub(crate) fn unpark_first(&mut self, p: &mut Shared, s: &mut Section, mut subject: Subject) {
        let (scope, mut is_newest_first) = (subject.scope(), false);
        if let Subject::Partition(partition) = &mut subject
            && let Some((controller, route)) = p.limits.route(*partition)
        {
            is_newest_first = controller.is_newest_first(route);
            *partition = self.next_route(controller, route).unwrap_or(*partition);
        }
        let Some(line) = self.lines.parked(&subject) else { return };
        let Some((.., first)) = line.first(is_newest_first) else { return };
        let claim = p.entries[first].request.claim();
        if !p.limits.has_room(&claim, scope, s.now) {
            let due = Some(p.limits.room_at(&claim, scope, s.now)).filter(|at| *at != Nanos::MAX);
            return self.lines.set_due(&subject, due);
        }
        // The first may go on to wait for its workload or for a thread, and must not hold up the others.
        let mut firsts = SmallVec::<[EntryKey; 4]>::from_slice(&[first]);
        let mixed = Some(line).filter(|_| scope == LimitScope::Tenant || self.has_closures());
        let class = |key: EntryKey| (p.entries[key].request.workload, p.entries[key].request.kind);
        for key in mixed.into_iter().flat_map(Line::keys).take(MOST_LOOKED_AT) {
            if firsts.iter().all(|known| class(*known) != class(key)) {
                firsts.push(key);
            }
        }
        for key in firsts {
            self.unfile(p, s, key);
            self.file(p, s, key);
        }
    }

    /// The route whose parked work starts next, among those that share this one's limit.
    fn next_route(&self, controller: &Controller, route: RouteKey) -> Option<PartitionKey> {
        let order = controller.order(route);
        least_route(controller, route, |it| {
            let line = self.lines.parked(&Subject::Partition(partition_of(it)))?;
            let (priority, seq, _) = line.first(order == Order::Newest)?;
            let within = match order {
                Order::Oldest => seq as f64,
                Order::Newest => -(seq as f64),
                Order::Ranked => controller.start_rank(it),
            };
            Some((priority, within))
        })
    }
}

fn partition_of(route: RouteKey) -> PartitionKey {
    PartitionKey::new(route.0)
}

/// By a priority and then by a rank, among the routes with waiting work that share this one's limit.
fn least_route<P: Ord>(
    controller: &Controller,
    route: RouteKey,
    rank: impl Fn(RouteKey) -> Option<(P, f64)>,
) -> Option<PartitionKey> {
    let ranked =
        controller.waiting_with(route).take(MOST_COMPARED).filter_map(|it| Some((rank(it)?, it)));
    ranked
        .min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
        .map(|(_, it)| partition_of(it))
}
