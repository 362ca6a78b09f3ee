//! A call of the inner service that does nothing until it is polled.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_service::Service;

pin_project! {
    pub(crate) struct Serve<S: Service<R>, R> {
        #[pin]
        response: Option<S::Future>,
        request: Option<R>,
        service: S,
    }
}

impl<S: Service<R>, R> Serve<S, R> {
    pub(crate) fn new(service: S, request: R) -> Self {
        Self { response: None, request: Some(request), service }
    }

    /// The request, until the service has been called.
    pub(crate) fn request(self: Pin<&mut Self>) -> Option<&mut R> {
        self.project().request.as_mut()
    }
}

impl<S: Service<R>, R> Future for Serve<S, R> {
    type Output = Result<S::Response, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if this.request.is_some() {
            ready!(this.service.poll_ready(cx))?;
            this.response.set(this.request.take().map(|request| this.service.call(request)));
        }
        this.response.as_pin_mut().expect("the service has been called").poll(cx)
    }
}
