//! Waiting work by partition and by tenant, so that one at its limit holds up no other.
//!
//! A queue's discipline knows nothing of these limits. So when the work that it offers is blocked by
//! one, that work is *parked*: taken out of the order, under its subject. When the subject has room, the
//! first of its parked work is put back, regains its place, and on leaving passes the turn to the next.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::admission::request::Request;
use crate::chain::Progress;
use crate::clock::Nanos;
use crate::index::{EntryKey, PartitionKey};
use crate::limits::{LimitScope, Subject};
use crate::name::NameHash;

/// Bounds the time to count the work ahead of a newcomer that outranks some of it.
const MOST_COUNTED: usize = 1024;

/// By priority and progress, where those count, and then by age.
pub(super) type LinePlace = ((Reverse<i32>, Progress), u64, EntryKey);

#[derive(Default)]
pub(super) struct Line(BTreeSet<LinePlace>);

impl Line {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = EntryKey> {
        self.0.iter().map(|place| place.2)
    }

    pub(super) fn ahead_of(&self, place: LinePlace) -> usize {
        match self.0.last() {
            Some(last) if *last > place => self.0.range(..place).take(MOST_COUNTED).count(),
            _ => self.0.len(),
        }
    }

    /// The oldest, or else the newest, of the highest priority.
    pub(super) fn first(&self, is_newest_first: bool) -> Option<LinePlace> {
        let first = self.0.first()?;
        let mut of_its_priority = self.0.range(..=(first.0, u64::MAX, first.2));
        if is_newest_first { of_its_priority.next_back() } else { Some(first) }.copied()
    }

    /// The newest of the lowest priority.
    pub(super) fn last(&self) -> Option<LinePlace> {
        self.0.last().copied()
    }

    /// Those of the lowest priority, the oldest first.
    pub(super) fn lowest(&self) -> impl Iterator<Item = EntryKey> {
        let all = self.0.last().map(|last| self.0.range((last.0, 0, last.2)..));
        all.into_iter().flatten().map(|place| place.2)
    }
}

/// A line for each partition or tenant that has work waiting, parked or not.
pub(super) struct LinesBy<K> {
    lines: FxHashMap<K, Line>,
    by_length: BTreeSet<(usize, K)>,
    total: usize,
}

impl<K> Default for LinesBy<K> {
    fn default() -> Self {
        Self { lines: FxHashMap::default(), by_length: BTreeSet::new(), total: 0 }
    }
}

impl<K: Copy + Ord + Hash> LinesBy<K> {
    fn add(&mut self, key: K, place: LinePlace) {
        let line = self.lines.entry(key).or_default();
        self.by_length.remove(&(line.len(), key));
        self.total += usize::from(line.0.insert(place));
        self.by_length.insert((line.len(), key));
    }

    fn remove(&mut self, key: K, place: LinePlace) {
        let Some(line) = self.lines.get_mut(&key) else { return };
        self.by_length.remove(&(line.len(), key));
        self.total -= usize::from(line.0.remove(&place));
        match line.len() {
            0 => drop(self.lines.remove(&key)),
            length => drop(self.by_length.insert((length, key))),
        }
    }

    pub(super) fn of(&self, key: K) -> Option<&Line> {
        self.lines.get(&key)
    }

    pub(super) fn longest(&self) -> Option<&Line> {
        self.of(self.by_length.last()?.1)
    }

    pub(super) fn total(&self) -> usize {
        self.total
    }
}

#[derive(Default)]
struct Parked {
    line: Line,
    due: Option<Nanos>,
}

#[derive(Default)]
pub(super) struct Lines {
    /// For those that limits go by.
    partitions: LinesBy<PartitionKey>,
    tenants: LinesBy<NameHash>,
    parked: BTreeMap<Subject, Parked>,
    /// When time will have made room for a subject.
    by_time: BTreeSet<(Nanos, Subject)>,
    /// The subjects whose limits or work have changed.
    changed: Vec<Subject>,
}

impl Lines {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.partitions.total == 0 && self.parked.is_empty()
    }

    #[inline]
    pub(super) fn add(&mut self, request: &Request, place: LinePlace) {
        if request.is_in_line {
            self.partitions.add(request.partition, place);
        }
        request.tenant_line().into_iter().for_each(|tenant| self.tenants.add(tenant, place));
    }

    #[inline]
    pub(super) fn remove(&mut self, request: &Request, place: LinePlace) {
        if request.is_in_line {
            self.partitions.remove(request.partition, place);
        }
        request.tenant_line().into_iter().for_each(|tenant| self.tenants.remove(tenant, place));
    }

    pub(super) fn waiting(&self, partition: PartitionKey) -> Option<&Line> {
        self.partitions.of(partition)
    }

    pub(super) fn partitions(&self) -> &LinesBy<PartitionKey> {
        &self.partitions
    }

    pub(super) fn tenants(&self) -> &LinesBy<NameHash> {
        &self.tenants
    }

    pub(super) fn park(&mut self, subject: Subject, place: LinePlace) {
        self.parked.entry(subject).or_default().line.0.insert(place);
    }

    pub(super) fn unpark(&mut self, subject: &Subject, place: LinePlace) {
        let parked = self.parked.get_mut(subject).expect("it is parked there");
        if parked.line.0.remove(&place) && parked.line.len() == 0 {
            self.set_due(subject, None);
            self.parked.remove(subject);
        }
    }

    pub(super) fn parked(&self, subject: &Subject) -> Option<&Line> {
        self.parked.get(subject).map(|parked| &parked.line)
    }

    pub(super) fn set_due(&mut self, subject: &Subject, due: Option<Nanos>) {
        let Some(parked) = self.parked.get_mut(subject).filter(|it| it.due != due) else { return };
        if let Some(old) = std::mem::replace(&mut parked.due, due) {
            self.by_time.remove(&(old, subject.clone()));
        }
        self.by_time.extend(due.map(|due| (due, subject.clone())));
    }

    #[inline]
    pub(super) fn next_due(&self) -> Nanos {
        self.by_time.first().map_or(Nanos::MAX, |(due, _)| *due)
    }

    pub(super) fn note_change(&mut self, subject: Subject) {
        let has_line = matches!(subject, Subject::Partition(key) if self.waiting(key).is_some());
        if (has_line || self.parked.contains_key(&subject)) && self.changed.last() != Some(&subject)
        {
            self.changed.push(subject);
        }
    }

    pub(super) fn note_changes_beside(&mut self, request: &Request) {
        for scope in [LimitScope::Paused, LimitScope::Tenant, LimitScope::Partition] {
            self.note_change(scope.subject(&request.claim()));
        }
    }

    pub(super) fn note_all_changed(&mut self) {
        self.changed.retain(|subject| !self.parked.contains_key(subject));
        self.changed.extend(self.parked.keys().cloned());
    }

    /// A subject that must be looked at.
    #[inline]
    pub(super) fn pop_changed(&mut self, now: Nanos) -> Option<Subject> {
        self.changed.pop().or_else(|| {
            let (_, subject) = self.by_time.first().filter(|(due, _)| *due <= now)?.clone();
            self.set_due(&subject, None);
            Some(subject)
        })
    }
}
