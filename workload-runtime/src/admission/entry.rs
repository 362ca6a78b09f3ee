//! Accepted submissions, from their arrival to their outcome.
//!
//! ```text
//! Loose ──► Queued / Ranked / Parked / Held ──► Ready ──► Running
//!   └───────────────────────────────────────────►┘
//! ```
//!
//! An entry gets its slot on becoming `Ready`, so limits are exact however slowly threads start.
//! Any state before `Running` can end with an error.

use std::mem;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;

use super::request::Request;
use crate::clock::Nanos;
use crate::error::Error;
use crate::index::{ClosureKey, EntryKey};
use crate::limits::{Grant, LimitScope};
use crate::report::Forecast;
use crate::task::{Job, Parker, WorkId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryState {
    /// Between two other stages.
    Loose,
    /// Waiting, in the order of its pipeline's discipline.
    Queued,
    /// Waiting, at this place in a heap that has the comparator's order.
    Ranked(u32),
    /// Waiting, out of the order until its partition or tenant has room.
    Parked(LimitScope),
    /// Waiting, held back by the qualifier.
    Held,
    /// Waiting until an earlier closure has ended.
    Following,
    /// It has its slot. A thread or its executor is on the way.
    Ready,
    Running,
    /// A future that was refused, and has not looked yet.
    Refused,
}

pub(crate) enum Payload {
    None,
    Job(Job),
    Waker(Waker),
    Refused(Box<Error>),
}

/// What few entries have.
#[derive(Default)]
pub(crate) struct Extras {
    /// The submitter, while it is blocked.
    pub(crate) submitter: Option<Arc<Parker>>,
    /// The lane thread that waits for this closure, and will run it.
    pub(crate) helper: Option<Waker>,
    /// The closures that wait for this one to end, and perhaps some that have been withdrawn.
    pub(crate) followers: Vec<WorkId>,
    /// When running work times out, once that is watched. Before it runs, when its rate lets it.
    pub(crate) due: Option<Nanos>,
    /// Takes the error of a running closure that has a time-out, until that has come.
    pub(crate) on_failure: Option<Job>,
    /// Under `observe`: what was counted for it when it began to wait.
    pub(crate) prospect: Option<Forecast>,
}

pub(crate) struct Entry {
    pub(crate) request: Request,
    pub(crate) state: EntryState,
    pub(crate) payload: Payload,
    /// When it got its slot.
    pub(crate) granted: Nanos,
    /// The same until it runs, and then when it started.
    pub(crate) started: Nanos,
    /// If not, `started` may be only the last time that its pipeline knew.
    pub(crate) is_timed: bool,
    /// Whether the counters have its submission, and so wait for its outcome.
    pub(crate) is_counted: bool,
    /// Whether it has run, and its caller has stayed to the end.
    pub(crate) was_answered: bool,
    pub(crate) grant: Grant,
    pub(crate) closure: Option<ClosureKey>,
    pub(crate) extras: Option<Box<Extras>>,
    /// Its neighbours in a [`List`].
    older: Option<EntryKey>,
    newer: Option<EntryKey>,
}

impl Entry {
    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        !matches!(
            self.state,
            EntryState::Loose | EntryState::Ready | EntryState::Running | EntryState::Refused
        )
    }

    #[inline]
    pub(crate) fn due(&self) -> Option<Nanos> {
        self.extras.as_ref()?.due
    }

    pub(crate) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    pub(crate) fn take_payload(&mut self) -> Payload {
        mem::replace(&mut self.payload, Payload::None)
    }
}

const PAGE: usize = 1024;
/// The entries that an empty page keeps memory for.
const KEPT: usize = 64;

/// The entries of a pipeline. Those of the first page stay in place, and are reused. The later pages are
/// for a burst, whose memory goes back.
#[derive(Default)]
pub(crate) struct Entries {
    first: Vec<Entry>,
    /// A vacant entry has the `seq` 0, is in no list, and holds nothing.
    vacant: Vec<EntryKey>,
    later: Vec<Slab<Entry>>,
    with_room: Vec<usize>,
}

impl Entries {
    #[inline(always)]
    pub(crate) fn insert(&mut self, request: Request, payload: Payload) -> (EntryKey, &mut Entry) {
        let (key, entry) = self.vacant();
        entry.is_counted = !request.is_persistent();
        // What is replaced holds nothing, so the code to drop it can be spared.
        mem::forget((
            mem::replace(&mut entry.request, request),
            mem::replace(&mut entry.payload, payload),
        ));
        (key, entry)
    }

    /// An entry with no payload, whose request must be replaced. Making that only now spares copying it.
    #[inline(always)]
    pub(crate) fn vacant(&mut self) -> (EntryKey, &mut Entry) {
        let key = self.vacant.pop().unwrap_or_else(|| self.grow());
        let entry = &mut self[key];
        (entry.is_counted, entry.is_timed, entry.was_answered) = (true, true, false);
        (key, entry)
    }

