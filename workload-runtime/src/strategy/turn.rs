//! Whose turn it is to produce. Plain data, under the strategy's lock.
//!
//! A request sets `wanted`, and only a thread that is about to call the producer clears it. The
//! producer is put down under the same lock, so whoever puts it down sees every earlier request,
//! and every later request sees that it is down.

use super::job::Held;
use crate::scheduler::ProducerThread;

/// Why a lane thread is on its way. There is at most one of each.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// It may be waiting in the lane's queue.
    Dispatch,
    /// It has the right to a thread, so a producer can rely on it.
    TakeOver,
}

pub(super) struct Turn {
    /// `None` while a thread is producing.
    producer: Option<Held>,
    wanted: bool,
    coming: [bool; 2],
    /// Whether a brief job has ended, and no other, since a thread last came to take over.
    has_brief_jobs: bool,
    last_was_brief: bool,
}

impl Turn {
    pub(super) fn new(producer: Held) -> Self {
        Self {
            producer: Some(producer),
            wanted: false,
            coming: [false; 2],
            has_brief_jobs: false,
            last_was_brief: false,
        }
    }

    pub(super) fn request(&mut self) {
        self.wanted = true;
    }

    /// The producer, if production is wanted and nobody else has it.
    #[inline]
    pub(super) fn claim(&mut self) -> Option<Held> {
        let producer = self.wanted.then(|| self.producer.take())??;
        self.wanted = false;
        Some(producer)
    }

    /// The same, for a thread that has run a job and may have lost its right to go on.
    pub(super) fn claim_from(&mut self, thread: &ProducerThread) -> Option<Held> {
        if thread.must_leave() { None } else { self.claim() }
    }

    /// One that has not been timed is taken to be like the last that was.
    pub(super) fn note_job(&mut self, was_brief: Option<bool>) {
        self.last_was_brief = was_brief.unwrap_or(self.last_was_brief);
        self.has_brief_jobs = self.last_was_brief;
    }

    /// Whether a thread that has come to take over should stand by. Moving the producer between
    /// cores would cost more than brief jobs do.
    pub(super) fn should_stand_by(&mut self) -> bool {
        std::mem::take(&mut self.has_brief_jobs)
    }

    /// The producer, wanted or not.
    pub(super) fn clear(&mut self) -> Option<Held> {
        self.producer.take()
    }

    /// Puts down a producer that has nothing more.
    pub(super) fn rest(&mut self, producer: Held) {
        self.producer = Some(producer);
    }

    /// Puts down a producer that may have more.
    #[inline]
    pub(super) fn interrupt(&mut self, producer: Held) {
        (self.producer, self.wanted) = (Some(producer), true);
    }

    /// Whether a request would go unserved unless a thread is sent.
    pub(super) fn is_neglected(&self) -> bool {
        self.wanted && self.producer.is_some() && self.coming == [false; 2]
    }

    #[inline]
    pub(super) fn is_coming(&self, purpose: Purpose) -> bool {
        self.coming[purpose as usize]
    }

    pub(super) fn set_coming(&mut self, purpose: Purpose, coming: bool) {
        self.coming[purpose as usize] = coming;
    }
}
