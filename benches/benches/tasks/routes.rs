//! A route look-up, beside the matcher that axum runs on the same request.

use std::hint::black_box;
use std::time::Instant;

use workload_runtime::private::RouteSet;

use crate::measure::{compare, per_task};

const LOOK_UPS: usize = 200_000;

fn time(paths: &[String], matches: impl Fn(&str) -> bool) -> f64 {
    let began = Instant::now();
    assert!(paths.iter().cycle().take(LOOK_UPS).all(|path| matches(black_box(path))));
    per_task(began.elapsed(), LOOK_UPS)
}

pub fn look_up() {
    for count in [10, 10_000] {
        let (mut ours, mut theirs, mut paths) =
            (RouteSet::default(), matchit::Router::new(), Vec::new());
        for n in 0..count {
            let route = format!("/api/service-{}/{{id}}/part-{}", n / 10, n % 10);
            ours.insert(&format!("POST {route}")).unwrap();
            paths.push(route.replace("{id}", "4711"));
            theirs.insert(route, ()).unwrap();
        }
        fastrand::Rng::with_seed(1).shuffle(&mut paths);
        compare(
            &format!("A look-up of four segments, spread over {count} routes"),
            &[
                ("workload", &|| time(&paths, |path| ours.covers(black_box("POST"), path))),
                ("matchit", &|| time(&paths, |path| theirs.at(path).is_ok())),
            ],
        );
    }
}
