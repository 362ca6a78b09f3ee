//! Whose turn it is to produce. Plain data, under the strategy's lock.
//!
//! A request sets `wanted`, and only a thread that is about to call the producer clears it. The
//! producer is put down under the same lock, so whoever puts it down sees every earlier request,
//! and every later request sees that it is down.

/// Why a lane thread is on its way. There is at most one of each.
#[derive(Clone, Copy)]
pub(super) enum Errand {
    /// It may be waiting in the lane's queue.
    Dispatch,
    /// It has the right to a thread, so a producer can rely on it.
    Relief,
}

pub(super) struct Turn<P> {
    /// `None` while a thread is producing.
    producer: Option<P>,
    wanted: bool,
    coming: [bool; 2],
}

impl<P> Turn<P> {
    pub(super) fn new(producer: P) -> Self {
        Self { producer: Some(producer), wanted: false, coming: [false; 2] }
    }

    pub(super) fn request(&mut self) {
        self.wanted = true;
    }

    /// The producer, if production is wanted and nobody else has it.
    #[inline]
    pub(super) fn claim(&mut self) -> Option<P> {
        let producer = self.wanted.then(|| self.producer.take())??;
        self.wanted = false;
        Some(producer)
    }

    /// Puts down a producer that has nothing more.
    pub(super) fn rest(&mut self, producer: P) {
        self.producer = Some(producer);
    }

    /// Puts down a producer that may have more.
    #[inline]
    pub(super) fn interrupt(&mut self, producer: P) {
        (self.producer, self.wanted) = (Some(producer), true);
    }

    /// Whether a request would go unserved unless a thread is sent.
    pub(super) fn is_neglected(&self) -> bool {
        self.wanted && self.producer.is_some() && self.coming == [false; 2]
    }

    #[inline]
    pub(super) fn is_coming(&self, errand: Errand) -> bool {
        self.coming[errand as usize]
    }

    pub(super) fn set_coming(&mut self, errand: Errand, coming: bool) {
        self.coming[errand as usize] = coming;
    }
}
