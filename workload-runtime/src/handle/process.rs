//! A stream whose items are worked on in slots.
//!
//! While its consumer handles a result, nobody polls the work that is running. That consumer may call the
//! same pipeline, and must find a slot that does not depend on this stream. So a result is given only
//! while the stream waits for no slot, and holds fewer than there are. If that is not enough, as when
//! the limit is lowered meanwhile, `admission::stalls` lets the call pass.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures_util::stream::{FuturesUnordered, Stream, StreamExt};
use pin_project_lite::pin_project;

use super::{Acquire, Address, Permit, Run};
use crate::admission::WaitPolicy;
use crate::clock::{Nanos, nanos};
use crate::consumer::Consumer;
use crate::coop::{Budget, Coop};
use crate::error::{Error, ErrorKind};
use crate::scheduler::Slot;
use crate::timer::AlarmId;

/// The longest between two tries of an open breaker, whose trials may close it at any time.
const BREAKER_RETRY: Nanos = 100_000_000;
/// Bounds the time of one poll.
const MOST_STARTS: usize = 128;

pin_project! {
    /// The results of [`process`](crate::Pipeline::process), in the order in which they end.
    ///
    /// The loop over them may call the same pipeline. The stream leaves room for one call that costs as much as
    /// an item. If that room is gone, as when the limit is lowered, one call at a time may exceed the limit. The
    /// same goes for an async call to another pipeline, whose slots the items' work holds.
    ///
    /// An async call in the loop may cost more than an item. It can exceed `max_cost` once, and from then on the
    /// stream leaves room for it. A dearer closure, or a dearer call in a `FuturesUnordered`, waits until its
    /// `max_latency`.
    #[must_use = "a stream does nothing until it is polled"]
    pub struct Process<S: Stream, F, W: Future> {
        // `None` once it has ended, or the manager has shut down.
        #[pin]
        source: Option<S>,
        work_on: F,
        unstarted: Option<S::Item>,
        applicant: Applicant,
        consumer: Arc<Consumer>,
        running: FuturesUnordered<KeepingSlot<W>>,
        results: VecDeque<Result<W::Output, Error>>,
        // It is given last.
        shut_down: Option<Error>,
    }
}

/// Gets the slot for the unstarted item, however long that takes.
struct Applicant {
    address: Address,
    acquire: Option<Acquire>,
    resumes_at: Nanos,
    alarm: AlarmId,
}

impl Applicant {
    fn poll(&mut self, waker: &Waker) -> Poll<Result<Permit, Error>> {
        let scheduler = &self.address.scheduler;
        let now = if self.resumes_at == 0 { 0 } else { scheduler.clock.now() };
        if now < self.resumes_at {
            let waker = waker.clone();
            scheduler.timer.cancel(self.alarm);
            if let Err(error) = scheduler.timer.set(self.alarm, self.resumes_at, || waker.wake()) {
                scheduler.report_no_timer(&error);
            }
            return Poll::Pending;
        }
        self.resumes_at = 0;
        let acquire =
            self.acquire.get_or_insert_with(|| Acquire::new(&self.address, WaitPolicy::Persistent));
        let result = ready!(acquire.poll_permit(waker));
        self.acquire = None;
        match result {
            Err(error) if error.is_passing() => {
                let wait = error.retry_after().filter(|_| error.kind() == ErrorKind::BreakerOpen);
                self.resumes_at = scheduler.clock.now() + wait.map_or(0, nanos).min(BREAKER_RETRY);
                waker.wake_by_ref();
                Poll::Pending
            }
            result => Poll::Ready(result),
        }
    }

    /// Whether one more call would fit beside so many items. If so, the consumer counts as away.
    fn may_leave(&self, items: usize, waker: &Waker) -> bool {
        let (submission, id) = (self.address.submission(), self.address.target.pipeline);
        let mut guard = self.address.scheduler.lock_pipeline(id);
        let (admission, section) = guard.pipeline(id.index);
        admission.let_consumer_leave(section, &submission, items, waker)
    }
}

impl Drop for Applicant {
    fn drop(&mut self) {
        self.address.scheduler.timer.cancel(self.alarm);
        // Work that has taken an item's context elsewhere may live on.
        self.address.call.consumer().into_iter().for_each(Consumer::came_back);
    }
}

pin_project! {
    struct KeepingSlot<W> {
        #[pin]
        run: Run<W>,
    }
}

impl<W: Future> Future for KeepingSlot<W> {
    type Output = Result<(W::Output, Slot), Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().run.poll_then(cx, |output, slot| (output, slot.take()))
    }
}

impl<S: Stream, F: FnMut(S::Item) -> W, W: Future> Process<S, F, W> {
    pub(super) fn new(mut address: Address, source: S, work_on: F) -> Self {
        let (alarm, consumer) = (address.scheduler.timer.new_alarm(), Arc::default());
        address.call = address.call.with_consumer(Arc::clone(&consumer));
        Self {
            source: Some(source),
            work_on,
            unstarted: None,
            applicant: Applicant { address, acquire: None, resumes_at: 0, alarm },
            consumer,
            running: FuturesUnordered::new(),
            results: VecDeque::new(),
            shut_down: None,
        }
    }

    fn start_items(self: Pin<&mut Self>, cx: &mut Context<'_>) {
        let mut this = self.project();
        for _ in 0..MOST_STARTS {
            if this.unstarted.is_none() {
                match this.source.as_mut().as_pin_mut().map(|source| source.poll_next(cx)) {
                    Some(Poll::Ready(Some(item))) => *this.unstarted = Some(item),
                    Some(Poll::Pending) => return,
                    _ => return this.source.set(None),
                }
            }
            let Poll::Ready(permit) = this.applicant.poll(cx.waker()) else { return };
            let item = this.unstarted.take().expect("it has just been pulled");
            match permit {
                Ok(permit) => {
                    this.running.push(KeepingSlot { run: permit.run((this.work_on)(item)) })
                }
                Err(error) if error.kind() == ErrorKind::ShutDown => {
                    *this.shut_down = Some(error);
                    return this.source.set(None);
                }
                Err(error) => return this.results.push_back(Err(error)),
            }
        }
        cx.waker().wake_by_ref();
    }
}

impl<S: Stream, F: FnMut(S::Item) -> W, W: Future> Stream for Process<S, F, W> {
    type Item = Result<W::Output, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.consumer.came_back();
        let mut coop = Coop::default();
        ready!(coop.poll_proceed(Budget::Outcomes, cx.waker()));
        if self.results.is_empty() {
            self.as_mut().start_items(cx);
        }
        let this = self.project();
        while let Poll::Ready(Some(ended)) = this.running.poll_next_unpin(cx) {
            // Before the slot goes back, or this stream would get it.
            this.applicant.acquire = None;
            this.results.push_back(ended.map(|(output, mut slot)| (output, slot.finish()).0));
        }
        if this.results.is_empty() {
            let is_over = this.source.is_none() && this.running.is_empty();
            return if is_over {
                Poll::Ready(this.shut_down.take().map(Err))
            } else {
                Poll::Pending
            };
        }
        if !this.running.is_empty() && !this.applicant.may_leave(this.running.len(), cx.waker()) {
            return Poll::Pending;
        }
        coop.finish(Budget::Outcomes, cx.waker());
        Poll::Ready(this.results.pop_front())
    }
}

impl<S: Stream, F, W: Future> fmt::Debug for Process<S, F, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("running", &self.running.len()).finish_non_exhaustive()
    }
}
