//! The mappings in force, as a tree of segments and a table of keys.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::hits::Hits;
use super::request::Name;
use super::route::Route;
use super::tree::Tree;
use super::{RequestType, unknown_methods};
use crate::config::{Mapping, Origin, Pattern, Plan, Problem, Target};
use crate::report::Incident;

/// Only configuration fills the tables, so requests cannot make their hashes collide.
#[derive(Default)]
pub(crate) struct Router {
    /// Each with its place in `in_force`.
    routes: Tree<(Target, u32)>,
    keys: FxHashMap<Box<str>, (Target, u32)>,
    hits: Hits,
    default: Option<Target>,
    /// In the order of their first appearance.
    pub(crate) in_force: Vec<Mapping>,
    /// For each pattern that was unmapped: the layer that first had it, and what removed it.
    pub(crate) removed: Vec<(usize, Mapping)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Parsed<'a> {
    Route(Route<'a>),
    Key(&'a str),
}

impl Router {
    /// Unmapping what is not mapped is a problem, except in the `lenient` layers.
    pub(crate) fn new(plan: &Plan, lenient: Range<usize>, problems: &mut Vec<Problem>) -> Self {
        let mut places = FxHashMap::default();
        let mut rivals: Vec<(Parsed<'_>, Vec<&Mapping>)> = Vec::new();
        for mapping in &plan.mappings {
            let parsed = match &mapping.pattern {
                Pattern::Key(key) => Ok(Parsed::Key(key)),
                Pattern::Route(route) => Route::parse(route).map(Parsed::Route),
            };
            match parsed {
                Ok(parsed) => {
                    let place = *places.entry(parsed.clone()).or_insert_with(|| {
                        rivals.push((parsed, Vec::new()));
                        rivals.len() - 1
                    });
                    rivals[place].1.push(mapping);
                }
                Err(why) => {
                    let message = format!("{} is not valid: {why}", mapping.pattern);
                    problems.push(Problem::new(&mapping.origin, message));
                }
            }
        }

        let mut router = Self { default: plan.default_pipeline, ..Self::default() };
        for (parsed, rivals) in rivals {
            if let [first, ..] = rivals[..]
                && !lenient.contains(&first.layer)
                && rivals.iter().all(|mapping| mapping.target.is_none())
            {
                let message = format!("{} cannot be unmapped: nothing maps it", first.pattern);
                problems.push(Problem::new(&first.origin, message));
            }
            if let Some((mapping, target)) = winner(&rivals, plan, problems) {
                router.insert(parsed, target);
                router.in_force.push(mapping.clone());
            } else if let [first, .., last] = rivals[..] {
                router.removed.push((first.layer, last.clone()));
            }
        }
        router.hits = Hits::new(router.in_force.len());
        router
    }

    /// Takes over what the router before it has seen.
    pub(crate) fn inherit(&mut self, old: &Self) {
        let hit: FxHashSet<_> =
            old.mappings().filter(|(_, is_hit)| *is_hit).map(|it| &it.0.pattern).collect();
        let places = self.in_force.iter().enumerate().filter(|(_, it)| hit.contains(&it.pattern));
        places.for_each(|(place, _)| self.hits.note(Some(place as u32)));
        self.hits.continue_from(&old.hits);
    }

    /// Each with whether any request has matched it.
    pub(crate) fn mappings(&self) -> impl Iterator<Item = (&Mapping, bool)> {
        self.in_force.iter().enumerate().map(|(place, mapping)| (mapping, self.hits.has(place)))
    }

    pub(crate) fn unmapped_requests(&self) -> u64 {
        self.hits.misses()
    }

    fn insert(&mut self, parsed: Parsed<'_>, target: Target) {
        let target = (target, self.in_force.len() as u32);
        match parsed {
            Parsed::Key(key) => drop(self.keys.insert(key.into(), target)),
            Parsed::Route(route) => self.routes.insert(route, target),
        }
    }

    /// Whether any HTTP request maps to anything.
    pub(crate) fn maps_http(&self) -> bool {
        self.default.is_some() || self.routes().next().is_some()
    }

    /// An incident for the routes with an unknown method, except those that `before` had too.
    pub(crate) fn unknown_methods(&self, before: Option<&Self>) -> Option<Incident> {
        let old: FxHashSet<_> = before.into_iter().flat_map(Self::routes).map(|it| it.0).collect();
        let new = self.routes().filter(|(route, _)| !old.contains(route));
        unknown_methods(new.map(|(route, origin)| (route, origin as _)))
    }

    fn routes(&self) -> impl Iterator<Item = (&str, &Origin)> {
        self.in_force.iter().filter_map(|mapping| match &mapping.pattern {
            Pattern::Route(route) => Some((route.as_str(), &mapping.origin)),
            Pattern::Key(_) => None,
        })
    }

    #[inline]
    pub(crate) fn find(&self, request: &RequestType<'_>) -> Option<Target> {
        self.find_mapped(request).or(self.default)
    }

    #[inline]
    pub(crate) fn find_mapped(&self, request: &RequestType<'_>) -> Option<Target> {
        let found = match request.name {
            Name::Key(key) => self.keys.get(key).copied(),
            Name::Http { method, path } => self.routes.find(method, path),
        };
        self.hits.note(found.map(|(_, place)| place));
        found.map(|(target, _)| target)
    }
}

/// The mapping of the highest layer. Within that layer, all must agree.
fn winner<'a>(
    rivals: &[&'a Mapping],
    plan: &Plan,
    problems: &mut Vec<Problem>,
) -> Option<(&'a Mapping, Target)> {
    let top = rivals.last()?.layer;
    let on_top = rivals.iter().filter(|mapping| mapping.layer == top);
    let mut mapped = on_top.clone().filter_map(|mapping| Some((*mapping, mapping.target?)));
    let (first, target) = mapped.next()?;
    for removal in on_top.filter(|mapping| mapping.target.is_none()) {
        let message = format!(
            "{} is both unmapped and mapped ({}); keep one, since a mapping replaces an older one",
            removal.pattern, first.origin,
        );
        problems.push(Problem::new(&removal.origin, message));
    }
    for (other, elsewhere) in mapped.filter(|(_, other)| *other != target) {
        let message = format!(
            "{} is mapped two ways: to {}, and to {} ({}); keep one, or choose with the builder",
            other.pattern,
            plan.describe(elsewhere),
            plan.describe(target),
            first.origin,
        );
        problems.push(Problem::new(&other.origin, message));
    }
    Some((first, target))
}
