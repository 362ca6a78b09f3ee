//! Events on their way to the listeners, in order.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::policy::{Event, Listener, ListenerId};

/// How far listeners may fall behind before events are dropped.
const MAX_BACKLOG: usize = 65_536;

/// Events, and the listeners that the lane had when they happened.
type Batch = (Vec<Event>, Vec<Listener>);

#[derive(Default)]
pub(crate) struct Events {
    listeners: Vec<(ListenerId, Listener)>,
    batches: VecDeque<Batch>,
    /// Events since the last batch.
    latest: Vec<Event>,
    /// How many events are in `batches` and `latest`.
    backlog: usize,
    dropped: u64,
    /// One callback at a time delivers, which keeps the order.
    is_delivering: bool,
}

impl Events {
    #[inline]
    pub(super) fn has_listeners(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// Says whether somebody must now be sent to deliver it.
    pub(super) fn record(&mut self, event: Event) -> bool {
        if self.backlog == MAX_BACKLOG {
            self.dropped += 1;
            return false;
        }
        self.latest.push(event);
        self.backlog += 1;
        !std::mem::replace(&mut self.is_delivering, true)
    }

    /// How many events were dropped, and the next ones with who hears them. `None` ends the delivery.
    pub(crate) fn take(&mut self) -> (u64, Option<Batch>) {
        self.end_batch();
        self.is_delivering = self.backlog > 0;
        let batch = self.batches.pop_front().inspect(|(batch, _)| self.backlog -= batch.len());
        (std::mem::take(&mut self.dropped), batch)
    }

    pub(crate) fn add_listener(&mut self, id: ListenerId, listener: Listener) {
        self.end_batch();
        self.listeners.push((id, listener));
    }

    pub(crate) fn remove_listener(&mut self, id: ListenerId) -> Option<Listener> {
        let place = self.listeners.iter().position(|(known, _)| *known == id)?;
        self.end_batch();
        Some(self.listeners.remove(place).1)
    }

    fn end_batch(&mut self) {
        if !self.latest.is_empty() {
            let listeners = self.listeners.iter().map(|(_, listener)| Arc::clone(listener));
            self.batches.push_back((std::mem::take(&mut self.latest), listeners.collect()));
        }
    }
}
