//! Where a newcomer can wait, and how long it would.

use std::time::Duration;

use super::lines::Line;
use super::{Waiting, item, key};
use crate::admission::Shared;
use crate::admission::request::Request;
use crate::clock::Nanos;
use crate::config::{QueueDiscipline, WhenFull};
use crate::error::{Cause, ErrorKind, Limit};
use crate::index::EntryKey;
use crate::limits::{Ahead, LimitScope, RoomAt, Subject};

#[derive(Clone, Copy)]
pub(crate) enum Room {
    Free,
    /// The spare room of the holder with this `seq`.
    Spare(u64),
    /// The discipline prefers the newcomer to this entry.
    Displace(EntryKey),
    DropOldest(EntryKey),
    /// It waits for room, and does not count as queued.
    Block,
}

/// How much waits beside a piece of work.
struct LineLengths {
    tenant: usize,
    partition: usize,
}

impl Waiting {
    #[inline]
    pub(crate) fn depth(&self) -> usize {
        self.depth
    }

    #[inline]
    pub(crate) fn room(&self) -> usize {
        self.depth.saturating_sub(self.amount.queued)
    }

    #[inline]
    pub(crate) fn has_spare_room_in_use(&self) -> bool {
        self.spare_room.has_hosts()
    }

    /// Where a newcomer can wait although the queue is full. `host` is its nearest ancestor here.
    pub(crate) fn make_room(
        &self,
        p: &Shared,
        new: &Request,
        by: Limit,
        host: Option<&Request>,
        may_block: bool,
    ) -> Option<Room> {
        if let Some(host) =
            host.filter(|it| self.spare_room.is_free(it.seq, p.limits.slots(None).limit))
        {
            return Some(Room::Spare(host.seq));
        }
        let item = item(&self.workloads, None, new);
        // An entry from when the pipeline was set to `Block` may have no room to give.
        let has_room = |key: &EntryKey| !self.blocked.contains_key(&p.entries[*key].request.seq);
        // `Fair` does not see parked work, and may take the longest line for the shortest.
        let is_fair = |victim: &EntryKey| {
            let (own, its) =
                (self.line_lengths(new), self.line_lengths(&p.entries[*victim].request));
            let is_unseen =
                |scope: LimitScope| self.lines.parked(&scope.subject(&new.claim())).is_some();
            self.discipline != QueueDiscipline::Fair
                || !((is_unseen(LimitScope::Tenant) && own.tenant > its.tenant)
                    || (is_unseen(LimitScope::Partition) && own.partition > its.partition))
        };
        let of_queue = || self.queue.victim(&item, new.since).map(key).filter(is_fair);
        let displace = || self.victim_in_lines(new, by).or_else(of_queue).filter(has_room);
        match self.when_full {
            WhenFull::Block => may_block.then_some(Room::Block),
            _ if self.depth == 0 => None,
            WhenFull::Reject => displace().map(Room::Displace),
            WhenFull::DropOldest => displace().map(Room::Displace).or_else(|| {
                let oldest = self.queue.oldest_peer(&item, self.by_age.oldest()?.get() as u32);
                oldest.map(key).filter(has_room).map(Room::DropOldest)
            }),
        }
    }

    /// Gives an entry the room, and says who must leave it.
    pub(crate) fn take_room(&mut self, key: EntryKey, room: Room) -> Option<EntryKey> {
        match room {
            Room::Spare(host) => self.spare_room.occupy(key, host),
            Room::Displace(victim) | Room::DropOldest(victim) => {
                self.spare_room.transfer(victim, key);
                return Some(victim);
            }
            Room::Free | Room::Block => {}
        }
        None
    }

    /// The newest of the longest tenant or partition, for a shorter one, or else one that the newcomer
    /// outranks. Or the newest that is paused, for work of the same partition that is not.
    fn victim_in_lines(&self, new: &Request, by: Limit) -> Option<EntryKey> {
        let ((rank, ..), own) = (self.place(EntryKey::new(0), new), self.line_lengths(new));
        let paused = self.lines.parked(&Subject::Paused(new.partition));
        let rivals = [
            (self.lines.tenants().longest(), own.tenant),
            (self.lines.partitions().longest(), own.partition),
            (paused.filter(|_| by != Limit::RetryAfter), 0),
        ];
        rivals.into_iter().find_map(|(longest, own)| {
            let (its_rank, _, key) = longest?.last()?;
            (its_rank > rank || (its_rank == rank && longest?.len() > own + 1)).then_some(key)
        })
    }

