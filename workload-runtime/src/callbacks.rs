//! Threads for user code that no user's thread is waiting to run: late error handlers, listeners,
//! hooks, and the destructors of refused work. A slow one delays no expiry and no worker.
//!
//! Whoever sends or takes a callback then makes sure that, if any is left, a thread is free for it
//! or the pool is full. A thread leaves only if it finds none left, under the same lock.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use crate::contain;
use crate::os::Spawner;
use crate::sync::{MODELLED, Mutex};

const MAX_THREADS: usize = 8;
const KEEP_ALIVE: Duration = Duration::from_secs(1);

type Callback = Box<dyn FnOnce() + Send>;

pub(crate) struct CallbackPool {
    /// `None` runs callbacks on the thread that posts them.
    spawner: Option<Spawner>,
    sender: Sender<Callback>,
    receiver: Receiver<Callback>,
    threads: Mutex<ThreadCounts>,
}

#[derive(Default)]
struct ThreadCounts {
    all: usize,
    /// Those that will look at the channel before they do anything else.
    free: usize,
}

impl CallbackPool {
    pub(crate) fn new(spawner: Option<Spawner>) -> Arc<Self> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Arc::new(Self { spawner, sender, receiver, threads: Mutex::default() })
    }

    pub(crate) fn post(self: &Arc<Self>, callback: impl FnOnce() + Send + 'static) {
        self.sender.send(Box::new(callback)).expect("the pool holds a receiver");
        self.grow_if_needed();
    }

    fn grow_if_needed(self: &Arc<Self>) {
        let mut threads = self.threads.lock();
        if threads.free > 0 || threads.all == MAX_THREADS || self.receiver.is_empty() {
            return;
        }
        (threads.all, threads.free) = (threads.all + 1, 1);
        drop(threads);
        let pool = Arc::clone(self);
        let spawn = |spawner: &Spawner| spawner.spawn("wl-courier", None, move || pool.serve());
        if self.spawner.as_ref().is_none_or(|spawner| spawn(spawner).is_err()) {
            self.serve_here();
        }
    }

    /// With no thread to be had, the poster runs the callbacks, unless someone already does.
    fn serve_here(&self) {
        let mut threads = self.threads.lock();
        threads.free -= 1;
        if threads.all == 1 {
            while let Ok(callback) = self.receiver.try_recv() {
                drop(threads);
                contain::shield(callback);
                threads = self.threads.lock();
            }
        }
        threads.all -= 1;
    }

    fn serve(self: &Arc<Self>) {
        loop {
            let patience = if MODELLED { Duration::ZERO } else { KEEP_ALIVE };
            let received = self.receiver.recv_timeout(patience);
            let mut threads = self.threads.lock();
            threads.free -= 1;
            let Ok(callback) = received.or_else(|_| self.receiver.try_recv()) else {
                threads.all -= 1;
                return;
            };
            drop(threads);
            self.grow_if_needed();
            contain::shield(callback);
            self.threads.lock().free += 1;
        }
    }
}
