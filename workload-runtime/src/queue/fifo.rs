//! First come, first served.

use super::line::{Entry, Line};
use super::{Item, grown_to};

/// One line for each class, so that a class that cannot start is skipped in one step.
#[derive(Debug, Default)]
pub(super) struct Fifo {
    lines: Vec<Line>,
}

impl Fifo {
    pub fn len(&self) -> usize {
        self.lines.iter().map(Line::len).sum()
    }

    #[inline]
    pub fn push(&mut self, item: &Item) {
        grown_to(&mut self.lines, item.class).push(item);
    }

    #[inline]
    pub fn remove(&mut self, item: &Item) {
        grown_to(&mut self.lines, item.class).remove(item.seq);
    }

    #[inline]
    pub fn oldest(&self, can_start: impl Fn(u32) -> bool) -> Option<&Entry> {
        let mut oldest: Option<&Entry> = None;
        for (class, line) in (0..).zip(&self.lines) {
            if let Some(head) = line.oldest()
                && oldest.is_none_or(|oldest| head.seq < oldest.seq)
                && can_start(class)
            {
                oldest = Some(head);
            }
        }
        oldest
    }
}
