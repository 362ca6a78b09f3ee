//! Whether the code on this thread may block.

use std::cell::Cell;

use crate::sync::per_thread;

per_thread! {
    static NON_BLOCKING: Cell<bool> = Cell::new(false);
}

/// Whether this thread is inside [`invoke_non_blocking`]. An `Either` job asks, and if so must hand
/// anything that could block to another thread.
#[inline]
pub fn is_non_blocking() -> bool {
    NON_BLOCKING.try_with(Cell::get).unwrap_or(false)
}

/// Runs `work` with [`is_non_blocking`] true. Afterwards, also after a panic, it is as it was.
#[inline]
pub fn invoke_non_blocking<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            let _ = NON_BLOCKING.try_with(|flag| flag.set(self.0));
        }
    }
    let _restore = Restore(NON_BLOCKING.try_with(|flag| flag.replace(true)).unwrap_or(false));
    work()
}
