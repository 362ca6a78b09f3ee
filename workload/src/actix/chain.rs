//! What a response tells one of our own services.

use actix_web::dev::ServiceResponse;
use actix_web::error::InternalError;
use actix_web::http::header::{HeaderMap, HeaderName, HeaderValue, LOCATION};

use crate::http::chain::InternalRequest;
use crate::http::context_header::NAME;
use crate::http::judge::has_failed;

type Answer<B> = Result<ServiceResponse<B>, actix_web::Error>;

pub(super) fn set_header(headers: &mut HeaderMap, value: Option<http::HeaderValue>) {
    match value.and_then(|it| HeaderValue::from_bytes(it.as_bytes()).ok()) {
        Some(value) => headers.insert(HeaderName::from_static(NAME), value),
        None => headers.remove(NAME),
    };
}

/// An error, which only middleware gives, becomes a response further out.
pub(super) fn answer<B>(internal: &InternalRequest, answer: Answer<B>) -> Answer<B> {
    let mark = |status: u16, headers: &mut HeaderMap| {
        let hides = headers.get(LOCATION).is_some_and(|it| internal.hides(status, it.as_bytes()));
        let location = hides
            .then(|| headers.remove(LOCATION).next())
            .flatten()
            .map(|it| it.as_bytes().to_vec());
        set_header(headers, internal.header_for_response(has_failed(status), location));
    };
    match answer {
        Ok(mut response) => {
            mark(response.status().as_u16(), response.headers_mut());
            Ok(response)
        }
        Err(error) => {
            let mut response = error.error_response();
            mark(response.status().as_u16(), response.headers_mut());
            let is_marked = response.headers().contains_key(NAME);
            Err(if is_marked {
                InternalError::from_response(error, response).into()
            } else {
                error
            })
        }
    }
}
