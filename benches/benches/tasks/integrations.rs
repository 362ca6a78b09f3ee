//! What the `metrics`, `tracing` and `tokio` features add to a task.

use metrics_exporter_prometheus::PrometheusBuilder;
use tracing_subscriber::filter::LevelFilter;
use workload::WorkloadManager;
use workload_runtime::private::without_integrations;

use crate::measure::{compare, flood};
use crate::pools::{self, TASKS};
use crate::sections::SUBMITTERS;

/// With a real recorder, and a subscriber that wants neither the caller's span nor any event.
pub fn section() {
    let exporter = PrometheusBuilder::new().install_recorder().unwrap();
    tracing_subscriber::fmt().with_max_level(LevelFilter::ERROR).init();
    let plain = without_integrations(pools::builder(2)).build().unwrap();
    let (watched, runtime) = (pools::manager(2), pools::tokio(2));

    for n in SUBMITTERS {
        let round = |manager: &WorkloadManager, in_runtime: bool| {
            exporter.run_upkeep();
            flood(TASKS, n, |countdown| {
                let _runtime = in_runtime.then(|| runtime.enter());
                pools::execute(manager, countdown);
            })
        };
        compare(
            &format!("Metrics and tracing, nobody interested: 2 workers, {n} submitting"),
            &[("off", &|| round(&plain, false)), ("on", &|| round(&watched, false))],
        );
        compare(
            &format!("The same, and carrying a tokio runtime: 2 workers, {n} submitting"),
            &[
                ("off", &|| round(&plain, true)),
                ("on", &|| round(&watched, true)),
                ("spawn_blocking", &|| flood(TASKS, n, |it| pools::spawn_blocking(&runtime, it))),
            ],
        );
    }
    assert!(exporter.render().contains("workload_outcomes_total"), "nothing was published");
}
