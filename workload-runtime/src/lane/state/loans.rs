//! Waiting work borrows what its waiting ancestors hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use super::entry::{Holds, Resource};
use super::{Entries, Entry, Hold, Key, Kind, Stage, State};
use crate::error::{Cause, Limit};
use crate::task::{Lineage, WorkId};

/// For each `Resource`, the nearest waiting ancestor that holds the one an entry needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lenders([Option<WorkId>; 4]);

impl Lenders {
    pub(super) const NONE: Self = Self([None; 4]);

    /// The lender, if it can lend now.
    #[inline]
    pub(super) fn offer(&self, resource: Resource, entries: &Entries) -> Option<Key> {
        let id = self.0[resource as usize]?;
        let lender = entries.find(id)?;
        (lender.stage == Stage::Running && lender.borrowers[resource as usize].is_none())
            .then_some(id.key)
    }
}

/// Entries that need the same and could borrow the same, so that only the first is looked at.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    lenders: Lenders,
    class: (u32, u32, Kind),
    tenant: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct Loans {
    /// The waiting entries that a slot holder waits for.
    awaited: BTreeMap<Key, (Lineage, Option<Group>)>,
    groups: BTreeMap<Group, BTreeSet<(u64, Key)>>,
    pub(super) may_have_changed: bool,
}

impl Loans {
    #[inline]
    pub(super) fn note_change(&mut self) {
        self.may_have_changed = !self.groups.is_empty();
    }
}

fn can_lend(holder: &Entry, resource: Resource, to: &Entry) -> bool {
    let same_pipeline = holder.pipeline == to.pipeline;
    match resource {
        Resource::Slot => same_pipeline,
        Resource::Workload => same_pipeline && holder.workload == to.workload,
        Resource::Tenant => same_pipeline && holder.call.tenant_key() == to.call.tenant_key(),
        Resource::Thread => {
            to.kind == Kind::Closure && holder.holds[Resource::Thread as usize] != Hold::None
        }
    }
}

impl State {
    pub(super) fn lenders(&self, key: Key, waiters: &Lineage) -> Lenders {
        let entry = &self.entries[key];
        let mut lenders = Lenders::NONE;
        // A future needs no thread, so it stops looking for one.
        let needed = if entry.kind == Kind::Closure { 4 } else { 3 };
        waiters.visit_waiting(self.lane, |id| {
            if let Some(holder) = self.entries.find(id).filter(|it| it.stage == Stage::Running) {
                for resource in Resource::ALL.into_iter().filter(|it| can_lend(holder, *it, entry))
                {
                    lenders.0[resource as usize].get_or_insert(id);
                }
            }
            match lenders.0[..needed].contains(&None) {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            }
        });
        lenders
    }

    /// Takes an ended entry out of each chain of loans. What it has lent stays with the borrower.
    pub(super) fn end_loans(&mut self, key: Key) {
        for resource in Resource::ALL {
            let entry = &mut self.entries[key];
            let (hold, right_of) = (entry.holds[resource as usize], entry.right_of);
            let borrower = entry.borrowers[resource as usize].take();
            if let Some(borrower) = borrower {
                entry.holds[resource as usize] = Hold::None;
                self.entries[borrower].holds[resource as usize] = hold;
                if resource == Resource::Thread {
                    self.entries[borrower].right_of = right_of;
                }
            }
            if let Hold::Borrowed(lender) = hold {
                self.entries[lender].borrowers[resource as usize] = borrower;
            }
        }
    }

    /// Records who waits for an entry, if it is still waiting itself.
    pub(crate) fn set_waiters_of(&mut self, id: WorkId, waiters: Lineage) {
        if self.entries.find(id).is_some_and(Entry::is_waiting) {
            self.set_waiters(id.key, waiters);
        }
    }

    pub(super) fn set_waiters(&mut self, key: Key, waiters: Lineage) {
        self.forget_waiters(key);
        if waiters.holders.is_empty() {
            return;
        }
        let (entry, lenders) = (&self.entries[key], self.lenders(key, &waiters));
        let group = (lenders != Lenders::NONE && entry.stage != Stage::Held).then(|| Group {
            lenders,
            class: (entry.pipeline, entry.workload, entry.kind),
            tenant: entry.call.tenant_key().cloned(),
        });
        if let Some(group) = &group {
            self.loans.groups.entry(group.clone()).or_default().insert((entry.seq, key));
        }
        self.loans.awaited.insert(key, (waiters, group));
        self.loans.note_change();
    }

