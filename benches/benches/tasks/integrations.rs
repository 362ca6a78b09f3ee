//! What the `metrics`, `tracing` and `tokio` features add to a task.

use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::runtime::Runtime;
use tracing_subscriber::filter::LevelFilter;
use workload::WorkloadManager;
use workload_runtime::testing::without_integrations;

use crate::measure::{Countdown, compare, flood, on_threads, per_task};
use crate::pools::{self, TASKS};
use crate::sections::SUBMITTERS;

/// Where its threads happen to settle changes one manager's speed by more than the features do,
/// so a round is the mean of several.
const MANAGERS: usize = 8;

/// With a real recorder, and a subscriber that wants none of the events.
pub fn section() {
    let exporter = PrometheusBuilder::new().install_recorder().unwrap();
    tracing_subscriber::fmt().with_max_level(LevelFilter::ERROR).init();
    let plain = [(); MANAGERS].map(|()| without_integrations(pools::builder(2)).build().unwrap());
    let watched = [(); MANAGERS].map(|()| pools::manager(2));
    let runtime = pools::tokio(2);

    for n in SUBMITTERS {
        let round = |managers: &[WorkloadManager], runtime| {
            exporter.run_upkeep();
            let one = |manager| flood_from(runtime, n, |it| pools::execute(manager, it));
            managers.iter().map(one).sum::<f64>() / managers.len() as f64
        };
        compare(
            &format!("Metrics and tracing, nobody interested: 2 workers, {n} submitting"),
            &[("off", &|| round(&plain, None)), ("on", &|| round(&watched, None))],
        );
        compare(
            &format!("The same, and carrying a tokio runtime: 2 workers, {n} submitting"),
            &[
                ("on", &|| round(&watched[..1], Some(&runtime))),
                ("spawn_blocking", &|| flood(TASKS, n, |it| pools::spawn_blocking(&runtime, it))),
            ],
        );
    }
    assert!(exporter.render().contains("workload_outcomes_total"), "nothing was published");
}

/// A flood whose submitters are inside `runtime`.
fn flood_from(
    runtime: Option<&Runtime>,
    submitters: usize,
    submit: impl Fn(&'static Countdown) + Sync,
) -> f64 {
    let (countdown, ended) = Countdown::new(TASKS);
    let each = || {
        let _entered = runtime.map(Runtime::enter);
        (0..TASKS / submitters).for_each(|_| submit(countdown));
    };
    per_task(on_threads(submitters, each, || ended.recv().unwrap()), TASKS)
}
