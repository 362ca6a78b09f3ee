//! The process's CPUs.
//!
//! The OS keeps a set of CPUs for each thread, and a new thread inherits its creator's. A program
//! that pins one thread means nothing by that for the lanes, so they use the main thread's set.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread::available_parallelism;

/// Counted once, so that a reload moves no limit that it does not mention.
pub(crate) fn count() -> usize {
    static COUNT: LazyLock<usize> =
        LazyLock::new(|| affinity::unpinned(|| available_parallelism().map_or(1, NonZero::get)));
    *COUNT
}

pub(crate) use affinity::unpin;

#[cfg(any(target_os = "linux", target_os = "android"))]
mod affinity {
    use std::sync::LazyLock;

    use rustix::process::getpid;
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    /// The main thread's and this one's, when the first manager is built. Either may be pinned then,
    /// and the main thread may pin itself later.
    static OF_PROCESS: LazyLock<Option<CpuSet>> = LazyLock::new(|| {
        let (mut all, own) =
            (sched_getaffinity(Some(getpid())).ok()?, sched_getaffinity(None).ok()?);
        (0..CpuSet::MAX_CPU).filter(|&cpu| own.is_set(cpu)).for_each(|cpu| all.set(cpu));
        Some(all)
    });

    /// Lets this thread run on all of the process's CPUs. Returns its old set, if that was another.
    pub(crate) fn unpin() -> Option<CpuSet> {
        let all = OF_PROCESS.as_ref()?;
        let own = sched_getaffinity(None).ok().filter(|own| own != all)?;
        sched_setaffinity(None, all).ok().map(|()| own)
    }

    pub(super) fn unpinned<R>(body: impl FnOnce() -> R) -> R {
        let own = unpin();
        let result = body();
        if let Some(own) = own {
            let _ = sched_setaffinity(None, &own);
        }
        result
    }
}

/// Elsewhere the sets are left alone.
#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod affinity {
    pub(crate) fn unpin() {}

    pub(super) fn unpinned<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
}