    #[inline]
    pub(super) fn forget_waiters(&mut self, key: Key) {
        if !self.loans.awaited.is_empty() {
            self.take_waiters(key);
        }
    }

    fn take_waiters(&mut self, key: Key) -> Option<Lineage> {
        let (waiters, group) = self.loans.awaited.remove(&key)?;
        if let Some(group) = group
            && let Some(members) = self.loans.groups.get_mut(&group)
        {
            members.remove(&(self.entries[key].seq, key));
            if members.is_empty() {
                self.loans.groups.remove(&group);
            }
        }
        Some(waiters)
    }

    pub(super) fn relink(&mut self, key: Key) {
        if let Some(waiters) = self.take_waiters(key) {
            self.set_waiters(key, waiters);
        }
    }

    /// Finds every awaited entry's lenders anew, after a link further up has changed.
    pub(crate) fn relink_all(&mut self) {
        for key in self.loans.awaited.keys().copied().collect::<Vec<_>>() {
            self.relink(key);
        }
    }

    /// Deals with the oldest entry that a loan would let start. Says whether there was one.
    #[inline]
    pub(super) fn lend(&mut self) -> bool {
        std::mem::take(&mut self.loans.may_have_changed) && self.lend_to_oldest(|_, _| true)
    }

    /// The same for a pipeline's closures that must borrow, now that there is a thread for one.
    pub(super) fn give_thread_to_borrower(&mut self, pipeline: u32) -> bool {
        self.pipelines[pipeline as usize].borrower_lacks_thread = false;
        self.loans.note_change();
        let found = self.lend_to_oldest(|index, holds| {
            let borrows = holds.iter().any(|hold| matches!(hold, Hold::Borrowed(_)));
            index == pipeline && borrows && holds[Resource::Thread as usize] == Hold::Own
        });
        self.pipelines[pipeline as usize].borrower_went_last = found;
        found
    }

    /// Borrowers and the queue take a pipeline's threads in turn, so that neither starves.
    pub(super) fn is_borrowers_turn(&mut self, index: u32) -> bool {
        let pipeline = &mut self.pipelines[index as usize];
        let went_last = std::mem::take(&mut pipeline.borrower_went_last);
        let queue_may_start = pipeline.has_free_slot() && !pipeline.held;
        !(went_last && queue_may_start && self.next_in_line(index, true).is_some())
    }

    fn lend_to_oldest(&mut self, is_eligible: impl Fn(u32, &Holds) -> bool) -> bool {
        let groups = std::mem::take(&mut self.loans.groups);
        let heads = groups.iter().filter_map(|(group, members)| Some((group, *members.first()?)));
        let able = heads.filter_map(|(group, (seq, key))| {
            let (index, _, kind) = group.class;
            if kind == Kind::Closure && self.pipelines[index as usize].held {
                return None;
            }
            let sources = self.sources(key, &group.lenders);
            // With no slot free, nothing else would put its pipeline in line for a thread.
            if let Err(Limit::Lane(_)) = sources {
                self.pipelines[index as usize].borrower_lacks_thread = true;
                self.mark_hungry(index);
            }
            Some((seq, key, sources.ok().filter(|holds| is_eligible(index, holds))?))
        });
        let oldest = able.min_by_key(|(seq, ..)| *seq);
        self.loans.groups = groups;

        let Some((_, key, holds)) = oldest else { return false };
        let index = self.entries[key].pipeline;
        if self.is_past_deadline(key) {
            self.refuse(key, Cause::Deadline);
        } else if let Some(cause) = self.has_waited_too_long(key) {
            self.refuse(key, cause);
        } else if self.qualifies(key) {
            self.dequeue(key);
            self.grant(key, holds);
        }
        self.mark_dirty(index);
        self.loans.note_change();
        true
    }
}
