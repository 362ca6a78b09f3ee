//! Promise 6: nesting does not deadlock.

use workload::Pipeline;
use workload_tests::{assert_at_rest, one_pipeline};

fn fibonacci(pipeline: &Pipeline, n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let [a, b] = [1, 2].map(|back| {
        let inner = pipeline.clone();
        pipeline.spawn(move || fibonacci(&inner, n - back))
    });
    a.wait().unwrap() + b.wait().unwrap()
}

#[test]
fn recursion_finishes_at_any_limit() {
    for limit in [1, 2, 7] {
        let (_, pipeline) = one_pipeline(|p| p.max_concurrent(limit));
        let inner = pipeline.clone();
        assert_eq!(pipeline.spawn(move || fibonacci(&inner, 17)).wait().unwrap(), 1597);
        assert_at_rest(&pipeline.stats());
    }
}
