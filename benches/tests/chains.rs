//! A short run of the simulated chains. `--bench chains` is the long one.

use workload_benches::{chains::CASES, seeds::Summary};

fn summary(name: &str, seeds: u64) -> Summary {
    let (_, case) = CASES.into_iter().find(|it| it.0 == name).unwrap();
    Summary::of(case, 2_000_000..2_000_000 + seeds)
}

macro_rules! cases {
    ($($test:ident: $name:literal, $seeds:literal, $least:literal;)*) => {$(
        #[test]
        fn $test() {
            let summary = summary($name, $seeds);
            assert!(summary.pass_rate() >= $least, "{summary}");
        }
    )*};
}

cases! {
    pages_get_an_even_split_of_an_overloaded_tier: "overloaded", 4, 0.75;
    a_priority_from_the_edge_holds_in_each_tier: "priorities", 4, 0.75;
    retries_are_no_storm: "retries", 2, 1.0;
    a_chain_recovers_while_its_users_retry: "recovery", 2, 1.0;
    rare_failures_are_made_good: "flaky", 2, 1.0;
    a_healthy_chain_is_left_alone: "slower-but-healthy", 2, 1.0;
    no_tier_starts_work_after_the_deadline: "deadlines", 2, 1.0;
}
