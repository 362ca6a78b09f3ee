//! The response's body, which can own the slot.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use workload_runtime::private::{KeptSlot, Scope};

pin_project! {
    /// The inner service's body, or the empty body of a refusal, which is the default.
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
}

impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { inner: None, scope: Scope::default(), slot: None }
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        let Some(mut inner) = this.inner.as_mut().as_pin_mut() else { return Poll::Ready(None) };
        let frame =
            ready!(KeptSlot::enter(this.slot, this.scope, || inner.as_mut().poll_frame(cx)));
        if !matches!(&frame, Some(Ok(frame)) if frame.is_data()) || inner.is_end_stream() {
            this.inner.set(None);
            *this.slot = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.as_ref().map_or_else(|| SizeHint::with_exact(0), Body::size_hint)
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
