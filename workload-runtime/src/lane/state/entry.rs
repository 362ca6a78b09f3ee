//! One submission, from its arrival to its outcome.

use std::sync::Arc;
use std::task::Waker;

use crate::call::CallContext;
use crate::clock::Nanos;
use crate::error::{Error, Label};
use crate::queue::Item;
use crate::task::{Bell, Job, WorkId};

/// Where an entry is in its lane's slab.
pub(crate) type Key = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// Needs a slot and a thread.
    Closure,
    /// Needs only a slot.
    Future,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Being admitted, or between two other stages.
    Loose,
    /// Waiting, in the order of its pipeline's discipline.
    Queued,
    /// Waiting, in the comparator's order.
    Ranked,
    /// Waiting, held back by the qualifier or until an earlier run has ended.
    Held,
    /// It has its slot. A thread or its executor is on the way.
    Ready,
    Running,
    /// A future that was refused, and has not looked yet.
    Ended,
}

/// The limits that running work counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resource {
    Slot,
    Workload,
    Tenant,
    Thread,
}

impl Resource {
    pub(super) const ALL: [Self; 4] = [Self::Slot, Self::Workload, Self::Tenant, Self::Thread];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    None,
    Own,
    Borrowed(Key),
}

/// One `Hold` per `Resource`.
pub(super) type Holds = [Hold; 4];

pub(crate) enum Payload {
    None,
    Job(Job),
    Waker(Waker),
    Refused(Box<Error>),
}

/// What few entries have.
#[derive(Default)]
pub(super) struct Extras {
    /// A name in place of the workload's.
    pub(super) label: Option<Arc<Label>>,
    /// The submitter, while it is blocked.
    pub(super) submitter: Option<Arc<Bell>>,
    /// The lane thread that waits for this closure, and will run it.
    pub(super) helper: Option<Waker>,
    /// The holder whose spare room this entry waits in.
    pub(super) guest_of: Option<WorkId>,
}

pub(crate) struct Entry {
    pub(super) seq: u64,
    pub(super) since: Nanos,
    /// When it got its slot and, once it runs, when it started.
    pub(super) started: Nanos,
    pub(super) pipeline: u32,
    pub(super) workload: u32,
    pub(super) priority: i32,
    pub(super) kind: Kind,
    pub(super) stage: Stage,
    pub(super) holds: Holds,
    /// Who has each `Resource` on loan from it.
    pub(super) borrowers: [Option<Key>; 4],
    /// The pipeline and workload that its thread counts against: its own, or an ended lender's.
    pub(super) right_of: (u32, u32),
    /// It has lent or borrowed at some time. If not, the three fields above are as granted.
    pub(super) has_loans: bool,
    /// It waits for room, and does not count as queued.
    pub(super) blocked: bool,
    pub(super) has_guest: bool,
    pub(super) overran: bool,
    /// Its neighbours among its pipeline's waiting entries, by arrival.
    pub(super) older: Option<Key>,
    pub(super) newer: Option<Key>,
    /// Its place in the comparator's heap.
    pub(super) rank: u32,
    pub(super) call: CallContext,
    pub(super) payload: Payload,
    pub(super) extras: Option<Box<Extras>>,
}

impl Entry {
    #[inline]
    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Queued | Stage::Ranked | Stage::Held)
    }

    #[inline]
    pub(super) fn item(&self, key: Key, weight: u32) -> Item<'_> {
        Item {
            key,
            seq: self.seq,
            class: self.workload * 2 + u32::from(self.kind == Kind::Future),
            workload: self.workload,
            weight,
            priority: self.priority,
            tenant: self.call.tenant_key(),
            since: self.since,
        }
    }

    pub(super) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    pub(super) fn take_payload(&mut self) -> Payload {
        std::mem::replace(&mut self.payload, Payload::None)
    }
}

/// The entries of a lane, by key.
#[derive(Default)]
pub(crate) struct Entries(pub(super) slab::Slab<Entry>);

impl Entries {
    /// The entry, unless it is gone.
    #[inline]
    pub(super) fn find(&self, id: WorkId) -> Option<&Entry> {
        self.0.get(id.key as usize).filter(|entry| entry.seq == id.seq)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Key, &Entry)> {
        self.0.iter().map(|(key, entry)| (key as Key, entry))
    }
}

impl std::ops::Index<Key> for Entries {
    type Output = Entry;

    #[inline]
    fn index(&self, key: Key) -> &Entry {
        &self.0[key as usize]
    }
}

impl std::ops::IndexMut<Key> for Entries {
    #[inline]
    fn index_mut(&mut self, key: Key) -> &mut Entry {
        &mut self.0[key as usize]
    }
}
