//! The options that take one of a few names.

use std::fmt;

/// An option whose values are bare names.
#[cfg_attr(not(feature = "config"), allow(dead_code))]
pub(crate) trait Choice: Copy + fmt::Debug + 'static {
    const CHOICES: &'static [Self];
}

/// A kind of thread behaviour. Each lane has its own pool of threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
// As wide as the index beside it in an id, so that copies of ids are of whole words.
#[repr(u32)]
pub enum Lane {
    /// Work that nothing is known about. The default lane, until another is set.
    BestEffort,
    /// Work that spends its time waiting: files, sockets, locks.
    WillBlock,
    /// Work that keeps a core busy. Its threads run at a lower OS priority.
    CpuIntense,
    /// Short work that never blocks.
    WellBehaved,
}

impl Lane {
    pub(crate) const ALL: [Lane; 4] =
        [Lane::BestEffort, Lane::WillBlock, Lane::CpuIntense, Lane::WellBehaved];

    pub(crate) fn index(self) -> usize {
        self as usize
    }
}

/// The order in which a pipeline serves waiting work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QueueDiscipline {
    /// First come, first served.
    Fifo,
    /// No queue: work that cannot start at once finds the pipeline full.
    Unqueued,
    /// Higher priority first, in arrival order within a level.
    Priority,
    /// Weighted shares of slot time, over workloads and tenants.
    Fair,
    /// First come, first served while healthy; newest first under a standing queue.
    AdaptiveLifo,
}

/// What happens to a submission that finds the queue full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WhenFull {
    /// It is refused.
    Reject,
    /// It takes the place of the work that has waited longest, which is refused. Under `Priority`
    /// that is the oldest of its own level, and under `Fair` the oldest of its own line.
    DropOldest,
    /// It waits for room: a closure's submitter blocks, a future stays pending.
    Block,
}

/// Whether a produced job may block the thread that runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InvocationType {
    /// It may block.
    Blocking,
    /// It never blocks.
    NonBlocking,
    /// It asks `is_non_blocking()` and behaves accordingly.
    Either,
}

impl Choice for Lane {
    const CHOICES: &'static [Self] = &Self::ALL;
}

impl Choice for QueueDiscipline {
    const CHOICES: &'static [Self] =
        &[Self::Fifo, Self::Unqueued, Self::Priority, Self::Fair, Self::AdaptiveLifo];
}

impl Choice for WhenFull {
    const CHOICES: &'static [Self] = &[Self::Reject, Self::DropOldest, Self::Block];
}

impl Choice for InvocationType {
    const CHOICES: &'static [Self] = &[Self::Blocking, Self::NonBlocking, Self::Either];
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}
