//! Ways to see what the scheduler does with wakers, destructors, handlers and threads.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use workload::{Builder, Error};

use crate::{PATIENCE, receive};

/// Calls a closure when it is dropped.
pub struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> OnDrop<F> {
    pub fn new(action: F) -> Self {
        Self(Some(action))
    }
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|action| action());
    }
}

/// An executor for one thread, which polls only when it has been woken.
pub struct Poller {
    woken: AtomicBool,
    thread: Thread,
}

impl Poller {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { woken: AtomicBool::new(false), thread: thread::current() })
    }

    pub fn poll<F: Future + Unpin>(self: &Arc<Self>, future: &mut F) -> Poll<F::Output> {
        self.woken.store(false, SeqCst);
        std::pin::pin!(future).poll(&mut Context::from_waker(&Waker::from(Arc::clone(self))))
    }

    /// Since the last poll began.
    pub fn is_woken(&self) -> bool {
        self.woken.load(SeqCst)
    }

    #[track_caller]
    pub fn await_wake(&self) {
        let began = Instant::now();
        while !self.is_woken() {
            let left = PATIENCE.checked_sub(began.elapsed());
            thread::park_timeout(left.expect("the future was never woken"));
        }
    }
}

impl Wake for Poller {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        self.thread.unpark();
    }
}

/// Awaits a future on this thread. A lost wake-up is a failure, not a hang.
#[track_caller]
pub fn block_on<F: Future>(future: F) -> F::Output {
    let (poller, mut future) = (Poller::new(), std::pin::pin!(future));
    loop {
        match poller.poll(&mut future) {
            Poll::Ready(output) => return output,
            Poll::Pending => poller.await_wake(),
        }
    }
}

/// Collects errors, each with the thread that it was delivered on.
pub struct Errors(Sender<(Error, Thread)>, Receiver<(Error, Thread)>);

impl Default for Errors {
    fn default() -> Self {
        let (sender, receiver) = channel();
        Self(sender, receiver)
    }
}

impl Errors {
    pub fn handler(&self) -> impl FnOnce(Error) + Send + use<> {
        let hook = self.hook();
        move |error| hook(&error)
    }

    pub fn hook(&self) -> impl Fn(&Error) + Send + Sync + use<> {
        let sender = self.0.clone();
        move |error| drop(sender.send((error.clone(), thread::current())))
    }

    #[track_caller]
    pub fn next(&self) -> (Error, Thread) {
        receive(&self.1)
    }

    /// Those that have come so far.
    pub fn drain(&self) -> Vec<Error> {
        self.1.try_iter().map(|(error, _)| error).collect()
    }
}

/// Stands between a manager and the OS, to count its threads or refuse them.
#[derive(Default)]
pub struct Os {
    refusing: AtomicBool,
    asked: AtomicUsize,
}

impl Os {
    pub fn under(builder: Builder) -> (Builder, Arc<Self>) {
        let os = Arc::new(Self::default());
        let shared = Arc::clone(&os);
        let gate = Arc::new(move || {
            shared.asked.fetch_add(1, SeqCst);
            match shared.refusing.load(SeqCst) {
                true => Err(io::ErrorKind::WouldBlock.into()),
                false => Ok(()),
            }
        });
        (workload_runtime::testing::with_thread_gate(builder, gate), os)
    }

    pub fn refuse_threads(&self, refusing: bool) {
        self.refusing.store(refusing, SeqCst);
    }

    pub fn threads_asked_for(&self) -> usize {
        self.asked.load(SeqCst)
    }
}

/// The `/proc` folders of this process's threads that the library has started.
#[cfg(target_os = "linux")]
pub fn library_threads() -> Vec<std::path::PathBuf> {
    let is_ours = |thread: &std::path::PathBuf| {
        std::fs::read_to_string(thread.join("comm")).is_ok_and(|name| name.starts_with("wl-"))
    };
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    threads.flatten().map(|thread| thread.path()).filter(is_ours).collect()
}
