//! Deadlocks in which the work that has the slots cannot go on until some waiting work does.
//!
//! - The items of a `process` stream are not polled while its consumer awaits a call of its own. If they are all
//!   that holds a limit, one waiting call may exceed it. That call is then a holder too, so the next one waits.
//! - An unread HTTP/2 body keeps the requests on its connection from getting theirs. If all that holds a limit
//!   has had it for a while, a request that waits with such a body is refused.

use std::collections::BTreeSet;
use std::task::Waker;

use super::dispatch::Step;
use super::entry::{Entry, EntryState, Payload};
use super::request::{Kind, Request, Submission};
use super::{Admission, BATCH, Section};
use crate::clock::Nanos;
use crate::consumer::Consumer;
use crate::error::{Cause, Obstacle};
use crate::limits::{Blocked, LimitKind};
use crate::task::WorkId;

/// Bounds the time to find a call that may pass.
const MOST_LOOKED_AT: usize = 64;

#[derive(Default)]
pub(super) struct Stalls {
    /// How many futures with a slot are polled by a stream.
    streamed: usize,
    /// The requests with an unread body, by when to look at each. It may have left the queue by then.
    unread: BTreeSet<Unread>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Unread {
    due: Nanos,
    id: WorkId,
    /// How long the holders must have stood still before its body is blamed.
    patience: Nanos,
}

impl Stalls {
    /// Work has got its slot, or given it back.
    #[inline]
    pub(super) fn count(&mut self, request: &Request, change: isize) {
        if request.call.consumer().is_some() {
            self.streamed = self.streamed.wrapping_add_signed(change);
        }
    }

    #[inline]
    pub(super) fn has_streams(&self) -> bool {
        self.streamed > 0
    }

    pub(super) fn next_due(&self) -> Nanos {
        self.unread.first().map_or(Nanos::MAX, |it| it.due)
    }
}

/// The consumer that would have to poll this work, if that is away.
fn absent_consumer(request: &Request) -> Option<&Consumer> {
    request.call.consumer().filter(|it| it.is_away() && request.kind == Kind::Future)
}

impl Admission {
    /// The work that shares this limit with a request and has a slot, the newest first.
    fn holders(&self, kind: LimitKind, request: &Request) -> impl Iterator<Item = &Entry> {
        let subject = kind.scope().subject(request.claim());
        let shares = move |it: &&Entry| kind.scope().subject(it.request.claim()) == subject;
        self.granted.newest_first(&self.entries).filter(shares)
    }

    /// Says whether one more call would fit beside so many items like this, and if so counts their
    /// consumer as away.
    pub(crate) fn let_consumer_leave(
        &mut self,
        s: &mut Section,
        item: &Submission,
        items: usize,
        waker: &Waker,
    ) -> bool {
        let request = self.request_of(s, item, Kind::Future);
        let highest_cost = item.call.consumer().map_or(0, Consumer::highest_cost);
        let spare_cost = highest_cost.saturating_sub(request.cost);
        let has_room = items < self.limits.enforced_slots(request.claim(), spare_cost);
        if let Some(consumer) = item.call.consumer().filter(|_| has_room) {
            consumer.left(waker);
            self.note_change();
        }
        has_room
    }

    /// Starts the oldest waiting call that only the items of absent consumers hold up.
    pub(super) fn pass_absent_consumers(&mut self, s: &mut Section) -> Step {
        let mut is_behind_stalled = false;
        for key in Vec::from_iter(self.backlog.by_age().iter(&self.entries).take(MOST_LOOKED_AT)) {
            let Entry { request, state, payload, .. } = &self.entries[key];
            if request.is_persistent()
                || absent_consumer(request).is_some()
                || matches!(state, EntryState::Held | EntryState::Following)
                || (request.kind == Kind::Closure && self.is_held)
            {
                continue;
            }
            let mut is_stalled = false;
            let may_exceed = |&Blocked { kind, obstacle }: &Blocked| {
                let holders = || self.holders(kind, request).map(|it| &it.request);
                if obstacle.is_closed()
                    || holders().next().is_none()
                    || !holders().all(|it| absent_consumer(it).is_some())
                {
                    return false;
                }
                let caller = holders()
                    .filter_map(absent_consumer)
                    .find(|it| matches!(payload, Payload::Waker(waker) if it.is_woken_by(waker)));
                // A closure may be the consumer's too, or a future inside a combinator. In its own pipeline a
                // stream leaves room, so it seldom comes to this. Elsewhere nobody else may pass.
                if caller.is_none() && !holders().any(Request::is_persistent) {
                    return false;
                }
                is_stalled = true;
                let Obstacle::Cost(max_cost) = obstacle else { return true };
                // Only the consumer may take more than an item has left. Its stream leaves it that from now on.
                caller.inspect(|it| it.note_cost(request.cost));
                request.cost <= max_cost
                    && (caller.is_some() || holders().any(|it| it.cost >= request.cost))
            };
            let grant = self.limits.check_exceeding(request.claim(), s.now, may_exceed);
            is_behind_stalled |= is_stalled;
            match grant
                .filter(|_| is_behind_stalled)
                .map(|it| self.with_thread(s, request, it, None))
            {
                Some(Ok(permission)) => return self.start_waiting(s, key, &permission),
                Some(Err(_)) => {
                    s.lane().wait_for_thread(self.id.index);
                    if s.lane().defer_if_thread_is_free(self.id.index) {
                        return Step::Deferred;
                    }
                }
                None => {}
            }
        }
        Step::Nothing
    }

    /// The waiting request has a body that nobody can read meanwhile.
    pub(crate) fn watch_for_stall(&mut self, s: &mut Section, id: WorkId, patience: Nanos) {
        s.read_clock(&self.clock);
        self.stalls.unread.insert(Unread { due: s.now + patience, id, patience });
        self.alarm.want(s.now + patience, &mut s.effects);
    }

    pub(super) fn refuse_stalling(&mut self, s: &mut Section) {
        for _ in 0..BATCH {
            let is_due = self.stalls.next_due() <= s.now;
            let Some(Unread { id, patience, .. }) =
                is_due.then(|| self.stalls.unread.pop_first()).flatten()
            else {
                return;
            };
            let Some(entry) = self.entries.find(id).filter(|it| it.is_waiting()) else { continue };
            let blocked = self.limits.check(entry.request.claim(), s.now, |_| false).err();
            let newest = blocked
                .filter(|it| !it.obstacle.is_rate())
                .and_then(|it| self.holders(it.kind, &entry.request).next());
            match newest.map_or(s.now, |it| it.granted) + patience {
                due if due > s.now => drop(self.stalls.unread.insert(Unread { due, id, patience })),
                _ => self.refuse(s, id.key, Cause::UnreadBody),
            }
        }
    }
}
