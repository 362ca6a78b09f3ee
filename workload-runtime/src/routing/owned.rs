//! A request that outlives its text.

use super::request::{Name, RequestType};
use crate::call::CallContext;

#[derive(Debug)]
pub(crate) struct OwnedRequest {
    /// A key, or a method followed by a path.
    text: String,
    path_starts: Option<usize>,
    pub(crate) call: CallContext,
}

impl OwnedRequest {
    pub(crate) fn new(request: &RequestType<'_>) -> Self {
        let (text, path_starts) = match request.name {
            Name::Http { method, path } => ([method, path].concat(), Some(method.len())),
            Name::Key(key) => (key.to_owned(), None),
        };
        Self { text, path_starts, call: request.call.clone() }
    }

    /// The request without its context.
    pub(crate) fn name(&self) -> RequestType<'_> {
        match self.path_starts {
            Some(at) => RequestType::http(&self.text[..at], &self.text[at..]),
            None => RequestType::key(&self.text),
        }
    }
}
