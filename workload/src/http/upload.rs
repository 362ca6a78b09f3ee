//! What is done about the body of an HTTP/2 request, so that it stalls no other while the request waits.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_LENGTH;
use http::request::Parts;
use http::{Method, Version};

use super::budget::{Budget, Unread};
use super::read_ahead::{self, Reader, UnknownType};

pub(super) struct Upload {
    pub(super) budget: Arc<Budget>,
    pub(super) body: UploadBody,
}

pub(super) enum UploadBody {
    Readable(Reader),
    /// It has a type that cannot be read ahead, and so many bytes if that is known.
    Unreadable(Option<usize>),
    /// The same, once the request waits. It is counted, or else its pipeline looks out for a stall.
    Waiting {
        _counted: Option<Unread>,
    },
}

impl Upload {
    pub(super) fn of(head: &Parts, body: &mut dyn Any, budget: &Arc<Budget>) -> Option<Box<Self>> {
        if head.version != Version::HTTP_2 {
            return None;
        }
        let body = match read_ahead::wrap(body, budget) {
            Ok(reader) => UploadBody::Readable(reader?),
            Err(UnknownType) => UploadBody::Unreadable(length(head)),
        };
        Some(Box::new(Self { budget: Arc::clone(budget), body }))
    }
}

fn length(head: &Parts) -> Option<usize> {
    let declared = head.headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
    declared.or((head.method.is_safe() || head.method == Method::DELETE).then_some(0))
}

/// How long nothing may move before an unread body is blamed. Most of unknown length are small gRPC messages.
pub(super) fn patience(length: Option<usize>) -> Duration {
    Duration::from_secs(if length.is_some() { 2 } else { 10 })
}
