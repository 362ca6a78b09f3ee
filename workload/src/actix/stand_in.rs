//! A request to answer, once a time-out or a panic has ended the handler that had the real one.
//!
//! Outer middleware sees only responses, each of which needs a request. actix-web lets nobody keep a
//! request while it is routed, so a copy of its head must do.

use actix_web::dev::{RequestHead, ServiceRequest};
use actix_web::test::TestRequest;

pub(super) fn request(head: RequestHead) -> ServiceRequest {
    // There is no other way to make one.
    let mut request = TestRequest::default().to_srv_request();
    *request.head_mut() = head;
    request
}
