//! Names for the routes whose pattern the framework does not tell: gRPC methods, nested services, and
//! servers with no router.
//!
//! Clients choose paths, so a path gets a name only once the service has shown that it serves it, and
//! the number of names is bounded. Until then it is in the route `*`, with the 404s.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;

/// Stands for a segment that is taken for a parameter.
const ANY: &str = "{}";
/// Deeper segments make no difference.
const MOST_SEGMENTS: usize = 6;
/// Enough for the full name of a gRPC service.
const LONGEST_WORD: usize = 100;
/// More different words in one place are a parameter, such as a user's name.
const MOST_WORDS: usize = 64;
const MOST_NODES: usize = 1024;

/// Each new name replaces the tree, so that requests share no lock.
#[derive(Default)]
pub(crate) struct RouteNames(ArcSwap<Tree>);

#[derive(Clone, Default)]
struct Tree {
    root: Node,
    nodes: usize,
}

#[derive(Clone, Default)]
struct Node {
    /// Set if the service has served a path that ends here.
    pattern: Option<Box<str>>,
    children: HashMap<Box<str>, Arc<Node>>,
}

impl Node {
    /// The key of the child that a segment belongs under.
    fn key<'a>(&self, segment: &'a str) -> &'a str {
        let has_room = self.children.len() < MOST_WORDS;
        if self.children.contains_key(segment) || (has_room && is_word(segment)) {
            segment
        } else {
            ANY
        }
    }
}

/// `orders`, `v2` and `shop.v1.Catalog` are words. Numbers, hashes and UUIDs are not.
fn is_word(segment: &str) -> bool {
    let digits = segment.bytes().filter(u8::is_ascii_digit).count();
    segment.len() <= LONGEST_WORD
        && digits <= 2
        && segment.starts_with(|first: char| first.is_ascii_alphabetic())
        && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty()).take(MOST_SEGMENTS)
}

/// A path that has no name yet, while its request is served.
pub(crate) struct UnnamedPath {
    names: Arc<RouteNames>,
    path: String,
}

impl RouteNames {
    /// Calls `read` with the path's pattern, if it has one.
    pub(super) fn with_pattern<R>(
        self: &Arc<Self>,
        path: &str,
        read: impl FnOnce(&str) -> R,
    ) -> Result<R, UnnamedPath> {
        let tree = self.0.load();
        let node = segments(path)
            .try_fold(&tree.root, |node, it| node.children.get(node.key(it)).map(Arc::as_ref));
        node.and_then(|node| node.pattern.as_deref()).map(read).ok_or_else(|| {
            let kept = segments(path).map(|it| if is_word(it) { it } else { ANY });
            UnnamedPath { names: Arc::clone(self), path: Vec::from_iter(kept).join("/") }
        })
    }
}

impl UnnamedPath {
    /// The service has answered with this HTTP status. A method that gRPC lacks counts as a 404.
    pub(crate) fn answered(self, status: u16) {
        if matches!(status, 404 | 405) {
            return;
        }
        // Another name may be added meanwhile. This path then gets its own at its next request.
        let old = self.names.0.load();
        if let Some(new) = old.with_path(&self.path) {
            self.names.0.compare_and_swap(&old, Arc::new(new));
        }
    }
}

impl Tree {
    /// `None` if it has the path, or no room for it.
    fn with_path(&self, path: &str) -> Option<Self> {
        let (mut keys, mut node, mut nodes) = (Vec::new(), Some(&self.root), self.nodes);
        for segment in segments(path) {
            let key = node.unwrap_or(&Node::default()).key(segment);
            node = node.and_then(|it| it.children.get(key)).map(Arc::as_ref);
            nodes += usize::from(node.is_none());
            keys.push(key);
        }
        if nodes > MOST_NODES || node.is_some_and(|it| it.pattern.is_some()) {
            return None;
        }
        let mut root = self.root.clone();
        let end = keys.iter().fold(&mut root, |node, key| {
            Arc::make_mut(node.children.entry((*key).into()).or_default())
        });
        end.pattern = Some(format!("/{}", keys.join("/")).into());
        Some(Self { root, nodes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The name that a request gets, before the service answers it with `status`.
    fn ask(names: &Arc<RouteNames>, path: &str, status: u16) -> Option<String> {
        names.with_pattern(path, str::to_owned).map_err(|unnamed| unnamed.answered(status)).ok()
    }

    #[test]
    fn a_served_path_names_all_of_its_shape() {
        let names = Arc::default();
        assert_eq!(ask(&names, "/api/v2/orders/17/items", 200), None);
        let other = "/api/v2/orders/f47ac10b-58cc-4372-a567-0e02b2c3d479/items/";
        assert_eq!(ask(&names, other, 200).unwrap(), "/api/v2/orders/{}/items");
        assert_eq!(ask(&names, "/api/v2/orders", 200), None);
    }

    #[test]
    fn paths_that_are_not_served_take_no_room() {
        let names = Arc::<RouteNames>::default();
        assert_eq!([(); 2].map(|()| ask(&names, "/wp-admin", 404)), [None, None]);
        assert_eq!(names.0.load().nodes, 0);
    }

    #[test]
    fn endless_words_become_a_parameter_and_endless_shapes_take_bounded_memory() {
        let (names, mut random) = (Arc::<RouteNames>::default(), fastrand::Rng::with_seed(1));
        let mut word = || String::from_iter((0..8).map(|_| random.lowercase()));
        (0..100).for_each(|_| drop(ask(&names, &format!("/users/{}", word()), 200)));
        assert_eq!(ask(&names, "/users/ada", 200).unwrap(), "/users/{}");
        (0..5000).for_each(|_| drop(ask(&names, &[(); 9].map(|()| word()).join("/"), 200)));
        // A path that does not fit takes no room, so short ones fill what is left.
        (0..20).for_each(|_| drop(ask(&names, &format!("/users/ada/{}", word()), 200)));
        assert_eq!(names.0.load().nodes, MOST_NODES);
    }
}
