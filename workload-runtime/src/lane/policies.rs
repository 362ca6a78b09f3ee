//! Asking users' policies, and removing the ones that misbehave.

use std::cmp::Ordering;

use crate::contain;
use crate::policy::{Contender, RightsSelector, Work};

type Comparator = Box<dyn Fn(&Work<'_>, &Work<'_>) -> Ordering + Send>;
type Qualifier = Box<dyn Fn(&Work<'_>) -> bool + Send>;
type ChildQualifier = Box<dyn Fn(&Contender<'_>) -> bool + Send>;

/// What users have set on a lane.
#[derive(Default)]
pub(crate) struct Policies {
    pub(crate) comparator: Option<Comparator>,
    pub(crate) selector: Option<Box<dyn RightsSelector>>,
    pub(crate) qualifier: Option<Qualifier>,
    pub(crate) child_qualifier: Option<ChildQualifier>,
}

/// A policy that has been removed for misbehaving.
pub(super) struct Fault {
    pub(super) what: &'static str,
    pub(super) how: String,
    pub(super) policy: Box<dyn Send>,
}

/// `None` if there is no such policy.
pub(super) type Answer<T> = Option<Result<T, Fault>>;

impl Policies {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.comparator.is_none() && self.selector.is_none() && !self.has_qualifier()
    }

    #[inline]
    pub(super) fn has_qualifier(&self) -> bool {
        self.qualifier.is_some() || self.child_qualifier.is_some()
    }

    pub(super) fn compare(&mut self, a: &Work<'_>, b: &Work<'_>) -> Answer<Ordering> {
        ask(&mut self.comparator, "queue comparator", |compare| Ok(compare(a, b)))
    }

    pub(super) fn qualify(&mut self, work: &Work<'_>) -> Answer<bool> {
        ask(&mut self.qualifier, "qualifier", |allows| Ok(allows(work)))
    }

    pub(super) fn qualify_child(&mut self, child: &Contender<'_>) -> Answer<bool> {
        ask(&mut self.child_qualifier, "child qualifier", |allows| Ok(allows(child)))
    }

    pub(super) fn select(&mut self, among: &[Contender<'_>]) -> Answer<usize> {
        ask(&mut self.selector, "rights selector", |selector| match selector.select(among) {
            place if place < among.len() => Ok(place),
            place => Err(format!("chose index {place} of {} contenders", among.len())),
        })
    }
}

fn ask<P: Send + 'static, T>(
    place: &mut Option<P>,
    what: &'static str,
    question: impl FnOnce(&mut P) -> Result<T, String>,
) -> Answer<T> {
    let policy = place.as_mut()?;
    let answer = contain::pure(|| question(policy)).and_then(|answer| answer);
    Some(answer.map_err(|how| Fault { what, how, policy: Box::new(place.take()) }))
}
