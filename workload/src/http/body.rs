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
        scope: Option<Scope>,
        slot: Option<HeldSlot>,
    }
}

/// The slot of a request that has been answered. It counts as completed however it goes back:
/// servers drop bodies unread for `HEAD`, and a client that leaves a stream is no sign of overload.
pub(crate) struct HeldSlot(Option<KeptSlot>);

impl HeldSlot {
    pub(crate) fn new(slot: KeptSlot) -> Self {
        Self(Some(slot))
    }

    /// Runs a step of a body: as the holder of its slot if it has one, and else in its scope.
    pub(crate) fn enter<R>(
        slot: &mut Option<Self>,
        scope: &mut Option<Scope>,
        step: impl FnOnce() -> R,
    ) -> R {
        match (slot, scope) {
            (Some(Self(Some(slot))), _) => slot.enter(step),
            (_, Some(scope)) => scope.enter(step),
            (_, None) => step(),
        }
    }
}

impl Drop for HeldSlot {
    fn drop(&mut self) {
        if let Some(slot) = self.0.take() {
            slot.finish();
        }
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn new(inner: B, scope: Option<Scope>, slot: Option<HeldSlot>) -> Self {
        Self { inner: Some(inner), scope, slot }
    }
}

impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { inner: None, scope: None, slot: None }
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
            ready!(HeldSlot::enter(this.slot, this.scope, || inner.as_mut().poll_frame(cx)));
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
