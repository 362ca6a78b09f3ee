//! Reads the body of an HTTP/2 request while that waits for its slot.
//!
//! The streams of a connection share one flow-control window. Unread bodies of waiting requests would
//! fill it, and the requests that hold the slots would never get theirs.

use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::downcast::downcast_mut;

/// The memory that a layer's waiting requests share.
pub(crate) struct Budget {
    max_bytes: usize,
    in_use: AtomicUsize,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(64 << 20)
    }
}

impl Budget {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, in_use: AtomicUsize::new(0) }
    }

    pub(crate) fn max_bytes(&self) -> usize {
        self.max_bytes
    }
}

/// A body that gives what has been read ahead, and then the rest. Its clones are the same body.
pub(crate) struct ReadAhead<B: Body>(Arc<Mutex<State<B>>>);

struct State<B: Body> {
    /// A copy, since a small frame can keep a large buffer of the connection's alive.
    data: Vec<u8>,
    /// The trailers or the error that came after the data.
    last: Option<Result<Frame<Bytes>, B::Error>>,
    rest: Option<B>,
    budget: Arc<Budget>,
}

/// The budget has no room for more of this body.
pub(crate) struct OverBudget;

pub(crate) trait Fill {
    /// Reads all that has arrived.
    fn fill(&self, cx: &mut Context<'_>) -> Result<(), OverBudget>;
}

impl<B: Body> State<B> {
    fn take_data(&mut self) -> Vec<u8> {
        self.budget.in_use.fetch_sub(self.data.capacity(), Relaxed);
        std::mem::take(&mut self.data)
    }

    /// Keeps the frame in any case, since the request may have got its slot meanwhile.
    fn append(&mut self, frame: &[u8]) -> Result<(), OverBudget> {
        let (before, needed) = (self.data.capacity(), self.data.len() + frame.len());
        if needed > before {
            self.data.reserve_exact(needed.max(before + before / 4) - self.data.len());
        }
        self.data.extend_from_slice(frame);
        let more = self.data.capacity() - before;
        let in_use = self.budget.in_use.fetch_add(more, Relaxed) + more;
        // One body must not take the room of all the others.
        let most = self.budget.max_bytes;
        if (more > 0 && in_use > most) || needed > most / 4 { Err(OverBudget) } else { Ok(()) }
    }
}

impl<B: Body> Drop for State<B> {
    fn drop(&mut self) {
        self.take_data();
    }
}

impl<B: Body> ReadAhead<B> {
    pub(crate) fn new(body: B, budget: &Arc<Budget>) -> Self {
        let state =
            State { data: Vec::new(), last: None, rest: Some(body), budget: Arc::clone(budget) };
        Self(Arc::new(Mutex::new(state)))
    }

    fn lock(&self) -> MutexGuard<'_, State<B>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<B: Body> Clone for ReadAhead<B> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<B: Body<Data = Bytes> + Unpin> Fill for ReadAhead<B> {
    fn fill(&self, cx: &mut Context<'_>) -> Result<(), OverBudget> {
        let mut state = self.lock();
        while let Some(Poll::Ready(frame)) =
            state.rest.as_mut().map(|it| Pin::new(it).poll_frame(cx))
        {
            match frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
                Some(data) => state.append(data)?,
                None => (state.last, state.rest) = (frame, None),
            }
        }
        Ok(())
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for ReadAhead<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let mut state = self.lock();
        if !state.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(state.take_data().into()))));
        }
        match &mut state.rest {
            Some(rest) => Pin::new(rest).poll_frame(cx),
            None => Poll::Ready(state.last.take()),
        }
    }

    fn is_end_stream(&self) -> bool {
        let state = self.lock();
        state.data.is_empty()
            && state.last.is_none()
            && state.rest.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let state = self.lock();
        let rest = state.rest.as_ref().map_or_else(|| SizeHint::with_exact(0), B::size_hint);
        let (read, mut hint) = (state.data.len() as u64, SizeHint::new());
        hint.set_lower(rest.lower().saturating_add(read));
        rest.upper().inspect(|upper| hint.set_upper(upper.saturating_add(read)));
        hint
    }
}

pub(super) type AnyFill = Box<dyn Fill + Send + Sync>;

/// Puts a [`ReadAhead`] around a body, if its type can hold one.
pub(super) fn wrap<B>(body: &mut B, budget: &Arc<Budget>) -> Option<AnyFill> {
    #[cfg(feature = "axum")]
    if let Some(body) = downcast_mut::<axum::body::Body, _>(body) {
        use http_body_util::BodyExt;
        // axum finds the error of a length limit only under so many layers of its own.
        return replace(body, budget, |it| {
            axum::body::Body::new(it.map_err(axum::Error::into_inner))
        });
    }
    replace(downcast_mut::<tonic::body::Body, _>(body)?, budget, tonic::body::Body::new)
}

fn replace<B>(
    body: &mut B,
    budget: &Arc<Budget>,
    hold: impl FnOnce(ReadAhead<B>) -> B,
) -> Option<AnyFill>
where
    B: Body<Data = Bytes, Error: Send> + Default + Send + Unpin + 'static,
{
    let read_ahead =
        (!body.is_end_stream()).then(|| ReadAhead::new(std::mem::take(body), budget))?;
    *body = hold(read_ahead.clone());
    Some(Box::new(read_ahead))
}
