//! What a caller says about one call.

use std::sync::Arc;
use std::time::Instant;

use crate::chain::Attempt;
use crate::consumer::Consumer;
use crate::fingerprint::Outbound;
use crate::name::{NameHash, PartitionName};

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
    is_detached: bool,
    /// Of the `process` stream that polls this work.
    consumer: Option<Arc<Consumer>>,
    attempt: Option<Arc<Attempt>>,
}

impl CallContext {
    /// A context that says nothing.
    pub const fn new() -> Self {
        Self(None)
    }

    /// A context that inherits no tenant, priority or deadline. Use it for work that must happen
    /// even though its caller's time is up, such as a rollback or an audit record.
    pub fn detached() -> Self {
        Self(Some(Arc::new(Parts { is_detached: true, ..Parts::default() })))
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
    pub(crate) fn consumer(&self) -> Option<&Consumer> {
        self.0.as_ref()?.consumer.as_deref()
    }

    pub(crate) fn with_consumer(mut self, consumer: Arc<Consumer>) -> Self {
        self.parts().consumer = Some(consumer);
        self
    }

    #[inline]
    pub(crate) fn attempt(&self) -> Option<&Arc<Attempt>> {
        self.0.as_ref()?.attempt.as_ref()
    }

    pub(crate) fn with_attempt(mut self, attempt: Arc<Attempt>) -> Self {
        self.parts().attempt = Some(attempt);
        self
    }

    /// Whether it has more than a priority and a deadline, which matter only until work has its slot.
    #[inline]
    pub(crate) fn matters_while_running(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|it| it.tenant.is_some() || it.consumer.is_some() || it.attempt.is_some())
    }

    #[inline]
    pub(crate) fn inside(&self, outer: &Self) -> Self {
        match (&self.0, &outer.0) {
            (None, _) => outer.clone(),
            (_, None) => self.clone(),
            (Some(inner), _) if inner.is_detached => self.clone(),
            (Some(inner), Some(outer)) => Self(Some(Arc::new(Parts {
                tenant: inner.tenant.clone().or_else(|| outer.tenant.clone()),
                priority: inner.priority.or(outer.priority),
                deadline: inner.deadline.into_iter().chain(outer.deadline).min(),
                is_detached: outer.is_detached,
                consumer: inner.consumer.clone().or_else(|| outer.consumer.clone()),
                attempt: inner.attempt.clone().or_else(|| outer.attempt.clone()),
            }))),
        }
    }

    /// The same, with this deadline unless it has an earlier one.
    pub(crate) fn ending_by(&self, deadline: Instant) -> Self {
        let deadline = Some(self.deadline().map_or(deadline, |own| own.min(deadline)));
        Self(Some(Arc::new(Parts { deadline, ..self.0.as_deref().cloned().unwrap_or_default() })))
    }

    fn parts(&mut self) -> &mut Parts {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

/// What one submission says of itself. Unlike a [`CallContext`], nested work does not inherit it.
#[derive(Clone, Debug, Default)]
pub struct CallParams {
    /// An `Option` would make every future larger.
    cost: u64,
    has_cost: bool,
    partition: Option<PartitionName>,
    /// It is a call through the client layer, whose partition is in here.
    pub(crate) outbound: Option<Arc<Outbound>>,
    /// It serves a request in a server's layer, so its polls are timed.
    pub(crate) is_request: bool,
}

impl CallParams {
    /// A cost of 1, and no partition.
    pub const NONE: Self =
        Self { cost: 0, has_cost: false, partition: None, outbound: None, is_request: false };

    /// Sets the cost.
    #[must_use]
    pub fn with_cost(self, cost: u64) -> Self {
        Self { cost, has_cost: true, ..self }
    }

    /// Sets the partition.
    #[must_use]
    pub fn with_partition(self, partition: Arc<str>) -> Self {
        Self { partition: Some(PartitionName::new(partition)), ..self }
    }

    #[inline]
    pub(crate) fn for_outbound(&self, call: Arc<Outbound>) -> Self {
        Self { cost: self.cost, has_cost: self.has_cost, outbound: Some(call), ..Self::NONE }
    }

    #[inline]
    pub(crate) fn or_partition(self, partition: PartitionName) -> Self {
        Self { partition: self.partition.or(Some(partition)), ..self }
    }

    #[inline]
    pub(crate) fn has_cost(&self) -> bool {
        self.has_cost
    }

    #[inline]
    pub(crate) fn cost(&self) -> u64 {
        if self.has_cost { self.cost } else { 1 }
    }

    #[inline]
    pub(crate) fn partition(&self) -> Option<&PartitionName> {
        self.outbound.as_ref().map(|it| &it.partition).or(self.partition.as_ref())
    }

    /// The partition of a request that states nothing else.
    #[inline]
    pub(crate) fn route(&self) -> Option<NameHash> {
        self.partition
            .as_ref()
            .filter(|_| self.is_request && !self.has_cost)
            .map(PartitionName::hash)
    }

    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        !self.has_cost && self.partition.is_none() && self.outbound.is_none()
    }
}
