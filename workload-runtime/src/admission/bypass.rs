//! How the requests of a busy adaptive pipeline avoid its lock while nothing is limited.
//!
//! The pipeline *opens* a route in the shard of a thread. That thread's requests for the route then only leave a
//! record in the shard, and have no entry. At each review, the pipeline *collects* the starts and ends, and counts
//! them as it would have counted entries.
//!
//! 1. **A route is open only while its requests would be let through**: the pipeline is open, the controller has no
//!    limit, and the only other limit is a `max_concurrent` with room for all that the shards can start.
//! 2. **A shard starts nothing from when a review is due until it is over.** So a request takes the lock and brings
//!    that about, and none passes a limit that it makes.
//! 3. **A start is collected before its end, and before its route closes.** Whatever reads the figures collects first.
//! 4. **A request ends in its shard only while its route is open, and if all went well.** Any other is *adopted*: it
//!    gets its entry late, and ends as any work does.
//! 5. **A retuning adopts them all**, since only then can a limit come that counts them or that they must lend.
//!
//! A shard's lock is a leaf.

use std::mem;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::Shared;
use super::running::Running;
use crate::call::CallContext;
use crate::clock::{Clock, Nanos, seconds};
use crate::config::PipelineId;
use crate::control::adaptive::InFlight;
use crate::index::{EntryKey, PartitionKey, WorkloadIndex};
use crate::judgement::{Judgement, RunReport};
use crate::limits::{BLOCKING_MILLIS, Grant};
use crate::name::NameHash;
use crate::report::{Caller, Reason};
use crate::sync::{Mutex, SHARDS, shard_of_thread};
use crate::task::WorkId;

/// How many requests a shard starts between two collections. The next takes the lock, and collects its own shard
/// while the other threads go on.
const ROOM: usize = 256;
/// The free slots that the pipeline must have: twice what the shards can take.
pub(super) const SLOTS_NEEDED: usize = 2 * SHARDS * ROOM;
/// A route that has had no request in a shard for this long closes there.
const IDLE: Nanos = 1_000_000_000;
/// The `seq` of a request without an entry is this, and its shard. No entry gets so far.
const FIRST_SEQ: u64 = u64::MAX - SHARDS as u64;

/// The requests' side.
pub(crate) struct Bypass {
    pipeline: PipelineId,
    shards: [CachePadded<Mutex<Shard>>; SHARDS],
}

#[derive(Default)]
struct Shard {
    routes: FxHashMap<NameHash, OpenRoute>,
    running: Slab<Record>,
    room: usize,
    review_at: Nanos,
}

struct OpenRoute {
    partition: PartitionKey,
    grant: Grant,
    /// When it opened, or was last found to have had requests. No request counts as started before then.
    since: Nanos,
    starts: InFlight,
    ends: Vec<Ended>,
}

/// A request that is running.
#[derive(Clone)]
pub(super) struct Record {
    pub(super) route: NameHash,
    pub(super) partition: PartitionKey,
    pub(super) grant: Grant,
    pub(super) started: Nanos,
    pub(super) call: CallContext,
    /// Whether it has got its entry before its end.
    is_adopted: bool,
}

struct Ended {
    started: Nanos,
    ended: Nanos,
    busy_micros: Option<u32>,
    call: CallContext,
}

/// The shard of a request that has started without an entry.
#[inline]
fn shard_of(id: WorkId) -> Option<usize> {
    id.seq.checked_sub(FIRST_SEQ).map(|it| it as usize)
}

impl Bypass {
    pub(crate) fn new(pipeline: PipelineId) -> Self {
        Self { pipeline, shards: std::array::from_fn(|_| CachePadded::default()) }
    }

    /// Starts a request that states nothing but its route, if that is open here. It also gives the time.
    #[inline]
    pub(crate) fn start(
        &self,
        route: NameHash,
        call: &CallContext,
        clock: &Clock,
    ) -> Option<(WorkId, Nanos)> {
        let place = shard_of_thread();
        let Shard { routes, running, room: room @ 1.., review_at } =
            &mut *self.shards[place].lock()
        else {
            return None;
        };
        let (open, now) = (routes.get_mut(&route)?, clock.now());
        let is_late = call.deadline().is_some_and(|it| clock.reading_at(it) <= now);
        if now >= *review_at || is_late || call.consumer().is_some() {
            return None;
        }
        let (partition, grant, started) = (open.partition, open.grant, now.max(open.since));
        open.starts.add(seconds(started));
        *room -= 1;
        let key = running.insert(Record {
            route,
            partition,
            grant,
            started,
            call: call.clone(),
            is_adopted: false,
        });
        Some((self.id_of(place, key), now))
    }

