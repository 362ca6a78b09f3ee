//! The requests and refusals of the adaptive layer's routes, and whether each is refusing.

use std::sync::Arc;

use super::{Caller, Reason};
use crate::clock::Nanos;

/// So many routes are counted apart from their first request, and up to the second number from their first refusal.
const FIRST_ROUTES: usize = 200;
const MOST_ROUTES: usize = 256;
const OTHERS: usize = 0;
/// After a refusal, a route counts as refusing for so many times the gap since the one before, within these bounds.
const GAPS: Nanos = 8;
const SHORTEST: Nanos = 1_000_000_000;
const LONGEST: Nanos = 5_000_000_000;

/// What has become of the requests for one of the adaptive layer's routes, since start-up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RouteCounts {
    /// Its method and pattern, or `other` for all routes beyond the first 200 and the next 56 that were refused.
    pub name: Arc<str>,
    /// Those that have ended in any way.
    pub requests: u64,
    /// Those of them that were refused.
    pub refused: u64,
}

struct Route {
    counts: RouteCounts,
    refusing: Option<Refusing>,
}

#[derive(Clone, Copy)]
struct Refusing {
    /// The highest that is refused.
    priority: i32,
    last: Nanos,
    until: Nanos,
}

pub(crate) struct RouteLog {
    routes: Vec<Route>,
    /// By partition: the name that it had when it was last seen, and its place in `routes`.
    places: Vec<Option<(Arc<str>, usize)>>,
}

impl Route {
    fn new(name: Arc<str>) -> Self {
        Self { counts: RouteCounts { name, requests: 0, refused: 0 }, refusing: None }
    }

    fn refuses(&self, priority: i32, now: Nanos) -> bool {
        self.refusing.is_some_and(|it| now < it.until && priority <= it.priority)
    }
}

impl RouteLog {
    pub(super) fn new() -> Self {
        Self { routes: vec![Route::new("other".into())], places: Vec::new() }
    }

    #[inline]
    pub(super) fn ended(&mut self, reason: Reason, caller: &Caller<'_>, now: Nanos) {
        let is_refusal = reason != Reason::Completed && reason.is_overload();
        let place = match (caller.partition, self.places.get(caller.partition_key.get())) {
            (None, _) => OTHERS,
            (Some(name), Some(Some((known, place))))
                if Arc::ptr_eq(name, known)
                    && !(is_refusal && *place == OTHERS && self.routes.len() <= MOST_ROUTES) =>
            {
                *place
            }
            (Some(name), _) => self.find_place(name, caller.partition_key.get(), is_refusal),
        };
        let route = &mut self.routes[place];
        route.counts.requests += 1;
        route.counts.refused += u64::from(is_refusal);
        if reason == Reason::RouteOverloaded
            && !route.refuses(caller.priority.saturating_add(1), now)
        {
            let gap = route.refusing.map_or(0, |it| now.saturating_sub(it.last));
            let until = now + GAPS.saturating_mul(gap).clamp(SHORTEST, LONGEST);
            route.refusing = Some(Refusing { priority: caller.priority, last: now, until });
        }
    }

    #[cold]
    fn find_place(&mut self, name: &Arc<str>, partition: usize, is_refusal: bool) -> usize {
        let known = self.routes.iter().position(|it| it.counts.name == *name);
        let has_room = self.routes.len() <= if is_refusal { MOST_ROUTES } else { FIRST_ROUTES };
        if known.is_none() && has_room {
            self.routes.push(Route::new(Arc::clone(name)));
        }
        let place = known.unwrap_or(if has_room { self.routes.len() - 1 } else { OTHERS });
        self.places.resize(self.places.len().max(partition + 1), None);
        self.places[partition] = Some((Arc::clone(name), place));
        place
    }

    pub(crate) fn counts(&self) -> Vec<RouteCounts> {
        self.routes.iter().map(|it| &it.counts).filter(|it| it.requests > 0).cloned().collect()
    }

    /// Whether the route with this name, or else any, refuses requests of this priority.
    pub(crate) fn refuses(&self, name: Option<&str>, priority: i32, now: Nanos) -> bool {
        let is_meant = |it: &Route| name.is_none_or(|name| *it.counts.name == *name);
        self.routes.iter().any(|it| it.refuses(priority, now) && is_meant(it))
    }

    /// The same for the route that serves a request.
    pub(crate) fn refuses_request(
        &self,
        method: &str,
        path: &str,
        priority: i32,
        now: Nanos,
    ) -> bool {
        let fit = |route: &Route| {
            let (own_method, pattern) = route.counts.name.split_once(' ')?;
            own_method.eq_ignore_ascii_case(method).then(|| literals_in(pattern, path))?
        };
        let fitting = self.routes.iter().filter_map(|it| Some((fit(it)?, it)));
        self.refuses(None, priority, now)
            && fitting.max_by_key(|it| it.0).is_some_and(|(_, it)| it.refuses(priority, now))
    }
}

/// If a router's pattern takes the path: two bits for each segment, which rank a literal over a parameter, and that over
/// the rest of the path. As in the routers, the leftmost segment counts most.
fn literals_in(pattern: &str, path: &str) -> Option<u128> {
    let path = path.split('?').next().unwrap_or_default();
    let (mut segments, mut rank) = (path.split('/').filter(|it| !it.is_empty()), 0);
    for (place, own) in
        (1..=u128::BITS / 2).rev().zip(pattern.split('/').filter(|it| !it.is_empty()))
    {
        if own == "*" || own.starts_with("{*") || own.ends_with("}*") || own.ends_with(".*}") {
            return Some(rank);
        }
        let (segment, is_parameter) = (segments.next()?, own.contains('{'));
        if !is_parameter && own != segment {
            return None;
        }
        rank |= if is_parameter { 1 } else { 2 } << (2 * (place - 1));
    }
    segments.next().is_none().then_some(rank + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_goes_to_the_pattern_that_its_router_would_choose() {
        let patterns = ["*", "/", "/a/{*rest}", "/a/{id}", "/a/new", "/{shop}/new", "/b/{tail:.*}"];
        for (path, expected) in [
            ("/", "/"),
            ("/a/7?x=/y", "/a/{id}"),
            ("/a/new", "/a/new"),
            ("/c/new", "/{shop}/new"),
            ("/a/7/items", "/a/{*rest}"),
            ("/b/7/items", "/b/{tail:.*}"),
            ("/c", "*"),
        ] {
            let best = patterns.into_iter().max_by_key(|it| literals_in(it, path));
            assert_eq!(best, Some(expected), "{path}");
        }
    }
}
