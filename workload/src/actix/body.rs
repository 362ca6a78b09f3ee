//! The response's body, which can own the slot.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_web::body::{BodySize, MessageBody};
use bytes::Bytes;
use pin_project_lite::pin_project;
use workload_runtime::private::{KeptSlot, Scope};

pin_project! {
    /// The inner service's body, or the empty body of a refusal.
    pub struct ResponseBody<B> {
        // Declared first, so that it is dropped before the slot goes back.
        #[pin]
        inner: Option<B>,
        scope: Scope,
        slot: Option<KeptSlot>,
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn new(inner: B, scope: Scope, slot: Option<KeptSlot>) -> Self {
        Self { inner: Some(inner), scope, slot }
    }

    pub(super) fn empty() -> Self {
        Self { inner: None, scope: Scope::default(), slot: None }
    }
}

impl<B: MessageBody> MessageBody for ResponseBody<B> {
    type Error = B::Error;

    fn size(&self) -> BodySize {
        self.inner.as_ref().map_or(BodySize::Sized(0), B::size)
    }

    fn poll_next(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, B::Error>>> {
        let mut this = self.project();
        let Some(inner) = this.inner.as_mut().as_pin_mut() else { return Poll::Ready(None) };
        let chunk = ready!(KeptSlot::enter(this.slot, this.scope, || inner.poll_next(cx)));
        if !matches!(chunk, Some(Ok(_))) {
            this.inner.set(None);
            *this.slot = None;
        }
        Poll::Ready(chunk)
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
