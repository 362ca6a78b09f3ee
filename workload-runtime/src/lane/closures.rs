//! The closures of a lane that have a slot, and whose thread each of them uses.
//!
//! A closure may lend its thread to one nested closure, which may lend it on. A lender that ends
//! leaves the thread with its borrower, so it goes back only when both have ended.

use std::sync::Arc;

use slab::Slab;
use smallvec::SmallVec;

use crate::clock::Nanos;
use crate::error::Label;
use crate::index::{ClosureKey, PipelineIndex, WorkloadIndex};
use crate::task::{Holder, WorkId};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Thread {
    /// It runs on its caller's thread, or has given up its own.
    None,
    /// With whose quota it counts against.
    Own(PipelineIndex, WorkloadIndex),
    Borrowed(ClosureKey),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    Ready,
    Running,
    /// The watchdog has reported it.
    Overrunning,
}

/// A closure with a slot.
pub(crate) struct Granted {
    pub(crate) id: WorkId,
    pub(crate) workload: WorkloadIndex,
    /// A name in place of the workload's.
    pub(crate) label: Option<Arc<Label>>,
}

pub(super) struct Closure {
    pub(super) work: Granted,
    pub(super) progress: Progress,
    /// When it became ready and, once it runs, when it started.
    pub(super) since: Nanos,
    thread: Thread,
    borrower: Option<ClosureKey>,
    /// The pipelines in which work has waited to borrow its thread.
    applicants: SmallVec<[PipelineIndex; 2]>,
}

#[derive(Default)]
pub(super) struct LaneClosures(Slab<Closure>);

impl LaneClosures {
    #[inline]
    pub(super) fn insert(&mut self, work: Granted, thread: Thread, now: Nanos) -> ClosureKey {
        let (progress, applicants) = (Progress::Ready, SmallVec::new());
        let closure = Closure { work, progress, since: now, thread, borrower: None, applicants };
        let key = ClosureKey::new(self.0.insert(closure));
        if let Thread::Borrowed(lender) = thread {
            self.get_mut(lender).borrower = Some(key);
        }
        key
    }

    /// Takes the closure out of its chain of loans, and returns the thread if that is now unused.
    #[inline]
    pub(super) fn give_up_thread(&mut self, key: ClosureKey) -> Thread {
        let closure = self.get_mut(key);
        let thread = std::mem::replace(&mut closure.thread, Thread::None);
        let borrower = closure.borrower.take();
        if let Thread::Borrowed(lender) = thread {
            self.get_mut(lender).borrower = borrower;
        }
        let Some(borrower) = borrower else { return thread };
        self.get_mut(borrower).thread = thread;
        Thread::None
    }

    #[inline]
    pub(super) fn set_thread(&mut self, key: ClosureKey, thread: Thread) {
        self.get_mut(key).thread = thread;
    }

    #[inline]
    pub(super) fn remove(&mut self, key: ClosureKey) {
        self.0.remove(key.get());
    }

    /// Whether the holder still runs here with a thread, lent or not.
    pub(super) fn has_thread(&self, holder: Holder) -> bool {
        let closure = holder.closure.and_then(|key| self.0.get(key.get()));
        closure.is_some_and(|it| it.work.id == holder.id && it.thread != Thread::None)
    }

    /// Whether its thread counts against its own workload, and no loan is out or asked for.
    #[inline]
    pub(super) fn uses_own_thread(&self, key: ClosureKey) -> bool {
        let Closure { work, thread, borrower, applicants, .. } = self.get(key);
        *thread == Thread::Own(work.id.pipeline.index, work.workload)
            && borrower.is_none()
            && applicants.is_empty()
    }

    pub(super) fn has_lent(&self, key: ClosureKey) -> bool {
        self.get(key).borrower.is_some()
    }

    pub(super) fn add_applicant(&mut self, lender: ClosureKey, pipeline: PipelineIndex) {
        let applicants = &mut self.get_mut(lender).applicants;
        if !applicants.contains(&pipeline) {
            applicants.push(pipeline);
        }
    }

    /// Each call puts another first, so that none starves.
    pub(super) fn applicants(&mut self, lender: ClosureKey) -> SmallVec<[PipelineIndex; 2]> {
        let applicants = &mut self.get_mut(lender).applicants;
        let first_ones = applicants.len().min(1);
        applicants.rotate_left(first_ones);
        applicants.clone()
    }

    #[inline]
    pub(super) fn get(&self, key: ClosureKey) -> &Closure {
        &self.0[key.get()]
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: ClosureKey) -> &mut Closure {
        &mut self.0[key.get()]
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Closure> {
        self.0.iter_mut().map(|(_, closure)| closure)
    }

    pub(super) fn threads_owned(&self) -> usize {
        self.0.iter().filter(|(_, closure)| matches!(closure.thread, Thread::Own(..))).count()
    }
}
