//! How a scheduler reaches the member that keeps its leases.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::task::{Poll, Waker};

use crossbeam_channel::{Receiver, Sender};

use crate::config::PipelineId;
use crate::contain;
use crate::fleet::lease::Answer;

pub(crate) enum FleetEvent {
    Demand(PipelineId),
    /// With the key of a limit.
    Hint(String),
    /// With the key and the `seq` of a call.
    Outcome(Arc<str>, u64, Result<Answer, String>),
    Leave,
}

#[derive(Default)]
pub(crate) struct FleetLink {
    events: OnceLock<Sender<FleetEvent>>,
    /// Those who wait for the member to give its leases back, while there is one.
    until_left: Mutex<Option<Vec<Waker>>>,
}

impl FleetLink {
    /// It is called once at most, before any work is submitted.
    pub(crate) fn join(&self) -> Receiver<FleetEvent> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        self.events.get_or_init(|| sender);
        *self.until_left.lock().unwrap_or_else(PoisonError::into_inner) = Some(Vec::new());
        receiver
    }

    pub(crate) fn events(&self) -> Option<&Sender<FleetEvent>> {
        self.events.get()
    }

    pub(crate) fn send(&self, event: FleetEvent) {
        let _member_may_be_done = self.events().map(|events| events.send(event));
    }

    pub(crate) fn has_left(&self) {
        let wakers = self.until_left.lock().unwrap_or_else(PoisonError::into_inner).take();
        wakers.into_iter().flatten().for_each(|waker| contain::shield(|| waker.wake()));
    }

    pub(crate) fn poll_left(&self, waker: &Waker) -> Poll<()> {
        let Some(wakers) = &mut *self.until_left.lock().unwrap_or_else(PoisonError::into_inner)
        else {
            return Poll::Ready(());
        };
        if !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
        Poll::Pending
    }
}
