//! What the runtime uses of `std::thread`, on loom.
//!
//! Loom's own `unpark` also wakes a thread that waits for a mutex, and its token is lost when the
//! thread blocks on one. Its default stack is too small for the scheduler.

use std::io;
use std::sync::Arc;

use loom::sync::{Condvar, Mutex};
use loom::thread::JoinHandle;

/// Loom counts a stack in words.
const STACK_WORDS: usize = 1 << 15;

loom::thread_local!(static CURRENT: Thread = Thread(Arc::default()));

#[derive(Clone)]
pub(crate) struct Thread(Arc<(Mutex<bool>, Condvar)>);

impl Thread {
    pub(crate) fn unpark(&self) {
        let (token, changed) = &*self.0;
        *token.lock().unwrap() = true;
        changed.notify_one();
    }
}

pub(crate) fn current() -> Thread {
    CURRENT.with(Thread::clone)
}

pub(crate) fn park() {
    let (token, changed) = &*current().0;
    let mut token = token.lock().unwrap();
    while !std::mem::take(&mut *token) {
        token = changed.wait(token).unwrap();
    }
}

pub(crate) struct Builder;

impl Builder {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn name(self, _: String) -> Self {
        self
    }

    pub(crate) fn stack_size(self, _: usize) -> Self {
        self
    }

    pub(crate) fn spawn<T: Send + 'static>(
        self,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        loom::thread::Builder::new().stack_size(STACK_WORDS).spawn(body)
    }
}