    #[inline(never)]
    fn grow(&mut self) -> EntryKey {
        let vacant = Entry {
            request: Request::VACANT,
            state: EntryState::Loose,
            payload: Payload::None,
            granted: 0,
            started: 0,
            is_timed: true,
            is_counted: true,
            was_answered: false,
            grant: Grant::default(),
            closure: None,
            extras: None,
            older: None,
            newer: None,
        };
        if self.first.len() < PAGE {
            self.first.push(vacant);
            return EntryKey::new(self.first.len() - 1);
        }
        if self.with_room.is_empty() {
            self.with_room.push(self.later.len());
            self.later.push(Slab::new());
        }
        let page = self.with_room[self.with_room.len() - 1];
        let place = self.later[page].insert(vacant);
        self.with_room.pop_if(|_| self.later[page].len() == PAGE);
        EntryKey::new((page + 1) * PAGE + place)
    }

    /// Its payload and its extras must have been taken.
    #[inline(always)]
    pub(crate) fn remove(&mut self, key: EntryKey) {
        let Some(entry) = self.first.get_mut(key.get()) else { return self.remove_later(key) };
        debug_assert!(matches!(entry.payload, Payload::None) && entry.extras.is_none());
        (entry.state, entry.closure) = (EntryState::Loose, None);
        entry.request.vacate();
        self.vacant.push(key);
    }

    #[inline(never)]
    fn remove_later(&mut self, key: EntryKey) {
        let number = key.get() / PAGE - 1;
        let page = &mut self.later[number];
        if page.len() == PAGE {
            self.with_room.push(number);
        }
        page.remove(key.get() % PAGE);
        if page.is_empty() && page.capacity() > KEPT {
            *page = Slab::new();
        }
    }

    /// It may be vacant.
    #[inline(always)]
    pub(crate) fn get(&self, key: EntryKey) -> Option<&Entry> {
        self.first.get(key.get()).or_else(|| self.get_later(key))
    }

    #[cold]
    fn get_later(&self, key: EntryKey) -> Option<&Entry> {
        self.later.get((key.get() / PAGE).checked_sub(1)?)?.get(key.get() % PAGE)
    }

    /// The entry, unless it is gone. The id must be of this pipeline.
    #[inline]
    pub(crate) fn find(&self, id: WorkId) -> Option<&Entry> {
        self.get(id.key).filter(|entry| entry.request.seq == id.seq)
    }
}

impl Index<EntryKey> for Entries {
    type Output = Entry;

    #[inline(always)]
    fn index(&self, key: EntryKey) -> &Entry {
        self.get(key).expect("the key is of an entry")
    }
}

impl IndexMut<EntryKey> for Entries {
    #[inline(always)]
    fn index_mut(&mut self, key: EntryKey) -> &mut Entry {
        #[cold]
        fn in_later(pages: &mut [Slab<Entry>], key: EntryKey) -> &mut Entry {
            &mut pages[key.get() / PAGE - 1][key.get() % PAGE]
        }
        self.first.get_mut(key.get()).unwrap_or_else(|| in_later(&mut self.later, key))
    }
}

/// Entries in the order in which they were added. An entry is in at most one list.
#[derive(Default)]
pub(crate) struct List {
    oldest: Option<EntryKey>,
    newest: Option<EntryKey>,
}

impl List {
    #[inline(always)]
    pub(crate) fn push(&mut self, entries: &mut Entries, key: EntryKey) {
        match self.newest.replace(key) {
            Some(older) => (entries[key].older, entries[older].newer) = (Some(older), Some(key)),
            None => self.oldest = Some(key),
        }
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, entries: &mut Entries, key: EntryKey) {
        let entry = &mut entries[key];
        let (older, newer) = (entry.older.take(), entry.newer.take());
        *older.map_or(&mut self.oldest, |older| &mut entries[older].newer) = newer;
        *newer.map_or(&mut self.newest, |newer| &mut entries[newer].older) = older;
    }

    #[inline]
    pub(crate) fn oldest(&self) -> Option<EntryKey> {
        self.oldest
    }

    pub(crate) fn newest(&self) -> Option<EntryKey> {
        self.newest
    }

    pub(crate) fn newest_first<'a>(
        &self,
        entries: &'a Entries,
    ) -> impl Iterator<Item = &'a Entry> + use<'a> {
        std::iter::successors(self.newest, |key| entries[*key].older).map(|key| &entries[key])
    }

    pub(crate) fn iter<'a>(
        &self,
        entries: &'a Entries,
    ) -> impl Iterator<Item = EntryKey> + use<'a> {
        std::iter::successors(self.oldest, |key| entries[*key].newer)
    }
}
