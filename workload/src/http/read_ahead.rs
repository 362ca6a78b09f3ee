//! Reads the body of an HTTP/2 request while that waits in a queue: the layer's, or one inside its handler.
//!
//! The streams of a connection share one flow-control window. Unread bodies of waiting requests would
//! fill it, and the requests that hold the slots would never get theirs.

use std::any::Any;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::budget::{Budget, OverBudget};

/// A body that gives what has been read ahead, and then the rest.
pub(crate) struct ReadAhead<B: Body>(Arc<Shared<B>>);

pub(crate) struct Shared<B: Body> {
    state: Mutex<State<B>>,
    budget: Arc<Budget>,
}

struct State<B: Body> {
    /// A copy, since a small frame can keep a large buffer of the connection's alive.
    data: Vec<u8>,
    /// The trailers or the error that came after the data.
    last: Option<Result<Frame<Bytes>, B::Error>>,
    rest: Option<B>,
    /// Once the handler reads it, nobody else may: only the last to poll it would be woken.
    is_taken: bool,
    has_waited: bool,
}

pub(crate) trait Fill {
    /// Reads all that has arrived, once the request has been seen to wait. A combinator may hide that it still
    /// does, so that lasts. But only a request that surely `is_waiting` is found to be over the budget.
    fn fill(&self, is_waiting: bool, cx: &mut Context<'_>) -> Result<(), OverBudget>;
}

impl<B: Body> Shared<B> {
    fn lock(&self) -> MutexGuard<'_, State<B>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn number(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn take_data(&self, state: &mut State<B>) -> Vec<u8> {
        self.budget.give_back(self.number(), state.data.capacity());
        std::mem::take(&mut state.data)
    }

    /// Keeps the frame in any case, since the request may have got its slot meanwhile.
    fn append(&self, data: &mut Vec<u8>, frame: &[u8], cx: &Context<'_>) -> Result<(), OverBudget> {
        let (before, needed) = (data.capacity(), data.len() + frame.len());
        if needed > before {
            let roomy = before + (before / 4).min(self.budget.left());
            data.reserve_exact(needed.max(roomy) - data.len());
        }
        data.extend_from_slice(frame);
        self.budget.take(self.number(), data.capacity() - before, data.capacity(), cx.waker())
    }
}

impl<B: Body> Drop for Shared<B> {
    fn drop(&mut self) {
        // Most never wait, and so need not touch what all threads share.
        if self.state.get_mut().map_or(true, |it| it.has_waited) {
            self.take_data(&mut self.lock());
        }
    }
}

impl<B: Body> ReadAhead<B> {
    pub(crate) fn new(body: B, budget: &Arc<Budget>) -> Self {
        let state = State {
            data: Vec::new(),
            last: None,
            rest: Some(body),
            is_taken: false,
            has_waited: false,
        };
        Self(Arc::new(Shared { state: Mutex::new(state), budget: Arc::clone(budget) }))
    }

    /// It does not keep a body that its handler has dropped.
    pub(crate) fn reader(&self) -> Weak<Shared<B>> {
        Arc::downgrade(&self.0)
    }
}

impl<B: Body<Data = Bytes> + Unpin> Fill for Shared<B> {
    fn fill(&self, is_waiting: bool, cx: &mut Context<'_>) -> Result<(), OverBudget> {
        let state = &mut *self.lock();
        state.has_waited |= is_waiting;
        match (state.has_waited && !state.is_taken, is_waiting) {
            (true, true) => self.read(state, cx),
            (true, false) if self.budget.left() > 0 => self.read(state, cx).or(Ok(())),
            _ => Ok(()),
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Shared<B> {
    fn read(
        &self,
        State { data, last, rest, .. }: &mut State<B>,
        cx: &mut Context<'_>,
    ) -> Result<(), OverBudget> {
        // It may have been woken to make way.
        self.append(data, &[], cx)?;
        while let Some(Poll::Ready(frame)) = rest.as_mut().map(|it| Pin::new(it).poll_frame(cx)) {
            match frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
                Some(frame) => self.append(data, frame, cx)?,
                None => (*last, *rest) = (frame, None),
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
        let mut state = self.0.lock();
        state.is_taken = true;
        if !state.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(self.0.take_data(&mut state).into()))));
        }
        match &mut state.rest {
            Some(rest) => Pin::new(rest).poll_frame(cx),
            None => Poll::Ready(state.last.take()),
        }
    }

    fn is_end_stream(&self) -> bool {
        let state = self.0.lock();
        state.data.is_empty()
            && state.last.is_none()
            && state.rest.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let state = self.0.lock();
        let rest = state.rest.as_ref().map_or_else(|| SizeHint::with_exact(0), B::size_hint);
        let (read, mut hint) = (state.data.len() as u64, SizeHint::new());
        hint.set_lower(rest.lower().saturating_add(read));
        rest.upper().inspect(|upper| hint.set_upper(upper.saturating_add(read)));
        hint
    }
}

pub(super) type Reader = Weak<dyn Fill + Send + Sync>;

/// A body whose type cannot hold a [`ReadAhead`].
pub(super) struct UnknownType;

/// Puts a [`ReadAhead`] around a body, unless that is empty.
pub(super) fn wrap(
    body: &mut dyn Any,
    budget: &Arc<Budget>,
) -> Result<Option<Reader>, UnknownType> {
    #[cfg(feature = "axum")]
    if let Some(body) = body.downcast_mut::<axum::body::Body>() {
        use http_body_util::BodyExt;
        // axum finds the error of a length limit only under so many layers of its own.
        let hold = |it: ReadAhead<_>| axum::body::Body::new(it.map_err(axum::Error::into_inner));
        return Ok(replace(body, budget, hold));
    }
    let body = body.downcast_mut::<tonic::body::Body>().ok_or(UnknownType)?;
    Ok(replace(body, budget, tonic::body::Body::new))
}

fn replace<B>(
    body: &mut B,
    budget: &Arc<Budget>,
    hold: impl FnOnce(ReadAhead<B>) -> B,
) -> Option<Reader>
where
    B: Body<Data = Bytes, Error: Send> + Default + Send + Unpin + 'static,
{
    let read_ahead =
        (!body.is_end_stream()).then(|| ReadAhead::new(std::mem::take(body), budget))?;
    let reader = read_ahead.reader();
    *body = hold(read_ahead);
    Some(reader)
}
