//! Routes as a tree of segments.

use rustc_hash::FxHashMap;

use super::route::{Route, segments};

#[derive(Clone)]
pub(super) struct Tree<T> {
    literals: FxHashMap<Box<str>, Self>,
    any_segment: Option<Box<Self>>,
    methods: Vec<(String, T)>,
    any_method: Option<T>,
}

impl<T> Default for Tree<T> {
    fn default() -> Self {
        let literals = FxHashMap::default();
        Self { literals, any_segment: None, methods: Vec::new(), any_method: None }
    }
}

impl<T: Copy> Tree<T> {
    pub(super) fn insert(&mut self, route: Route<'_>, value: T) {
        let node = route.segments.iter().fold(self, |node, segment| match segment {
            Some(literal) => node.literals.entry((*literal).into()).or_default(),
            None => node.any_segment.get_or_insert_default(),
        });
        match route.method {
            Some(method) => node.methods.push((method, value)),
            None => node.any_method = Some(value),
        }
    }

    #[inline]
    pub(super) fn find(&self, method: &str, path: &str) -> Option<T> {
        let path = path.split_once('?').map_or(path, |(path, _query)| path);
        self.longest(method, segments(path)).map(|(_, value)| value)
    }

    /// The best match at or below this node, and how many more segments it has.
    fn longest<'a>(
        &self,
        method: &str,
        mut path: impl Iterator<Item = &'a str> + Clone,
    ) -> Option<(usize, T)> {
        let below = path.next().and_then(|segment| {
            let children =
                self.any_segment.as_deref().into_iter().chain(self.literals.get(segment));
            // Of equals, `max_by_key` takes the last: the literal.
            let matches = children.filter_map(|child| child.longest(method, path.clone()));
            matches.max_by_key(|(length, _)| *length)
        });
        match below {
            Some((length, value)) => Some((length + 1, value)),
            None => self.for_method(method).map(|value| (0, value)),
        }
    }

    fn for_method(&self, method: &str) -> Option<T> {
        let exact = |wanted: &str| {
            let found = self.methods.iter().find(|(known, _)| known.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| *value)
        };
        let get = || method.eq_ignore_ascii_case("HEAD").then(|| exact("GET"))?;
        exact(method).or_else(get).or(self.any_method)
    }
}

/// Routes that lead nowhere, but match by the same rules as mappings.
#[derive(Clone, Default)]
pub struct RouteSet(Tree<()>);

impl RouteSet {
    /// Adds a route, or says what is wrong with it.
    pub fn insert(&mut self, route: &str) -> Result<(), &'static str> {
        Route::parse(route).map(|route| self.0.insert(route, ()))
    }

    /// Whether any of the routes covers this request.
    #[inline]
    pub fn covers(&self, method: &str, path: &str) -> bool {
        self.0.find(method, path).is_some()
    }
}
