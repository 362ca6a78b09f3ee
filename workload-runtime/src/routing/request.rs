//! What a request is known by.

use crate::call::CallContext;

/// A request as routing sees it: an HTTP method and path, or a key. It borrows its text.
#[derive(Clone, Debug)]
pub struct RequestType<'a> {
    pub(super) name: Name<'a>,
    pub(crate) call: CallContext,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Name<'a> {
    Http { method: &'a str, path: &'a str },
    Key(&'a str),
}

impl<'a> RequestType<'a> {
    pub(crate) fn method_and_path(&self) -> Option<(&'a str, &'a str)> {
        if let Name::Http { method, path } = self.name { Some((method, path)) } else { None }
    }

    /// A request that is matched against routes. The method's letter case and the query string make
    /// no difference. An empty segment is skipped, unless it fits a `{name}` at least as well.
    pub const fn http(method: &'a str, path: &'a str) -> Self {
        Self { name: Name::Http { method, path }, call: CallContext::new() }
    }

    /// A request that is matched against keys, exactly.
    pub const fn key(key: &'a str) -> Self {
        Self { name: Name::Key(key), call: CallContext::new() }
    }

    /// Gives the request a tenant, priority or deadline.
    #[must_use]
    pub fn with_context(self, context: CallContext) -> Self {
        Self { call: context.inside(&self.call), ..self }
    }
}
