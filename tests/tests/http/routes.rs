//! The route table: its rules by example, and seeded fuzzing against plain references.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::body::Body;
use axum::extract::MatchedPath;
use axum::routing::get;
use axum::{Extension, Router};
use fastrand::Rng;
use futures_util::FutureExt;
use tower::ServiceExt;
use workload::{Builder, ErrorKind, RequestType, WorkloadManager};
use workload_tests::kind;

/// A manager that has shut down, and so names in a refusal where each request would go.
struct Table(WorkloadManager);

impl Table {
    fn of(builder: Builder) -> Self {
        let manager = builder.build().unwrap();
        let _report = manager.shutdown(Duration::ZERO).wait();
        Self(manager)
    }

    /// Each route has a pipeline of its own, with its text as the name.
    fn new(routes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::of(routes.into_iter().fold(WorkloadManager::builder(), |builder, route| {
            builder.add_pipeline(route.as_ref(), |p| p.routes([&route]))
        }))
    }

    fn find(&self, request: &RequestType<'_>) -> Option<String> {
        self.0.submit(request, || ()).wait().unwrap_err().pipeline().map(str::to_owned)
    }

    fn http(&self, method: &str, path: &str) -> Option<String> {
        self.find(&RequestType::http(method, path))
    }
}

#[test]
fn the_first_of_each_pair_wins_in_either_order() {
    let cases = [
        ("GET", "/a/b/c", ["/a/b", "GET /a"]),
        ("GET", "/a/b/c", ["/{x}/{y}/{z}", "/a/b"]),
        ("GET", "/a/b", ["/a/b", "GET /a/{x}"]),
        ("GET", "/a/b", ["/a/{x}", "/{x}/b"]),
        ("GET", "/a", ["get /a", "/a"]),
        ("HEAD", "/a", ["GET /a", "/a"]),
        ("head", "/a", ["HEAD /a", "GET /a"]),
        ("GET", "/a", ["/", "HEAD /a"]),
        ("GET", "/a/b", ["/a", "POST /a/b"]),
        ("GET", "/api/v10", ["/api", "/api/v1"]),
        ("GET", "//a///b/", ["/a//b", "/a"]),
        ("GET", "/a//b", ["/a/{x}/b", "/a/b"]),
        ("GET", "/a//b", ["/a/{x}", "/a/b"]),
        ("GET", "/a/", ["/a", "/a/{x}"]),
        ("GET", "/a?/b", ["/a", "/a/{x}"]),
        ("GET", "", ["/", "/{x}"]),
    ];
    for (method, path, [winner, loser]) in cases {
        for routes in [[winner, loser], [loser, winner]] {
            assert_eq!(Table::new(routes).http(method, path).as_deref(), Some(winner), "{path}");
        }
    }
}

#[test]
fn keys_match_exactly_and_apart_from_routes() {
    let table = Table::of(WorkloadManager::builder().add_pipeline("p", |p| p.keys(["/night"])));
    assert_eq!(table.find(&RequestType::key("/night")).as_deref(), Some("p"));
    for other in ["/Night", "/night/", "/night/x", "night", ""] {
        assert_eq!(table.find(&RequestType::key(other)), None, "{other}");
    }
    assert_eq!(table.http("GET", "/night"), None);
}

#[test]
fn no_match_goes_to_the_default_pipeline_if_there_is_one() {
    let builder = || WorkloadManager::builder().add_pipeline("p", |p| p);
    let (with, without) = (Table::of(builder().default_pipeline("p")), Table::of(builder()));
    for request in [RequestType::http("GET", "/nowhere"), RequestType::key("nothing")] {
        assert_eq!(with.find(&request).as_deref(), Some("p"));
        assert_eq!(kind(without.0.submit(&request, || ()).wait()), ErrorKind::NoPipeline);
        assert!(!without.0.is_pipeline_overloaded(&request));
    }
}

#[test]
fn two_spellings_of_one_route_cannot_go_two_ways() {
    let builder = WorkloadManager::builder()
        .add_pipeline("one", |p| p.routes(["GET /a/{id}"]))
        .add_pipeline("two", |p| p.routes(["get  //a/{name}/"]));
    assert!(builder.build().unwrap_err().to_string().contains("is mapped two ways"));
}

#[test]
fn a_path_may_be_any_length_but_a_route_may_not() {
    let (longest, endless) = ("/a".repeat(64), "/a".repeat(500_000));
    assert_eq!(Table::new([&longest]).http("GET", &endless), Some(longest));
    let builder = WorkloadManager::builder().add_pipeline("p", |p| p.routes([endless]));
    assert!(builder.build().unwrap_err().to_string().contains("at most 64 segments"));
}

fn segments(path: &str) -> Vec<&str> {
    path.split('/').filter(|segment| !segment.is_empty()).collect()
}

/// A path's segments without the empty ones, and then with all but an empty last one.
fn readings(path: &str) -> [Vec<&str>; 2] {
    let path = path.split('?').next().unwrap();
    [segments(path), path.strip_prefix('/').unwrap_or(path).split_terminator('/').collect()]
}

/// How well a route fits a request, if it does: higher is better.
fn fit(route: &str, method: &str, path: &str) -> Option<(usize, usize, Vec<bool>, u8)> {
    let (wanted, pattern) = route.split_once('/').unwrap();
    let method_fit = match (wanted.trim(), method.to_uppercase().as_str()) {
        ("", _) => 0,
        ("GET", "HEAD") => 1,
        (wanted, given) if wanted == given => 2,
        _ => return None,
    };
    let pattern = segments(pattern);
    let matches = |(wanted, given): (&&str, &&str)| *wanted == "{x}" || wanted == given;
    let covers =
        |path: &Vec<&str>| pattern.len() <= path.len() && pattern.iter().zip(path).all(matches);
    let reading = readings(path).iter().rposition(covers)?;
    Some((pattern.len(), reading, pattern.iter().map(|it| *it != "{x}").collect(), method_fit))
}

