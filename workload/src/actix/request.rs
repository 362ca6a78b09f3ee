//! An actix-web request, as the layer needs it.

use std::pin::Pin;
use std::sync::Weak;
use std::task::{Context, Poll};

use actix_web::HttpMessage;
use actix_web::dev::{Payload, ServiceRequest};
use actix_web::error::PayloadError;
use actix_web::http::Version;
use bytes::Bytes;
use futures_util::{Stream, stream};
use http::request::Parts;
use http_body::{Body, Frame};

use crate::http::options::{Options, Request};
use crate::http::read_ahead::{ReadAhead, Shared};

pub(super) struct Head<'a> {
    request: &'a ServiceRequest,
    parts: Option<Box<Parts>>,
}

impl<'a> Head<'a> {
    pub(super) fn of(request: &'a ServiceRequest, options: &Options) -> Self {
        Self { request, parts: options.reads_parts().then(|| Box::new(parts(request))) }
    }
}

/// actix-web has an older version of `http`. What the newer one would not take is left out.
fn parts(request: &ServiceRequest) -> Parts {
    let (mut parts, ()) = http::Request::new(()).into_parts();
    parts.method = request.method().as_str().parse().unwrap_or_default();
    parts.uri = request.uri().to_string().parse().unwrap_or_default();
    parts.version = match request.version() {
        Version::HTTP_2 => http::Version::HTTP_2,
        Version::HTTP_10 => http::Version::HTTP_10,
        _ => http::Version::HTTP_11,
    };
    parts.headers.extend(request.headers().iter().filter_map(|(name, value)| {
        let name = http::HeaderName::try_from(name.as_str()).ok()?;
        Some((name, http::HeaderValue::from_bytes(value.as_bytes()).ok()?))
    }));
    parts
}

impl Request for Head<'_> {
    fn method(&self) -> &str {
        self.request.method().as_str()
    }

    /// This router decodes a path before it matches it.
    fn path(&self) -> &str {
        self.request.match_info().as_str()
    }

    fn with_route<R>(&self, name: impl FnOnce(Option<&str>) -> R) -> R {
        name(self.request.resource_map().match_pattern(self.path()).as_deref())
    }

    fn header(&self, name: &'static str) -> impl Iterator<Item = &[u8]> {
        self.request.headers().get_all(name).map(|it| it.as_bytes())
    }

    fn parts(&self) -> Option<&Parts> {
        self.parts.as_deref()
    }
}

pub(super) struct PayloadBody(Payload);

impl Body for PayloadBody {
    type Data = Bytes;
    type Error = PayloadError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, PayloadError>>> {
        Pin::new(&mut self.0).poll_next(cx).map_ok(Frame::data)
    }
}

/// Has the payload of an HTTP/2 request read ahead.
pub(super) fn read_ahead(
    request: &mut ServiceRequest,
    options: &Options,
) -> Option<Weak<Shared<PayloadBody>>> {
    let payload = (request.version() == Version::HTTP_2).then(|| request.take_payload())?;
    let mut body = ReadAhead::new(PayloadBody(payload), &options.budget);
    let reader = body.reader();
    let chunks = stream::poll_fn(move |cx| {
        Pin::new(&mut body).poll_frame(cx).map_ok(|frame| frame.into_data().unwrap_or_default())
    });
    request.set_payload(Payload::Stream { payload: Box::pin(chunks) });
    Some(reader)
}
