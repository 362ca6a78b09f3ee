//! What the `metrics`, `tracing` and `tokio` features add to a task.

use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::runtime::Runtime;
use tracing_subscriber::filter::LevelFilter;
use workload_runtime::private::without_integrations;

use crate::measure::{Countdown, compare, on_threads, per_task};
use crate::pools::{self, TASKS};
use crate::sections::SUBMITTERS;

/// With a real recorder, and a subscriber that wants neither the caller's span nor any event.
pub fn section() {
    let exporter = PrometheusBuilder::new().install_recorder().unwrap();
    tracing_subscriber::fmt().with_max_level(LevelFilter::ERROR).init();
    let plain = without_integrations(pools::builder(2)).build().unwrap();
    let (watched, runtime) = (pools::manager(2), pools::tokio(2));

    for n in SUBMITTERS {
        let round = |runtime: Option<&Runtime>, submit: &(dyn Fn(&'static Countdown) + Sync)| {
            exporter.run_upkeep();
            let (countdown, ended) = Countdown::new(TASKS);
            let each = || {
                let _entered = runtime.map(Runtime::enter);
                (0..TASKS / n).for_each(|_| submit(countdown));
            };
            per_task(on_threads(n, each, || ended.recv().unwrap()), TASKS)
        };
        let (off, on) = (|it| pools::execute(&plain, it), |it| pools::execute(&watched, it));
        compare(
            &format!("Metrics and tracing, nobody interested: 2 workers, {n} submitting"),
            &[("off", &|| round(None, &off)), ("on", &|| round(None, &on))],
        );
        compare(
            &format!("The same, and carrying a tokio runtime: 2 workers, {n} submitting"),
            &[
                ("off", &|| round(Some(&runtime), &off)),
                ("on", &|| round(Some(&runtime), &on)),
                ("spawn_blocking", &|| round(None, &|it| pools::spawn_blocking(&runtime, it))),
            ],
        );
    }
    assert!(exporter.render().contains("workload_outcomes_total"), "nothing was published");
}