fn jumble(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| *random.choice(pieces).unwrap()).collect()
}

#[test]
fn random_tables_agree_with_trying_every_route() {
    let mut matched = 0;
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let route = |_| {
            let method = random.choice(["", "", "GET ", "HEAD ", "POST "]).unwrap();
            let path = jumble(&mut random, &["a/", "b/", "ab/", "é/", "{x}/", "{x}/"], 4);
            format!("{method}/{path}")
        };
        let routes: BTreeSet<_> = (0..=seed % 30).map(route).collect();
        let table = Table::new(&routes);
        for _ in 0..200 {
            let method = random.choice(["GET", "get", "HEAD", "hEAD", "POST", "PUT", ""]).unwrap();
            let pieces = ["/a", "/a", "/b", "/b", "/é", "b", "/", "/{x}", "?", "/A", "\0"];
            let path = jumble(&mut random, &pieces, 7);
            let best = routes.iter().filter_map(|it| Some((fit(it, method, &path)?, it))).max();
            let expected = best.map(|(_, route)| route.clone());
            matched += usize::from(expected.is_some());
            assert_eq!(table.http(method, &path), expected, "{method} {path:?} in {routes:?}");
        }
    }
    assert!((10_000..29_000).contains(&matched), "{matched} of 30,000 matched");
}

/// The route whose handler axum runs for this path.
fn handler_for(router: &Router, path: &str) -> Option<String> {
    let request = http::Request::get(path).body(Body::empty()).unwrap();
    let response = router.clone().oneshot(request).now_or_never().unwrap().unwrap();
    response.extensions().get::<MatchedPath>().map(|route| route.as_str().to_owned())
}

#[test]
fn whatever_reaches_a_handler_in_axum_meets_the_limit_of_its_route() {
    let (mut reached, mut with_empty_segments) = (0, 0);
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let route = |_| {
            let segment = |place| match random.choice(["a", "b", "", ""]).unwrap() {
                "" => format!("/{{x{place}}}"),
                literal => format!("/{literal}"),
            };
            (0..=seed % 4).map(segment).collect::<Vec<_>>()
        };
        let mut routes: Vec<_> = (0..8).map(route).collect();
        routes.iter_mut().for_each(|route| route.truncate(random.usize(1..=4)));
        let routes: BTreeSet<String> = routes.iter().map(|route| route.concat()).collect();
        let table = Table::new(&routes);
        let handler = get(async |route: MatchedPath| Extension(route));
        let router = routes.iter().fold(Router::new(), |it, path| it.route(path, handler.clone()));
        for _ in 0..200 {
            let pieces = ["/a", "/b", "/c", "/", "/", "/%2F", "/..", "/.", "a", "?"];
            let path = format!("/{}", jumble(&mut random, &pieces, 4)).replacen("//a", "/a", 1);
            let Some(route) = handler_for(&router, &path) else { continue };
            reached += 1;
            with_empty_segments += usize::from(path.contains("//"));
            assert_eq!(table.http("GET", &path), Some(route), "{path:?} in {routes:?}");
        }
    }
    assert!(reached > 3000 && with_empty_segments > 1000, "{reached}, {with_empty_segments}");
}

fn is_valid(route: &str) -> bool {
    let Some((start, path)) = route.split_once('/') else { return false };
    let method = start.trim_end_matches(' ');
    let is_word = !method.is_empty() && method.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    let is_plain =
        |text: &str| !text.contains(|c: char| c.is_ascii_control() || " {}?#".contains(c));
    let is_segment = |segment: &str| match segment.strip_prefix('{').map(|it| it.strip_suffix('}'))
    {
        Some(Some(name)) => !name.is_empty() && !name.starts_with('*') && is_plain(name),
        _ => !segment.starts_with(['*', ':']) && is_plain(segment),
    };
    (start.is_empty() || (is_word && method != start)) && path.split('/').all(is_segment)
}

#[test]
fn any_text_is_a_route_that_matches_itself_or_a_reported_problem() {
    let mut random = Rng::with_seed(1);
    let text = |_| {
        let start = jumble(&mut random, &["GET ", "m-search", " ", "/", "/", "7", "\t"], 2);
        let pieces = ["/", "/", "/a", "b", "/{id}", "{", "}", "*", ":", "?", "#", " ", "é", "\x7f"];
        let rare = random.bool().then(|| random.char(..)).filter(|_| random.u8(..4) == 0);
        start + &jumble(&mut random, &pieces, 5) + &String::from_iter(rare)
    };
    let texts: BTreeSet<String> = (0..20_000).map(text).collect();
    let (valid, invalid): (Vec<_>, Vec<_>) = texts.iter().partition(|text| is_valid(text));
    assert!(valid.len() > 400 && invalid.len() > 400, "{} are valid", valid.len());

    let all = |routes| WorkloadManager::builder().add_pipeline("p", |p| p.routes(routes));
    assert_eq!(all(&invalid).build().unwrap_err().problems().count(), invalid.len());
    Table::of(all(&valid));
    for route in valid.iter().step_by(4) {
        let (method, path) = route.split_at(route.find('/').unwrap());
        let table = Table::of(WorkloadManager::builder().add_pipeline("p", |p| p.routes([route])));
        assert_eq!(table.http(method.trim(), path).as_deref(), Some("p"), "{route:?}");
    }
}
