//! The only answer to "may this start?", but for threads, which are the lane's.
//!
//! Each kind of limit is one file that implements [`Limit`], and one line in the list at the end of
//! this one. No work starts without a [`Grant`], and only [`Limits::check`] makes one.

mod pipeline;
mod tenant;
mod workload;

use std::sync::Arc;
use std::time::Duration;

use crate::config::{Lane, PipelinePlan};
use crate::effect::Effects;
use crate::error::Obstacle;
use crate::index::WorkloadIndex;
use crate::limit::Outcome;

/// What a limit is told of a piece of work.
#[derive(Clone, Copy)]
pub(super) struct Claim<'a> {
    pub(super) workload: WorkloadIndex,
    pub(super) tenant: Option<&'a Arc<str>>,
}

/// Work that has run.
pub(super) struct Run {
    pub(super) latency: Duration,
    /// Since the Unix epoch.
    pub(super) ended: Duration,
    pub(super) outcome: Outcome,
}

/// Which work counts together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Pipeline,
    Workload,
    Tenant,
}

/// One instance of a scope. Work lends a limit only to work with the same subject.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Pipeline,
    Workload(WorkloadIndex),
    Tenant(Option<Arc<str>>),
}

trait Limit {
    const SCOPE: Scope;

    fn new(lane: Lane, plan: &PipelinePlan) -> Self;

    /// Takes over what can change while running.
    fn tune(&mut self, plan: &PipelinePlan);

    fn check(&self, claim: Claim<'_>) -> Result<(), Obstacle>;

    fn acquire(&mut self, claim: Claim<'_>);

    fn release(&mut self, claim: Claim<'_>);

    /// Whether it learns from this workload's runs, so that each must be timed.
    fn learns_from(&self, _workload: WorkloadIndex) -> bool {
        false
    }

    /// Comes before `release`, for work that did not borrow this limit.
    fn learn(&mut self, _claim: Claim<'_>, _run: &Run, _effects: &mut Effects) {}
}

/// Leave to start, and which limits it counts against. It borrows the others.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Grant {
    borrowed: u8,
}

impl Grant {
    #[inline]
    pub(super) fn owns(self, kind: LimitKind) -> bool {
        self.borrowed & 1 << kind as u8 == 0
    }

    #[inline]
    pub(super) fn borrows(self) -> bool {
        self.borrowed != 0
    }

    /// A lender that ends leaves its own limit to its borrower.
    pub(super) fn pass_on(&mut self, kind: LimitKind, borrower: &mut Self) {
        if self.owns(kind) {
            self.borrowed |= 1 << kind as u8;
            borrower.borrowed &= !(1 << kind as u8);
        }
    }
}

/// The first limit in the way.
pub(super) struct Blocked {
    pub(super) kind: LimitKind,
    pub(super) obstacle: Obstacle,
}

impl LimitKind {
    pub(super) fn subject(self, claim: Claim<'_>) -> Subject {
        match self.scope() {
            Scope::Pipeline => Subject::Pipeline,
            Scope::Workload => Subject::Workload(claim.workload),
            Scope::Tenant => Subject::Tenant(claim.tenant.cloned()),
        }
    }
}

macro_rules! limits {
    ($($kind:ident => $field:ident: $limit:ty,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum LimitKind { $($kind,)* }

        impl LimitKind {
            pub(super) const COUNT: usize = [$(Self::$kind),*].len();
            pub(super) const ALL: [Self; Self::COUNT] = [$(Self::$kind),*];

            #[inline]
            pub(super) fn scope(self) -> Scope {
                match self { $(Self::$kind => <$limit>::SCOPE,)* }
            }
        }

        /// Every limit of one pipeline.
        pub(super) struct Limits { $($field: $limit,)* }

        impl Limits {
            pub(super) fn new(lane: Lane, plan: &PipelinePlan) -> Self {
                Self { $($field: <$limit>::new(lane, plan),)* }
            }

            pub(super) fn tune(&mut self, plan: &PipelinePlan) {
                $(self.$field.tune(plan);)*
            }

            /// A limit with no room lets work pass only if that `can_borrow` it.
            #[inline]
            pub(super) fn check(
                &self,
                claim: Claim<'_>,
                can_borrow: impl Fn(LimitKind) -> bool,
            ) -> Result<Grant, Blocked> {
                let mut grant = Grant::default();
                $(if let Err(obstacle) = self.$field.check(claim) {
                    if !can_borrow(LimitKind::$kind) {
                        return Err(Blocked { kind: LimitKind::$kind, obstacle });
                    }
                    grant.borrowed |= 1 << LimitKind::$kind as u8;
                })*
                Ok(grant)
            }

            /// Whether the limits of one scope have room, so that a queue can skip what they hold up.
            #[inline]
            pub(super) fn has_room(&self, scope: Scope, workload: WorkloadIndex) -> bool {
                let claim = Claim { workload, tenant: None };
                $((<$limit>::SCOPE != scope || self.$field.check(claim).is_ok()))&&*
            }

            #[inline]
            pub(super) fn acquire(&mut self, claim: Claim<'_>, grant: Grant) {
                $(if grant.owns(LimitKind::$kind) { self.$field.acquire(claim) })*
            }

            #[inline]
            pub(super) fn release(&mut self, claim: Claim<'_>, grant: Grant) {
                $(if grant.owns(LimitKind::$kind) { self.$field.release(claim) })*
            }

            #[inline]
            pub(super) fn learns_from(&self, workload: WorkloadIndex) -> bool {
                $(self.$field.learns_from(workload))||*
            }

            pub(super) fn learn(&mut self, claim: Claim<'_>, grant: Grant, run: &Run, to: &mut Effects) {
                $(if grant.owns(LimitKind::$kind) { self.$field.learn(claim, run, to) })*
            }
        }
    };
}

limits! {
    Pipeline => pipeline: pipeline::PipelineSlots,
    Workload => workload: workload::WorkloadSlots,
    Tenant => tenant: tenant::TenantSlots,
}

impl Limits {
    /// The slots in use and their number, of a workload or else of the whole pipeline.
    pub(super) fn slots(&self, of: Option<WorkloadIndex>) -> (usize, usize) {
        let (in_use, limit) = self.pipeline.slots();
        let own = of.map(|workload| self.workload.slots(workload));
        own.map_or((in_use, limit), |(in_use, own_limit)| (in_use, limit.min(own_limit)))
    }

    pub(super) fn workload_limit(&self, workload: WorkloadIndex) -> usize {
        self.workload.slots(workload).1
    }

    pub(super) fn max_per_tenant(&self) -> Option<usize> {
        self.tenant.limit()
    }
}