    fn line_lengths(&self, request: &Request) -> LineLengths {
        let tenants = self.lines.tenants();
        let tenant = match request.tenant_line() {
            Some(tenant) => tenants.of(tenant).map_or(0, Line::len),
            None => self.amount.queued.saturating_sub(tenants.total()),
        };
        let partition = match request.is_in_line {
            true => self.lines.waiting(request.partition).map_or(0, Line::len),
            false => self.workloads[request.workload].amount.queued,
        };
        LineLengths { tenant, partition }
    }

    /// Why a newcomer that cannot start must not wait either.
    pub(crate) fn reason_not_to_wait(
        &self,
        p: &Shared,
        new: &Request,
        now: Nanos,
    ) -> Option<Cause> {
        p.limits.refusal(&new.claim(), now).or_else(|| {
            let RoomAt { at, limit } = self.soonest_room(p, new, now)?;
            let is_too_late = limit.is_rate() && self.too_late(new, at, true).is_some();
            (is_too_late && !new.is_persistent()).then(|| p.rate_limited(new, limit))
        })
    }

    /// When work that has been refused might not be.
    #[inline]
    pub(crate) fn retry_after(
        &self,
        p: &Shared,
        request: &Request,
        cause: &Cause,
        now: Nanos,
    ) -> Option<Duration> {
        Some(Duration::from_nanos(match cause.kind() {
            _ if matches!(cause, Cause::TooCostly { .. } | Cause::TooCostlyForRate { .. }) => {
                return None;
            }
            ErrorKind::Rejected | ErrorKind::Expired => self.time_to_clear(p, request, now),
            ErrorKind::RateLimited | ErrorKind::BreakerOpen => {
                self.soonest_room(p, request, now).map_or(0, |it| it.at - now)
            }
            _ => return None,
        }))
    }

    /// About how many starts would precede this work's.
    #[inline]
    fn ahead_of(&self, request: &Request) -> usize {
        self.queue.ahead_of(&item(&self.workloads, None, request)) + self.ranked
    }

    fn soonest_room(&self, p: &Shared, new: &Request, now: Nanos) -> Option<RoomAt> {
        let (place, in_order) = (self.place(EntryKey::new(0), new), self.ahead_of(new));
        let part_of = |of| {
            let (all, cost) = (self.amount(of).calls(), self.amount(of).cost as f64);
            let calls = in_order.min(all);
            Ahead { calls: calls as u64, cost: (cost * calls as f64 / all.max(1) as f64) as u64 }
        };
        let in_line = |line: Option<&Line>| Ahead {
            calls: line.map_or(0, |it| it.ahead_of(place) as u64),
            cost: 0,
        };
        p.limits.soonest_room(&new.claim(), now, |scope| match scope {
            LimitScope::Pipeline => part_of(None),
            LimitScope::Partition if new.is_in_line => in_line(self.lines.waiting(new.partition)),
            LimitScope::Workload | LimitScope::Partition => part_of(Some(new.workload)),
            LimitScope::Tenant => {
                in_line(new.tenant_line().and_then(|it| self.lines.tenants().of(it)))
            }
            LimitScope::Paused => Ahead::default(),
        })
    }

    /// About how long the work ahead of this needs to get through the tightest of its limits.
    fn time_to_clear(&self, p: &Shared, request: &Request, now: Nanos) -> Nanos {
        let (workload, ahead, counters) =
            (Some(request.workload), self.ahead_of(request), &p.counters);
        let by_pipeline = counters.time_for(None, ahead, p.limits.slots(None).in_use);
        let of_workload = ahead.min(self.amount(workload).queued);
        let by_workload =
            counters.time_for(workload, of_workload, p.limits.partition_limit(request.partition));
        let cap = p.limits.plan().max_per_tenant.filter(|_| request.call.tenant().is_some());
        let of_tenant = || self.queue.waiting_beside(&item(&self.workloads, None, request));
        let by_tenant = cap.map_or(0, |cap| counters.time_for(workload, of_tenant(), cap));
        // While nothing ends, the pace is out of date, and the stall is all there is to go by.
        let stall = self.by_age.oldest().map_or(0, |oldest| {
            now.saturating_sub(p.entries[oldest].request.since.max(counters.last_end()))
        });
        by_pipeline.max(by_workload).max(by_tenant).max(stall)
    }
}
