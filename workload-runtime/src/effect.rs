//! What a critical section leaves to be done once its locks are released.

use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use crate::clock::Nanos;
use crate::config::{Lane, PipelineId};
use crate::error::{Error, ErrorKind, Label};
use crate::report::{AdaptiveChange, Incident, IncidentKind};
use crate::task::{Job, Parker, Runnable};

pub(crate) type Effects = SmallVec<[Effect; 2]>;

pub(crate) enum Effect {
    Wake(Waker),
    Unpark(Arc<Parker>),
    /// Tell the spinning workers that a closure is ready.
    SignalSpinners(Lane),
    StartThread(Lane),
    RunInline(Lane),
    /// Publish the value of a task that has given its slot back.
    Settle(Arc<dyn Runnable>),
    /// Deliver the error of an accepted closure, then tell its pipeline.
    Fail(Box<(Job, Error, PipelineId)>),
    /// An accepted future was refused.
    Refused(Box<Error>),
    /// Work has panicked after it had its outcome.
    Unobserved(Box<Error>),
    LimitChanged(Box<(Arc<Label>, usize, usize)>),
    AdaptiveChange(Box<(Arc<Label>, AdaptiveChange)>),
    Report(Box<Incident>),
    /// Drop something of a user's.
    Discard(Box<dyn Send>),
    SetAlarm(AlarmOwner, Nanos),
    /// Events wait for the lane's listeners.
    Announce(Lane),
    /// The figures have changed, and nothing is set to publish them yet.
    Publish,
    /// What an item wants of its fleet has changed.
    WakeFleet(PipelineId),
    /// The manager is draining and has nothing left.
    Drained,
}

/// The order of effects. Code that may wait comes after whatever it could be waiting for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    Signals,
    /// Results, which go through a subscriber's code.
    Outcomes,
    Destructors,
    InlineWork,
    EndOfDrain,
}

impl Effect {
    pub(crate) fn order(&self) -> Order {
        match self {
            Self::Fail(failure) if failure.1.kind() == ErrorKind::Cancelled => Order::Destructors,
            Self::Discard(_) => Order::Destructors,
            Self::Fail(_) | Self::Refused(_) | Self::LimitChanged(_) | Self::AdaptiveChange(_) => {
                Order::Outcomes
            }
            Self::RunInline(_) => Order::InlineWork,
            Self::Drained => Order::EndOfDrain,
            _ => Order::Signals,
        }
    }

    pub(crate) fn report(kind: IncidentKind, message: String) -> Self {
        Self::Report(Box::new(Incident::new(kind, message)))
    }

    pub(crate) fn limit_changed(label: &Arc<Label>, from: usize, to: usize) -> Option<Self> {
        (from != to).then(|| Self::LimitChanged(Box::new((Arc::clone(label), from, to))))
    }

    /// Reports and drops a user's policy that has misbehaved.
    pub(crate) fn dismiss(
        what: &str,
        lane: Lane,
        fault: &str,
        policy: impl Send + 'static,
    ) -> [Self; 2] {
        let message = format!("the {what} in lane {lane} {fault}, and was removed");
        [Self::report(IncidentKind::PolicyRemoved, message), Self::Discard(Box::new(policy))]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AlarmOwner {
    Lane(Lane),
    Pipeline(PipelineId),
}

/// Remembers what the timer has been asked for, so that it is asked only for something earlier.
pub(crate) struct Alarm {
    owner: AlarmOwner,
    set_for: Nanos,
    is_unreliable: bool,
}

impl Alarm {
    pub(crate) fn new(owner: AlarmOwner) -> Self {
        Self { owner, set_for: Nanos::MAX, is_unreliable: false }
    }

    /// `Nanos::MAX` is never.
    #[inline]
    pub(crate) fn want(&mut self, at: Nanos, effects: &mut Effects) {
        if at < self.set_for {
            self.set_for = at;
            effects.push(Effect::SetAlarm(self.owner, at));
        }
    }

    pub(crate) fn has_rung(&mut self) {
        self.set_for = Nanos::MAX;
    }

    /// The timer has no thread. The next time that is wanted asks for one again.
    pub(crate) fn has_failed(&mut self) {
        (self.set_for, self.is_unreliable) = (Nanos::MAX, true);
    }

    pub(crate) fn covers(&self, at: Nanos) -> bool {
        self.set_for <= at || self.is_unreliable
    }
}