    #[inline]
    fn id_of(&self, shard: usize, key: usize) -> WorkId {
        WorkId { seq: FIRST_SEQ + shard as u64, key: EntryKey::new(key), pipeline: self.pipeline }
    }

    /// Ends a request that has returned, unless it has an entry or must get one.
    #[inline]
    pub(crate) fn finish(
        &self,
        id: WorkId,
        report: RunReport,
        now: impl FnOnce() -> Nanos,
    ) -> bool {
        let is_usual = matches!(report.judgement(), Judgement::SUCCESS | Judgement::Excused)
            && report.longest_poll_millis < BLOCKING_MILLIS;
        let Some(shard) = shard_of(id).filter(|_| is_usual) else { return false };
        let (now, Shard { routes, running, .. }) = (now(), &mut *self.shards[shard].lock());
        let record = &running[id.key.get()];
        let Some(open) = routes.get_mut(&record.route).filter(|_| !record.is_adopted) else {
            return false;
        };
        let Record { started, call, .. } = running.remove(id.key.get());
        open.ends.push(Ended {
            started,
            ended: now.max(started),
            busy_micros: report.busy_micros(),
            call,
        });
        true
    }
}

/// The pipeline's side.
pub(super) struct Collector {
    bypass: Arc<Bypass>,
    /// Whether each shard has open routes.
    is_open: [bool; SHARDS],
    /// The requests that are counted as running, and have no entry.
    unadopted: usize,
    /// No such request has started later.
    last_open: Nanos,
}

impl Collector {
    pub(super) fn new(bypass: Arc<Bypass>) -> Self {
        Self { bypass, is_open: [false; SHARDS], unadopted: 0, last_open: 0 }
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.is_open != [false; SHARDS]
    }

    pub(super) fn unadopted(&self) -> usize {
        self.unadopted
    }

    /// The latest that a running request can have started by the bypass, if any has. All routes must be closed.
    pub(super) fn last_start(&self, p: &Shared) -> Option<Nanos> {
        (self.unadopted > 0 || !p.adopted.is_empty()).then_some(self.last_open)
    }

    /// When to collect, though no request comes: figures are dated by their collection.
    pub(super) fn next_due(&self, now: Nanos) -> Nanos {
        if self.is_open() { now + IDLE } else { Nanos::MAX }
    }

    /// A route whose requests give their executor a turn costs so much that the lock is nothing beside it.
    pub(super) fn may_open(
        p: &Shared,
        running: &Running,
        partition: PartitionKey,
        now: Nanos,
    ) -> bool {
        p.limits.is_steady_route(partition, now) && !running.must_yield(partition)
    }

    /// Opens, for this thread, the route of a request that has just got this grant.
    pub(super) fn open(
        &mut self,
        p: &mut Shared,
        running: &mut Running,
        now: &mut Nanos,
        (route, partition, grant): (NameHash, PartitionKey, Grant),
    ) {
        let place = shard_of_thread();
        let shard = &mut *self.bypass.shards[place].lock();
        if shard.room == 0 {
            shard.collect(p, running, &mut self.unadopted, now, true);
        }
        shard.routes.entry(route).or_insert_with(|| {
            p.limits.count_use(partition, 1);
            OpenRoute {
                partition,
                grant,
                since: *now,
                starts: InFlight::default(),
                ends: Vec::new(),
            }
        });
        (shard.review_at, self.is_open[place]) = (p.limits.next_review(), true);
    }

    /// Counts all that has happened, and moves `now` past it. It closes the routes that are idle or unsteady, and
    /// all unless any `may_be_open`.
    pub(super) fn collect(
        &mut self,
        p: &mut Shared,
        running: &mut Running,
        now: &mut Nanos,
        may_be_open: bool,
    ) {
        for (shard, is_open) in self.bypass.shards.iter().zip(&mut self.is_open).filter(|it| *it.1)
        {
            let shard = &mut *shard.lock();
            shard.collect(p, running, &mut self.unadopted, now, may_be_open);
            (*is_open, self.last_open) = (!shard.routes.is_empty(), *now);
        }
    }

