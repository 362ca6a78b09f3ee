//! Weighted shares of slot time.
//!
//! A *flow* is one tenant's work in one workload. The waiting flow that has had the least service
//! goes next. A virtual *clock* tracks the service that a flow with exactly its share has had. A
//! flow that begins to wait is raised to the clock, so that idleness earns no credit.

mod meter;
mod tenants;

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use slab::Slab;
use smallvec::SmallVec;

use super::line::Line;
use super::run_time::RunTime;
use super::{Item, grown_to};
use meter::{Meter, Service};
use tenants::Tenants;

/// The look-ahead until a run has been measured.
const ASSUMED_RUN: u64 = 1_000_000;
/// Bounds the work of one peek when many flows are running.
const MAX_REFRESHES: usize = 4;

/// A flow's place among those that wait in one class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    service: Service,
    seq: u64,
    key: u32,
    flow: u32,
}

#[derive(Debug)]
struct Flow {
    tenant: usize,
    workload: u32,
    meter: Meter,
    /// Closures, then futures.
    lines: [Line; 2],
    turns: [Option<Turn>; 2],
}

impl Flow {
    fn waiting(&self) -> usize {
        self.lines.iter().map(Line::len).sum()
    }
}

#[derive(Debug, Default)]
struct Workload {
    /// The flows that wait and whose tenant is not paused: closures, then futures.
    turns: [BTreeSet<Turn>; 2],
    /// Added to the service of all its flows. It cancels the credit that they would build up while
    /// the workload's own limit holds them back, and keeps their order among themselves.
    forfeited: Service,
    /// The first of each of `turns`, with that added.
    heads: [Option<Turn>; 2],
}

#[derive(Debug, Default)]
pub(super) struct Fair {
    flows: Slab<Flow>,
    tenants: Tenants,
    workloads: Vec<Workload>,
    /// The workloads' heads, each with its class.
    heads: BTreeSet<(Turn, u32)>,
    /// `(waiting, flow)` for each flow that has work waiting.
    by_length: BTreeSet<(usize, usize)>,
    waiting: usize,
    /// Meters all running work against the weight of all flows.
    clock: Meter,
    run_time: RunTime,
}

impl Fair {
    pub fn set_paused(&mut self, tenant: &Arc<str>, is_paused: bool) {
        self.tenants.find(Some(tenant)).inspect(|id| self.pause(*id, is_paused));
    }

    pub fn resume_all(&mut self) {
        let tenants: Vec<usize> = self.tenants.by_id.iter().map(|(id, _)| id).collect();
        tenants.into_iter().for_each(|tenant| self.pause(tenant, false));
    }

    pub fn push(&mut self, item: &Item, now: u64) {
        let id = self.enter(item, now);
        let before = self.flows[id].waiting();
        self.flows[id].lines[kind(item)].push(item);
        self.waiting += 1;
        self.length_changed(id, before);
        self.requeue(id);
    }

    pub fn remove(&mut self, item: &Item) {
        let Some(id) = self.find(item) else { return };
        let before = self.flows[id].waiting();
        if self.flows[id].lines[kind(item)].remove(item.seq) {
            self.waiting -= 1;
            self.length_changed(id, before);
            self.requeue(id);
            self.forget_if_idle(id);
        }
    }

    /// Goes through the classes from the least served, until none that is left could be chosen.
    pub fn peek(&mut self, now: u64, can_start: impl Fn(u32) -> bool) -> Option<u32> {
        self.clock.advance(now);
        let (mut next, mut tried) = (None::<Turn>, 0);
        let mut held_back = SmallVec::<[usize; 4]>::new();
        let mut head = self.heads.first().copied();
        while let Some((at_least, class)) = head
            && next.is_none_or(|next| at_least < next && tried < MAX_REFRESHES)
        {
            let workload = class as usize / 2;
            let mut turn = self.first_turn(workload, class as usize % 2, now)?;
            turn.service += self.workloads[workload].forfeited;
            if can_start(class) {
                (next, tried) = (Some(next.map_or(turn, |next| next.min(turn))), tried + 1);
            } else if self.workloads[workload].heads[(class as usize ^ 1) % 2].is_none()
                || !can_start(class ^ 1)
            {
                held_back.push(workload);
            }
            head = self.heads.range((Excluded((at_least, class)), Unbounded)).next().copied();
        }
        // When nothing can start, no workload is being passed over, and credit is fairly earned.
        let next = next?;
        for index in held_back {
            let workload = &mut self.workloads[index];
            let least = workload.heads.iter().flatten().map(|head| head.service).min();
            workload.forfeited +=
                least.map_or(0, |it| (next.service.min(self.clock.service) - it).max(0));
            self.update_heads(index);
        }
        Some(next.key)
    }

