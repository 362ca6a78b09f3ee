//! Waiting on a plain thread.

use std::cell::OnceCell;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use crate::sync::{per_thread, thread};

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

per_thread! {
    static WAKER: OnceCell<Waker> = OnceCell::new();
}

/// Polls until ready, calling `park` in between.
pub(crate) fn block_on<T>(mut poll: impl FnMut(&Waker) -> Poll<T>, park: impl Fn()) -> T {
    let new = || Waker::from(Arc::new(Unpark(thread::current())));
    let waker = WAKER.try_with(|waker| waker.get_or_init(new).clone()).unwrap_or_else(|_| new());
    loop {
        match poll(&waker) {
            Poll::Ready(value) => return value,
            Poll::Pending => park(),
        }
    }
}
