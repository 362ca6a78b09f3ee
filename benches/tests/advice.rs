//! A short run of the advice for simulated services. `--bench advice` is the long one.

use workload_benches::{advice, seeds::Summary};

#[test]
fn advice_as_it_stands_spares_ordinary_traffic_and_fills_the_pool() {
    let summary = Summary::of(advice::applied, 2_000_000..2_000_012);
    assert!(summary.pass_rate() >= 0.9, "{summary}");
}
