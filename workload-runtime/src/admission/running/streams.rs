//! The items of a `process` stream are not polled while its consumer awaits a call of its own. If they are all
//! that holds a limit, one waiting call may exceed it. That call is then a holder too, so the next one waits.

use super::Running;
use crate::admission::Shared;
use crate::admission::entry::{Entry, EntryState, Payload};
use crate::admission::request::{Kind, Request};
use crate::clock::Nanos;
use crate::consumer::Consumer;
use crate::error::Limit;
use crate::limits::{Blocked, Grant};

/// The consumer that would have to poll this work, if that is away.
fn absent_consumer(request: &Request) -> Option<&Consumer> {
    request.call.consumer().filter(|it| it.is_away() && request.kind == Kind::Future)
}

impl Running {
    #[inline]
    pub(crate) fn has_streams(&self) -> bool {
        self.streamed > 0
    }

    /// Leave for waiting work to start past the items of absent consumers. `is_stalled` is set once such items
    /// hold any up.
    pub(crate) fn grant_past_streams(
        &self,
        p: &Shared,
        entry: &Entry,
        is_stalled: &mut bool,
        now: Nanos,
    ) -> Option<Grant> {
        let Entry { request, state, payload, .. } = entry;
        let is_set_aside = matches!(state, EntryState::Held | EntryState::Following);
        if is_set_aside || request.is_persistent() || absent_consumer(request).is_some() {
            return None;
        }
        let may_exceed = |&Blocked { kind, limit }: &Blocked| {
            let holders = || self.holders(p, kind, request).map(|it| &it.request);
            if limit.is_closed()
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
            *is_stalled = true;
            let Limit::Cost(max_cost) = limit else { return true };
            // Only the consumer may take more than an item has left. Its stream leaves it that from now on.
            caller.inspect(|it| it.note_cost(request.cost));
            request.cost <= max_cost
                && (caller.is_some() || holders().any(|it| it.cost >= request.cost))
        };
        p.limits.check_exceeding(&request.claim(), now, may_exceed).filter(|_| *is_stalled)
    }
}
