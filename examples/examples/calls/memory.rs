//! The size of the process's heap.

use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// Gives the result, and how many MiB the heap grew by at its largest.
pub async fn measure<T>(work: impl Future<Output = T>) -> (T, f32) {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage_as_mb();
    (work.await, HEAP.peak_usage_as_mb() - before)
}

pub fn in_use() -> f32 {
    HEAP.current_usage_as_mb()
}
