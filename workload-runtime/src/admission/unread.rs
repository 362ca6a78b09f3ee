//! An unread HTTP/2 body keeps the requests on its connection from getting theirs. If all that holds a limit has
//! had it for a while, a request that waits with such a body is refused.

use std::collections::BTreeSet;

use super::Shared;
use super::running::Running;
use crate::clock::Nanos;
use crate::index::EntryKey;
use crate::limits::Blocked;
use crate::task::WorkId;

/// By when to look at each. It may have left the queue by then.
#[derive(Default)]
pub(super) struct UnreadBodies(BTreeSet<Watched>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Watched {
    due: Nanos,
    id: WorkId,
    /// How long the holders must have stood still before its body is blamed.
    patience: Nanos,
}

impl UnreadBodies {
    pub(super) fn watch(&mut self, id: WorkId, patience: Nanos, now: Nanos) {
        self.0.insert(Watched { due: now + patience, id, patience });
    }

    pub(super) fn next_due(&self) -> Nanos {
        self.0.first().map_or(Nanos::MAX, |it| it.due)
    }

    /// Looks at one that is due, and returns it if it must be refused. Holders that came by the bypass have started
    /// by `last_bypassing`.
    pub(super) fn review(
        &mut self,
        p: &Shared,
        running: &Running,
        last_bypassing: Option<Nanos>,
        now: Nanos,
    ) -> Option<EntryKey> {
        let Watched { id, patience, .. } =
            (self.next_due() <= now).then(|| self.0.pop_first())??;
        let request = &p.entries.find(id).filter(|it| it.is_waiting())?.request;
        let blocked =
            p.limits.check(&request.claim(), now, |_| false).err().filter(|it| !it.limit.is_rate());
        let newest = |it: Blocked| running.holders(p, it.kind, request).next().map(|it| it.granted);
        let since = blocked.and_then(|it| newest(it).max(last_bypassing)).unwrap_or(now);
        if since + patience <= now {
            return Some(id.key);
        }
        self.watch(id, patience, since);
        None
    }
}
