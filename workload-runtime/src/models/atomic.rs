//! Loom's atomics, with each store made a swap.
//!
//! Loom lets a plain store slip between the read and the write of another thread's swap, which the
//! memory model forbids, and then reports wake-ups as lost that cannot be.

use std::ops::Deref;

pub(crate) use loom::sync::atomic::Ordering;

macro_rules! atomics {
    ($($name:ident: $value:ty),*) => {$(
        #[derive(Debug, Default)]
        pub(crate) struct $name(loom::sync::atomic::$name);

        #[allow(dead_code, reason = "not every type is used in every way")]
        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                Self(loom::sync::atomic::$name::new(value))
            }

            pub(crate) fn store(&self, value: $value, order: Ordering) {
                self.0.swap(value, order);
            }
        }

        impl Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    )*};
}

atomics!(AtomicBool: bool, AtomicU32: u32, AtomicUsize: usize);
