//! Waiting work borrows what its waiting ancestors hold.
//!
//! For each limit that has no room, an entry borrows that of its nearest waiting ancestor that
//! holds it, unless it is lent already. A borrower can lend on. A lender that ends leaves what it
//! lent with its borrower. A loan changes no count, so no limit is exceeded.
//!
//! Entries that need the same and could borrow the same form a *group*, of which only the oldest
//! is looked at. A group is either a *candidate*, or *parked* under the two things of which either
//! would let it go on: the limit that blocked it, and its lender for that limit. When one of those
//! comes free, only the oldest group under it becomes a candidate. That passes the news to the
//! next, unless it finds the same thing in its way again. So a release looks at few groups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::admission::entry::Entries;
use crate::admission::request::{Kind, Request};
use crate::clock::Nanos;
use crate::error::{Cause, Limit};
use crate::index::{EntryKey, PartitionKey};
use crate::limits::{Claim, LimitKind, LimitScope, Nested, Subject};
use crate::task::{Holder, Lineage, LinkId, WorkId};

/// The nearest waiting ancestors that hold what an entry needs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lenders {
    pub(crate) of_scope: [Option<WorkId>; LimitScope::ALL.len()],
    pub(crate) of_thread: Option<Holder>,
}

impl Lenders {
    #[inline]
    pub(crate) fn of(&self, kind: LimitKind) -> Option<WorkId> {
        self.of_scope[kind.scope() as usize]
    }

    /// Work must not wait for cost that its waiting ancestor holds, since that is never lent.
    pub(crate) fn refusal(&self, need: Need, by: Limit) -> Option<Cause> {
        let (Need::Limit(kind), Limit::Cost(max_cost)) = (need, by) else { return None };
        self.of(kind)
            .filter(|_| kind.nested() == Nested::IsRefused)
            .map(|_| Cause::NestedCost { max_cost })
    }
}

/// What can keep a group from starting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Limit(LimitKind),
    Thread,
    /// The child qualifier's consent. A change of policy regroups everything.
    Consent,
    /// Its turn, after work that a rate or a cost blocks.
    Turn,
}

/// Where a need can be met.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Free(Subject),
    Lender(WorkId),
}

type Wait = (Need, Source);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    lenders: Lenders,
    partition: PartitionKey,
    cost: u64,
    kind: Kind,
    tenant: Option<Arc<str>>,
}

/// An entry, by age.
type GroupMember = (u64, EntryKey);

/// A waiting entry that a slot holder waits for.
struct Awaited {
    waiters: Lineage,
    /// The links that were followed to find its lenders.
    links: SmallVec<[LinkId; 1]>,
    group: Option<GroupKey>,
    /// If it is the oldest of a parked group.
    parked_under: SmallVec<[Wait; 2]>,
}

#[derive(Clone, Copy, Default)]
struct Chain {
    lender: Option<EntryKey>,
    borrower: Option<EntryKey>,
}

#[derive(Default)]
pub(crate) struct Loans {
    /// For each entry with a slot that has lent or borrowed.
    chains: FxHashMap<EntryKey, [Chain; LimitKind::COUNT]>,
    /// The oldest of each group that is a candidate, with the news that it must pass on.
    candidates: BTreeMap<GroupMember, Option<Wait>>,
    parked: BTreeMap<Wait, BTreeSet<GroupMember>>,
    /// Boxed, since the map moves its values about at each change.
    awaited: BTreeMap<EntryKey, Box<Awaited>>,
    groups: BTreeMap<GroupKey, BTreeSet<GroupMember>>,
    by_link: BTreeSet<(LinkId, EntryKey)>,
    /// When time will have made room where groups are parked.
    by_time: BTreeSet<(Nanos, Wait)>,
}

