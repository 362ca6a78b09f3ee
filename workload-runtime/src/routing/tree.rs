//! Routes as a tree of segments.

use rustc_hash::FxHashMap;

use super::route::Route;

/// Comparing this many literals with the path costs less than hashing a segment.
const FEW: usize = 8;

/// The number of segments that matched, and the route's value.
type Match<T> = (usize, T);

/// Of equals, the second.
#[inline]
fn longer<T>(first: Option<Match<T>>, second: Option<Match<T>>) -> Option<Match<T>> {
    first.into_iter().chain(second).max_by_key(|(length, _)| *length)
}

enum EmptySegments {
    Kept { has_met_one: bool },
    Dropped,
}

impl EmptySegments {
    /// The rest of a path, from the start of its next segment.
    #[inline]
    fn next_segment<'a>(&mut self, path: &'a [u8]) -> &'a [u8] {
        let mut path = path.strip_prefix(b"/").unwrap_or(path);
        while let [b'/', rest @ ..] = path {
            let Self::Dropped = self else {
                *self = Self::Kept { has_met_one: true };
                break;
            };
            path = rest;
        }
        path
    }
}

#[derive(Clone)]
pub(super) struct Tree<T> {
    literals: Vec<(Box<[u8]>, Self)>,
    /// Where each is in `literals`.
    places: FxHashMap<Box<[u8]>, usize>,
    any_segment: Option<Box<Self>>,
    methods: Vec<(String, Routes<T>)>,
    any_method: Routes<T>,
}

/// The routes of one path and method.
#[derive(Clone, Copy)]
struct Routes<T> {
    exact: Option<T>,
    covering: Option<T>,
}

impl<T> Routes<T> {
    const NONE: Self = Self { exact: None, covering: None };
}

impl<T> Default for Tree<T> {
    fn default() -> Self {
        let (literals, places) = Default::default();
        Self { literals, places, any_segment: None, methods: Vec::new(), any_method: Routes::NONE }
    }
}

impl<T: Copy> Tree<T> {
    pub(super) fn insert(&mut self, route: Route<'_>, value: T) {
        let node = route.segments.iter().fold(self, |node, segment| match segment {
            Some(literal) => {
                let place = *node.places.entry(literal.as_bytes().into()).or_insert_with(|| {
                    node.literals.push((literal.as_bytes().into(), Self::default()));
                    node.literals.len() - 1
                });
                &mut node.literals[place].1
            }
            None => node.any_segment.get_or_insert_default(),
        });
        let routes = match route.method {
            Some(method) => {
                let known = node.methods.iter().position(|(known, _)| *known == method);
                let place = known.unwrap_or_else(|| {
                    node.methods.push((method, Routes::NONE));
                    node.methods.len() - 1
                });
                &mut node.methods[place].1
            }
            None => &mut node.any_method,
        };
        *if route.is_exact { &mut routes.exact } else { &mut routes.covering } = Some(value);
    }

    #[inline]
    pub(super) fn find(&self, method: &str, path: &str) -> Option<T> {
        let [as_sent, collapsed] = self.readings(method, path);
        longer(collapsed, as_sent).map(|(_, value)| value)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        let Routes { exact, covering } = &self.any_method;
        self.literals.is_empty()
            && self.any_segment.is_none()
            && self.methods.is_empty()
            && exact.or(*covering).is_none()
    }

    /// The best match for the path as it was sent, and the best without its empty segments. axum
    /// lets `{name}` match an empty segment, and other routers drop it.
    #[inline]
    fn readings(&self, method: &str, path: &str) -> [Option<Match<T>>; 2] {
        if self.is_empty() {
            return [None; 2];
        }
        let mut empty = EmptySegments::Kept { has_met_one: false };
        let as_sent = self.longest(method, path.as_bytes(), 0, &mut empty);
        if matches!(empty, EmptySegments::Kept { has_met_one: false }) {
            return [as_sent; 2];
        }
        [as_sent, self.longest(method, path.as_bytes(), 0, &mut EmptySegments::Dropped)]
    }

    /// The best match at or below this node. It recurses only where both a literal and a `{name}`
    /// fit, and reads no more of the path than some route could match.
    fn longest(
        &self,
        method: &str,
        mut path: &[u8],
        mut length: usize,
        empty: &mut EmptySegments,
    ) -> Option<Match<T>> {
        let (mut node, mut best) = (self, None);
        loop {
            if let Some(value) = node.for_method(method, path) {
                best = Some((length, value));
            }
            if node.literals.is_empty() && node.any_segment.is_none() {
                return best;
            }
            path = empty.next_segment(path);
            if matches!(path, [] | [b'?', ..]) {
                return best;
            }
            let (literal, rest) = node.literal_at(path);
            (path, length) = (rest, length + 1);
            node = match (literal, node.any_segment.as_deref()) {
                (None, None) => return best,
                (Some(only), None) | (None, Some(only)) => only,
                (Some(literal), Some(any)) => {
                    let [any, literal] =
                        [any, literal].map(|child| child.longest(method, path, length, empty));
                    return longer(any, literal).or(best);
                }
            };
        }
    }

    /// The child for the segment that `path` begins with, and what follows that segment.
    #[inline]
    fn literal_at<'a>(&self, path: &'a [u8]) -> (Option<&Self>, &'a [u8]) {
        if self.literals.len() > FEW {
            let (segment, rest) = split_segment(path);
            return (self.places.get(segment).map(|place| &self.literals[*place].1), rest);
        }
        for (literal, child) in &self.literals {
            if let Some((segment, rest)) = path.split_at_checked(literal.len())
                && is_at_boundary(rest)
                && segment == &**literal
            {
                return (Some(child), rest);
            }
        }
        (None, split_segment(path).1)
    }

    /// `rest` is what the path has below this node.
    #[inline]
    fn for_method(&self, method: &str, rest: &[u8]) -> Option<T> {
        let is_whole = || rest.iter().find(|byte| **byte != b'/').is_none_or(|byte| *byte == b'?');
        let fitting = |it: &Routes<T>| it.exact.filter(|_| is_whole()).or(it.covering);
        if self.methods.is_empty() {
            return fitting(&self.any_method);
        }
        let own = |wanted: &str| {
            fitting(&self.methods.iter().find(|(known, _)| known.eq_ignore_ascii_case(wanted))?.1)
        };
        let get = || method.eq_ignore_ascii_case("HEAD").then(|| own("GET"))?;
        own(method).or_else(get).or_else(|| fitting(&self.any_method))
    }
}

#[inline]
fn is_at_boundary(path: &[u8]) -> bool {
    matches!(path, [] | [b'/' | b'?', ..])
}

#[inline]
fn split_segment(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().position(|byte| matches!(byte, b'/' | b'?')).unwrap_or(path.len()))
}

/// Routes that lead nowhere, but match by the same rules as mappings.
#[derive(Clone, Default)]
pub struct RouteSet {
    tree: Tree<()>,
    routes: Vec<String>,
}

impl RouteSet {
    /// Adds a route, or says what is wrong with it.
    pub fn insert(&mut self, route: &str) -> Result<(), &'static str> {
        self.tree.insert(Route::parse(route)?, ());
        self.routes.push(route.to_owned());
        Ok(())
    }

    /// Whether any of the routes covers this request, however a router reads its empty segments.
    #[inline]
    pub fn covers(&self, method: &str, path: &str) -> bool {
        self.tree.readings(method, path).iter().all(Option::is_some)
    }

    /// Whether it has no route.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    pub(crate) fn routes(&self) -> impl Iterator<Item = &str> {
        self.routes.iter().map(String::as_str)
    }
}