    /// Takes the record of a request that is about to end. The error is its entry, if it has one.
    #[inline]
    pub(super) fn take(
        &mut self,
        p: &mut Shared,
        running: &mut Running,
        id: WorkId,
        now: &mut Nanos,
    ) -> Result<Record, WorkId> {
        let shard = &mut *self.bypass.shards[shard_of(id).ok_or(id)?].lock();
        let record = shard.running.remove(id.key.get());
        if record.is_adopted {
            return Err(p.adopted.remove(&id).expect("it has been given an entry"));
        }
        *now = p.clock.now().max(*now);
        if let Some(open) = shard.routes.get_mut(&record.route) {
            open.collect(p, running, &mut self.unadopted, *now);
        }
        self.unadopted -= 1;
        Ok(record)
    }

    /// Has `adopt` make an entry for every request that has none. All routes must be closed.
    pub(super) fn adopt_all(&mut self, mut adopt: impl FnMut(WorkId, &Record)) {
        for (place, shard) in self.bypass.shards.iter().enumerate().filter(|_| self.unadopted > 0) {
            for (key, record) in shard.lock().running.iter_mut().filter(|it| !it.1.is_adopted) {
                record.is_adopted = true;
                adopt(self.bypass.id_of(place, key), record);
            }
        }
        self.unadopted = 0;
    }

    /// The requests without an entry that have run for longest, in any order.
    pub(super) fn oldest(&self, most: usize) -> Vec<Record> {
        let mut oldest = Vec::new();
        for shard in self.bypass.shards.iter().filter(|_| self.unadopted > 0) {
            let shard = shard.lock();
            let mut all =
                Vec::from_iter(shard.running.iter().map(|it| it.1).filter(|it| !it.is_adopted));
            if all.len() > most {
                all.select_nth_unstable_by_key(most, |it| it.started);
            }
            oldest.extend(all.into_iter().take(most).cloned());
        }
        oldest
    }
}

impl Shard {
    fn collect(
        &mut self,
        p: &mut Shared,
        running: &mut Running,
        unadopted: &mut usize,
        now: &mut Nanos,
        may_be_open: bool,
    ) {
        *now = p.clock.now().max(*now);
        self.routes.retain(|_, open| {
            open.collect(p, running, unadopted, *now);
            let is_kept = may_be_open
                && *now - open.since < IDLE
                && Collector::may_open(p, running, open.partition, *now);
            p.limits.count_use(open.partition, -isize::from(!is_kept));
            is_kept
        });
        if self.running.is_empty() && self.running.capacity() > ROOM {
            self.running = Slab::new();
        }
        (self.room, self.review_at) = (ROOM, p.limits.next_review());
    }
}

impl OpenRoute {
    fn collect(
        &mut self,
        p: &mut Shared,
        running: &mut Running,
        unadopted: &mut usize,
        now: Nanos,
    ) {
        let (starts, partition, workload) =
            (mem::take(&mut self.starts), self.partition, WorkloadIndex::DIRECT);
        let change = starts.count() as isize - self.ends.len() as isize;
        if starts.count() > 0 {
            self.since = now;
            p.counters.started_together(workload, starts.count(), now);
            p.limits.tell_route(partition, |it, route| {
                it.started_together(route, starts, seconds(now))
            });
        }
        let times = |it: &Ended| seconds(it.started)..seconds(it.ended);
        p.limits.tell_route(partition, |it, route| it.answered_together(route, &self.ends, times));
        p.limits.count_unchecked(partition, change, self.since);
        *unadopted = unadopted.wrapping_add_signed(change);
        let name = p.limits.partition_name(partition);
        for Ended { started, ended, busy_micros, call } in self.ends.drain(..) {
            let caller = Caller {
                workload,
                since: started,
                seq: 0,
                tenant: call.tenant_key(),
                partition: name,
                partition_key: partition,
                priority: 0,
            };
            p.counters.ran(workload, now - (ended - started), now, false);
            p.counters.used(Reason::Completed, caller, now);
            p.counters.ended::<false>(Reason::Completed, caller, now);
            p.counters.left();
            running.note_polls(partition, busy_micros);
        }
    }
}
