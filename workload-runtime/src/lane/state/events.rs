//! Events on their way to the listeners, in order.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Effect, Key, Kind, State, label};
use crate::incident::{Incident, IncidentKind};
use crate::lane::policy::{Event, EventKind, Listener, ListenerId};

/// How far listeners may fall behind before events are dropped.
const MAX_BACKLOG: usize = 65_536;

/// Events, and the listeners that the lane had when they happened.
type Batch = (Vec<Event>, Vec<Listener>);

#[derive(Default)]
pub(super) struct Events {
    listeners: Vec<(ListenerId, Listener)>,
    batches: VecDeque<Batch>,
    /// Events since the last batch.
    latest: Vec<Event>,
    /// How many events are in `batches` and `latest`.
    backlog: usize,
    dropped: u64,
    /// One errand at a time delivers, which keeps the order.
    delivering: bool,
}

impl Events {
    #[inline]
    pub(super) fn nobody_listens(&self) -> bool {
        self.listeners.is_empty()
    }

    fn end_batch(&mut self) {
        if !self.latest.is_empty() {
            let listeners = self.listeners.iter().map(|(_, listener)| Arc::clone(listener));
            self.batches.push_back((std::mem::take(&mut self.latest), listeners.collect()));
        }
    }
}

impl State {
    #[inline]
    pub(super) fn announce(&mut self, kind: EventKind, key: Key) {
        if !self.events.nobody_listens() && self.entries[key].kind == Kind::Closure {
            self.record_event(kind, key);
        }
    }

    #[cold]
    fn record_event(&mut self, kind: EventKind, key: Key) {
        let events = &mut self.events;
        if events.backlog == MAX_BACKLOG {
            events.dropped += 1;
            return;
        }
        let label = Arc::clone(label(&self.pipelines, &self.entries[key]));
        events.latest.push(Event { kind, label });
        events.backlog += 1;
        if !std::mem::replace(&mut events.delivering, true) {
            self.outbox.push(Effect::Announce);
        }
    }

    /// The next events and who hears them. `None` ends the errand.
    pub(crate) fn take_events(&mut self) -> Option<Batch> {
        let events = &mut self.events;
        let dropped = std::mem::take(&mut events.dropped);
        if dropped > 0 {
            let message = format!("slow listeners of lane {} missed {dropped} events", self.lane);
            let incident = Incident::new(IncidentKind::EventsDropped, message);
            self.outbox.push(Effect::Report(Box::new(incident)));
        }
        events.end_batch();
        events.delivering = events.backlog > 0;
        events.batches.pop_front().inspect(|(batch, _)| events.backlog -= batch.len())
    }

    pub(crate) fn add_listener(&mut self, id: ListenerId, listener: Listener) {
        self.close_inboxes();
        self.events.end_batch();
        self.events.listeners.push((id, listener));
    }

    pub(crate) fn remove_listener(&mut self, id: ListenerId) -> Option<Listener> {
        let place = self.events.listeners.iter().position(|(known, _)| *known == id)?;
        self.events.end_batch();
        Some(self.events.listeners.remove(place).1)
    }
}
