//! Which pipelines of a lane must be dispatched before its lock is released.

use std::collections::VecDeque;

use crate::index::PipelineIndex;

pub(super) struct Agenda {
    /// Those in which something may have become able to start.
    changed: VecDeque<PipelineIndex>,
    is_listed: Vec<bool>,
    /// Those whose futures stand behind a closure that may yet get a shared thread.
    deferred: Vec<PipelineIndex>,
}

impl Agenda {
    pub(super) fn new(pipelines: usize) -> Self {
        Self { changed: VecDeque::new(), is_listed: vec![false; pipelines], deferred: Vec::new() }
    }

    #[inline]
    pub(super) fn push(&mut self, pipeline: PipelineIndex) {
        if !std::mem::replace(&mut self.is_listed[pipeline], true) {
            self.changed.push_back(pipeline);
        }
    }

    pub(super) fn push_all(&mut self) {
        (0..self.is_listed.len()).for_each(|place| self.push(PipelineIndex::new(place)));
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<PipelineIndex> {
        self.changed.pop_front().inspect(|&pipeline| self.is_listed[pipeline] = false)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.changed.is_empty()
    }

    pub(super) fn defer(&mut self, pipeline: PipelineIndex) {
        if !self.deferred.contains(&pipeline) {
            self.deferred.push(pipeline);
        }
    }

    #[inline]
    pub(super) fn pop_deferred(&mut self) -> Option<PipelineIndex> {
        self.deferred.pop()
    }
}