    pub fn started(&mut self, item: &Item, now: u64) {
        let id = self.enter(item, now);
        let flow = &mut self.flows[id];
        flow.meter.running += 1;
        self.clock.running += 1;
        // The least served flow is being chosen, so the clock has no reason to be behind it.
        let forfeited = self.workloads[flow.workload as usize].forfeited;
        self.clock.raise_to(flow.meter.service + forfeited);
        self.requeue(id);
    }

    pub fn finished(&mut self, item: &Item, ran: u64, now: u64) {
        let Some(id) = self.find(item) else { return };
        self.run_time.record(ran);
        for meter in [&mut self.flows[id].meter, &mut self.clock] {
            meter.advance(now);
            meter.running = meter.running.saturating_sub(1);
        }
        self.requeue(id);
        self.forget_if_idle(id);
    }

    pub fn victim(&self, newcomer: &Item) -> Option<u32> {
        let &(longest, id) = self.by_length.last()?;
        let newest = self.flows[id].lines.iter().filter_map(Line::newest).max_by_key(|e| e.seq);
        newest.filter(|_| longest > self.waiting_beside(newcomer)).map(|entry| entry.key)
    }

    pub fn oldest_peer(&self, newcomer: &Item) -> Option<u32> {
        let heads = self.flows[self.find(newcomer)?].lines.iter().filter_map(Line::oldest);
        heads.min_by_key(|entry| entry.seq).map(|entry| entry.key)
    }

    /// Its own flow's items, and for each of them the other flows' turns.
    pub fn ahead_of(&self, newcomer: &Item) -> usize {
        let own = self.waiting_beside(newcomer);
        let own_weight = self.find(newcomer).map_or(0, |id| self.flows[id].meter.weight);
        let other_turns = (own as u64 + 1).saturating_mul(self.clock.weight - own_weight);
        own + ((self.waiting - own) as u64).min(other_turns / weight(newcomer)) as usize
    }

    #[cfg(test)]
    pub fn holds_nothing(&self) -> bool {
        let no_turns = self.workloads.iter().flat_map(|w| &w.turns).all(BTreeSet::is_empty);
        let no_flows = self.flows.is_empty() && self.by_length.is_empty() && self.clock.weight == 0;
        no_turns && self.heads.is_empty() && no_flows && self.tenants.by_id.is_empty()
    }

    pub fn waiting_beside(&self, item: &Item) -> usize {
        self.find(item).map_or(0, |id| self.flows[id].waiting())
    }

    fn find(&self, item: &Item) -> Option<usize> {
        self.flow_of(self.tenants.find(item.tenant)?, item.workload)
    }

    fn flow_of(&self, tenant: usize, workload: u32) -> Option<usize> {
        Some(self.tenants.by_id[tenant].flows[self.place_of(tenant, workload).ok()?])
    }

    /// Where a flow is among its tenant's, which are in the order of their workloads, or would be.
    fn place_of(&self, tenant: usize, workload: u32) -> Result<usize, usize> {
        let flows = &self.tenants.by_id[tenant].flows;
        flows.binary_search_by_key(&workload, |&id| self.flows[id].workload)
    }

    /// The item's flow, created if need be, with its meter and weight up to date.
    fn enter(&mut self, item: &Item, now: u64) -> usize {
        let tenant = self.tenants.find_or_add(item.tenant);
        let forfeited = grown_to(&mut self.workloads, item.workload).forfeited;
        self.clock.advance(now);
        let id = self.flow_of(tenant, item.workload).unwrap_or_else(|| {
            let (lines, turns) = Default::default();
            let mut meter = Meter::default();
            meter.service = self.clock.service - forfeited;
            let id =
                self.flows.insert(Flow { tenant, workload: item.workload, meter, lines, turns });
            let (Ok(place) | Err(place)) = self.place_of(tenant, item.workload);
            self.tenants.by_id[tenant].flows.insert(place, id);
            id
        });
        let meter = &mut self.flows[id].meter;
        meter.advance(now);
        self.clock.weight = self.clock.weight - meter.weight + weight(item);
        meter.weight = weight(item);
        id
    }