impl Loans {
    /// Whether no loan is out or wanted.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.chains.is_empty() && self.awaited.is_empty()
    }

    // Loans that are out.

    /// Whether the lender, if there is one, can lend this limit now.
    #[inline]
    pub(crate) fn can_borrow(&self, entries: &Entries, lenders: &Lenders, kind: LimitKind) -> bool {
        lenders.of(kind).is_some_and(|lender| {
            let chain = self.chains.get(&lender.key).map(|chains| chains[kind as usize]);
            entries.find(lender).is_some() && chain.is_none_or(|chain| chain.borrower.is_none())
        })
    }

    pub(crate) fn lend(&mut self, kind: LimitKind, lender: EntryKey, borrower: EntryKey) {
        self.chain(lender, kind).borrower = Some(borrower);
        self.chain(borrower, kind).lender = Some(lender);
    }

    /// Takes an ended entry out of each chain of loans.
    #[inline(always)]
    pub(crate) fn end(&mut self, entries: &mut Entries, id: WorkId) {
        if !self.chains.is_empty() {
            self.leave_chains(entries, id);
        }
    }

    fn leave_chains(&mut self, entries: &mut Entries, id: WorkId) {
        let Some(chains) = self.chains.remove(&id.key) else { return };
        let mut grant = entries[id.key].grant;
        for (kind, Chain { lender, borrower }) in LimitKind::ALL.into_iter().zip(chains) {
            if let Some(borrower) = borrower {
                self.chain(borrower, kind).lender = lender;
                grant.pass_on(kind, &mut entries[borrower].grant);
            }
            if let Some(key) = lender {
                self.chain(key, kind).borrower = borrower;
                self.repaid(Need::Limit(kind), WorkId { seq: entries[key].request.seq, key, ..id });
            }
        }
        entries[id.key].grant = grant;
    }

    fn chain(&mut self, key: EntryKey, kind: LimitKind) -> &mut Chain {
        &mut self.chains.entry(key).or_default()[kind as usize]
    }

    // Who may want one.

    /// Records who waits for a waiting entry, which must not be known here yet.
    pub(crate) fn add(
        &mut self,
        (key, request): (EntryKey, &Request),
        waiters: Lineage,
        (lenders, links): (Lenders, SmallVec<[LinkId; 1]>),
    ) {
        let group = (lenders != Lenders::default()).then(|| GroupKey {
            lenders,
            partition: request.partition,
            cost: request.cost,
            kind: request.kind,
            tenant: request.call.tenant_key().cloned(),
        });
        if let Some(group) = &group {
            let members = self.groups.entry(group.clone()).or_default();
            let (oldest, member) = (members.first().copied(), (request.seq, key));
            members.insert(member);
            if oldest.is_none_or(|oldest| member < oldest) {
                oldest.inspect(|oldest| self.withdraw(*oldest));
                self.candidates.insert(member, None);
            }
        }
        self.by_link.extend(links.iter().map(|link| (*link, key)));
        let awaited = Awaited { waiters, links, group, parked_under: SmallVec::new() };
        self.awaited.insert(key, Box::new(awaited));
    }

    /// Forgets who waits for an entry, and returns that.
    #[inline]
    pub(crate) fn remove(&mut self, key: EntryKey, seq: u64) -> Option<Lineage> {
        if self.awaited.is_empty() || !self.awaited.contains_key(&key) {
            return None;
        }
        self.withdraw((seq, key));
        let Awaited { waiters, links, group, .. } = *self.awaited.remove(&key)?;
        links.into_iter().for_each(|link| _ = self.by_link.remove(&(link, key)));
        if let Some(group) = group
            && let Some(members) = self.groups.get_mut(&group)
        {
            members.remove(&(seq, key));
            match members.first() {
                Some(&next) if next.0 > seq => drop(self.candidates.insert(next, None)),
                Some(_) => {}
                None => drop(self.groups.remove(&group)),
            }
        }
        Some(waiters)
    }

    /// The entries whose lenders depend on this link, from `after` on.
    pub(crate) fn next_behind(&self, link: LinkId, after: Option<EntryKey>) -> Option<EntryKey> {
        let from = EntryKey::new(after.map_or(0, |key| key.get() + 1));
        self.by_link.range((link, from)..).next().filter(|it| it.0 == link).map(|it| it.1)
    }

    pub(crate) fn awaited(&self) -> impl Iterator<Item = (EntryKey, Option<Lenders>)> {
        self.awaited.iter().map(|(key, it)| (*key, it.group.as_ref().map(|group| group.lenders)))
    }

    // Whose turn it is.

    /// The oldest entry that may be able to start. The caller starts, parks or removes it.
    #[inline]
    pub(crate) fn candidate(&self) -> Option<(EntryKey, Lenders)> {
        let (&(_, key), _) = self.candidates.first_key_value()?;
        Some((key, self.awaited[&key].group.as_ref()?.lenders))
    }

    pub(crate) fn park_candidate(&mut self, need: Need, claim: &Claim<'_>, until: Nanos) {
        let Some((member, news)) = self.candidates.pop_first() else { return };
        let awaited = self.awaited.get_mut(&member.1).expect("a candidate is awaited");
        let lenders = awaited.group.as_ref().expect("a candidate has a group").lenders;
        let (subject, lender) = match need {
            Need::Limit(kind) => (kind.scope().subject(claim), lenders.of(kind)),
            Need::Thread => (Subject::Pipeline, lenders.of_thread.map(|holder| holder.id)),
            Need::Consent | Need::Turn => (Subject::Pipeline, None),
        };
        if until != Nanos::MAX {
            self.by_time.insert((until, (need, Source::Free(subject.clone()))));
        }
        for source in lender.map(Source::Lender).into_iter().chain([Source::Free(subject)]) {
            self.parked.entry((need, source.clone())).or_default().insert(member);
            awaited.parked_under.push((need, source));
        }
        if let Some(news) = news.filter(|(met, _)| *met != need) {
            self.notify(news);
        }
    }

    /// The limits that this work counted against may have room.
    #[inline(always)]
    pub(crate) fn released(&mut self, request: &Request) {
        if !self.parked.is_empty() {
            self.notify_limits_of(request);
        }
    }

    fn notify_limits_of(&mut self, request: &Request) {
        for kind in LimitKind::ALL {
            self.notify((Need::Limit(kind), Source::Free(kind.scope().subject(&request.claim()))));
        }
    }

    #[inline]
    pub(crate) fn next_due(&self) -> Nanos {
        self.by_time.first().map_or(Nanos::MAX, |(due, _)| *due)
    }

    /// Says whether anything had fallen due.
    #[inline]
    pub(crate) fn notify_due(&mut self, now: Nanos) -> bool {
        let due = (self.next_due() <= now).then(|| self.by_time.pop_first()).flatten();
        due.map(|(_, wait)| self.notify(wait)).is_some()
    }

    /// Any limit may have room.
    pub(crate) fn retuned(&mut self) {
        let waits = self.parked.keys().filter(|(_, source)| matches!(source, Source::Free(_)));
        Vec::from_iter(waits.cloned()).into_iter().for_each(|wait| self.notify(wait));
    }

    pub(crate) fn repaid(&mut self, need: Need, lender: WorkId) {
        self.notify((need, Source::Lender(lender)));
    }

    #[inline]
    pub(crate) fn needs_thread(&self) -> bool {
        !self.parked.is_empty() && self.parked.contains_key(&FREE_THREAD)
    }

    /// Work that was blocked may no longer be.
    #[inline]
    pub(crate) fn blocks_cleared(&mut self) {
        if !self.parked.is_empty() {
            self.notify((Need::Turn, Source::Free(Subject::Pipeline)));
        }
    }

    pub(crate) fn thread_is_free(&mut self) {
        self.notify(FREE_THREAD);
    }

    fn notify(&mut self, wait: Wait) {
        let Some(&oldest) = self.parked.get(&wait).and_then(BTreeSet::first) else { return };
        self.withdraw(oldest);
        self.candidates.insert(oldest, Some(wait));
    }

    /// Makes the entry neither a candidate nor parked.
    fn withdraw(&mut self, member: GroupMember) {
        let awaited = self.awaited.get_mut(&member.1).expect("a member is awaited");
        for wait in std::mem::take(&mut awaited.parked_under) {
            let members = self.parked.get_mut(&wait).expect("it is parked there");
            if members.remove(&member) && members.is_empty() {
                self.parked.remove(&wait);
            }
        }
        if let Some(Some(news)) = self.candidates.remove(&member) {
            self.notify(news);
        }
    }
}

const FREE_THREAD: Wait = (Need::Thread, Source::Free(Subject::Pipeline));
