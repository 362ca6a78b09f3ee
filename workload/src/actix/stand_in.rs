//! A request to answer, once a time-out or a panic has ended the handler that had the real one.
//!
//! Outer middleware sees only responses, each of which needs a request. actix-web lets nobody keep a
//! request while it is routed, so a copy of its head must do.

use std::net::SocketAddr;

use actix_web::dev::{RequestHead, ServiceRequest};
use actix_web::http::header::{HeaderName, HeaderValue, ORIGIN};
use actix_web::http::{Method, Uri, Version};
use actix_web::test::TestRequest;

pub(super) struct StandIn {
    method: Method,
    uri: Uri,
    version: Version,
    peer_addr: Option<SocketAddr>,
    /// A list is several times cheaper to make than a copy of the map.
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl StandIn {
    pub(super) fn with_headers(head: &RequestHead) -> Self {
        let mut headers = Vec::with_capacity(head.headers.len_keys());
        for (name, value) in &head.headers {
            headers.push((name.clone(), value.clone()));
        }
        Self::new(head, headers)
    }

    /// For a request that only a panic or a lack of memory for its body can end. It keeps what CORS needs, so
    /// that its cost does not grow with the headers.
    pub(super) fn with_origin(head: &RequestHead) -> Self {
        Self::new(
            head,
            Vec::from_iter(head.headers.get(ORIGIN).map(|value| (ORIGIN, value.clone()))),
        )
    }

    fn new(head: &RequestHead, headers: Vec<(HeaderName, HeaderValue)>) -> Self {
        let RequestHead { ref method, ref uri, version, peer_addr, .. } = *head;
        Self { method: method.clone(), uri: uri.clone(), version, peer_addr, headers }
    }

    pub(super) fn into_request(self) -> ServiceRequest {
        // There is no other way to make one.
        let mut request = TestRequest::default().to_srv_request();
        let head = request.head_mut();
        (head.method, head.uri) = (self.method, self.uri);
        (head.version, head.peer_addr) = (self.version, self.peer_addr);
        self.headers.into_iter().for_each(|(name, value)| head.headers.append(name, value));
        request
    }
}
