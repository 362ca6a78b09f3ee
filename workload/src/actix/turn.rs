//! Giving the executor a turn, although actix-web polls a request twice in one.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// Ends when the executor has run its other tasks, however often it is polled before.
pub(super) struct Turn(Arc<Signal>);

#[derive(Default)]
struct Signal {
    is_over: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.is_over.store(true, Ordering::Release);
        self.task.wake();
    }
}

impl Turn {
    pub(super) fn begin() -> Self {
        let signal = Arc::<Signal>::default();
        let waker = Waker::from(Arc::clone(&signal));
        // tokio keeps the waker until it next looks at its sockets.
        let _ = pin!(actix_web::rt::task::yield_now()).poll(&mut Context::from_waker(&waker));
        Self(signal)
    }

    pub(super) fn poll(&self, cx: &Context<'_>) -> Poll<()> {
        self.0.task.register(cx.waker());
        if self.0.is_over.load(Ordering::Acquire) { Poll::Ready(()) } else { Poll::Pending }
    }
}
