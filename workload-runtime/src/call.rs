//! What a caller says about one call.

use std::sync::Arc;
use std::time::Instant;

/// The tenant, priority and deadline of a call.
///
/// Set it on a submission with `with_context`, or for a stretch of code with [`scope`] and
/// [`scope_future`]. Nested work inherits it. An inner tenant or priority replaces an outer one,
/// and of two deadlines the earlier holds.
///
/// [`scope`]: CallContext::scope
/// [`scope_future`]: CallContext::scope_future
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CallContext(Option<Arc<Parts>>);

#[derive(Clone, Debug, Default)]
struct Parts {
    tenant: Option<Arc<str>>,
    priority: Option<i32>,
    deadline: Option<Instant>,
}

impl CallContext {
    /// A context that says nothing.
    pub const fn new() -> Self {
        Self(None)
    }

    /// Whose work it is. A `Fair` queue shares slot time between tenants.
    pub fn with_tenant(mut self, tenant: impl Into<Arc<str>>) -> Self {
        self.parts().tenant = Some(tenant.into());
        self
    }

    /// Its place in a `Priority` queue, instead of its workload's. Higher goes first.
    pub fn with_priority(mut self, priority: i32) -> Self {
        self.parts().priority = Some(priority);
        self
    }

    /// Work that has not started by then never does, and fails as `Expired`.
    pub fn with_deadline(mut self, deadline: Instant) -> Self {
        self.parts().deadline = Some(deadline);
        self
    }

    /// The tenant, if one is set.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant_key().map(|tenant| &**tenant)
    }

    /// The priority, if one is set.
    pub fn priority(&self) -> Option<i32> {
        self.0.as_ref()?.priority
    }

    /// The deadline, if one is set.
    pub fn deadline(&self) -> Option<Instant> {
        self.0.as_ref()?.deadline
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub(crate) fn tenant_key(&self) -> Option<&Arc<str>> {
        self.0.as_ref()?.tenant.as_ref()
    }

    #[inline]
    pub(crate) fn inside(&self, outer: &Self) -> Self {
        match (&self.0, &outer.0) {
            (None, _) => outer.clone(),
            (_, None) => self.clone(),
            (Some(inner), Some(outer)) => Self(Some(Arc::new(Parts {
                tenant: inner.tenant.clone().or_else(|| outer.tenant.clone()),
                priority: inner.priority.or(outer.priority),
                deadline: inner.deadline.into_iter().chain(outer.deadline).min(),
            }))),
        }
    }

    fn parts(&mut self) -> &mut Parts {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}