    fn forget_if_idle(&mut self, id: usize) {
        if self.flows[id].meter.running == 0 && self.flows[id].waiting() == 0 {
            let (Ok(place) | Err(place)) =
                self.place_of(self.flows[id].tenant, self.flows[id].workload);
            let flow = self.flows.remove(id);
            self.clock.weight -= flow.meter.weight;
            self.tenants.by_id[flow.tenant].flows.remove(place);
            self.tenants.forget_if_idle(flow.tenant);
        }
    }

    fn length_changed(&mut self, id: usize, before: usize) {
        self.by_length.remove(&(before, id));
        if let waiting @ 1.. = self.flows[id].waiting() {
            self.by_length.insert((waiting, id));
        }
    }

    fn pause(&mut self, tenant: usize, is_paused: bool) {
        if std::mem::replace(&mut self.tenants.by_id[tenant].is_paused, is_paused) == is_paused {
            return;
        }
        for index in 0..self.tenants.by_id[tenant].flows.len() {
            self.requeue(self.tenants.by_id[tenant].flows[index]);
        }
    }

    /// Brings the flow's turns into line with its state.
    fn requeue(&mut self, id: usize) {
        let flow = &mut self.flows[id];
        let workload = &mut self.workloads[flow.workload as usize];
        let has_room = !self.tenants.by_id[flow.tenant].is_paused;
        if flow.turns == [None; 2] {
            // It had nothing waiting, or was at its cap: neither earns credit.
            flow.meter.advance(self.clock.read_at());
            flow.meter.raise_to(self.clock.service - workload.forfeited);
        }
        // Running work is charged one run ahead, or a flow could take every slot in one instant.
        let look_ahead = self.run_time.mean().unwrap_or(ASSUMED_RUN).max(1);
        let service = flow.meter.service + flow.meter.cost_of(look_ahead);
        for ((line, turn), turns) in flow.lines.iter().zip(&mut flow.turns).zip(&mut workload.turns)
        {
            let head = line.oldest().filter(|_| has_room);
            let new =
                head.map(|head| Turn { service, seq: head.seq, key: head.key, flow: id as u32 });
            if new != *turn {
                if let Some(old) = std::mem::replace(turn, new) {
                    turns.remove(&old);
                }
                turns.extend(new);
            }
        }
        self.update_heads(self.flows[id].workload as usize);
    }

    fn update_heads(&mut self, index: usize) {
        let Workload { turns, heads, forfeited } = &mut self.workloads[index];
        for ((turns, head), class) in turns.iter().zip(heads).zip(index as u32 * 2..) {
            let new =
                turns.first().map(|turn| Turn { service: turn.service + *forfeited, ..*turn });
            if new != *head {
                std::mem::replace(head, new).map(|old| self.heads.remove(&(old, class)));
                self.heads.extend(new.map(|new| (new, class)));
            }
        }
    }

    /// The least served flow of a class. A running flow's turn understates its service more and
    /// more, so it is refreshed when it comes first.
    fn first_turn(&mut self, workload: usize, kind: usize, now: u64) -> Option<Turn> {
        let mut refreshed: Option<Turn> = None;
        for _ in 0..MAX_REFRESHES {
            let first = *self.workloads[workload].turns[kind].first()?;
            let flow = first.flow as usize;
            let meter = &mut self.flows[flow].meter;
            if meter.running == 0 || meter.read_at() >= now {
                return Some(first);
            }
            meter.advance(now);
            self.requeue(flow);
            refreshed = refreshed.into_iter().chain(self.flows[flow].turns[kind]).min();
        }
        refreshed
    }
}

fn kind(item: &Item) -> usize {
    item.class as usize % 2
}

fn weight(item: &Item) -> u64 {
    u64::from(item.weight.max(1))
}
