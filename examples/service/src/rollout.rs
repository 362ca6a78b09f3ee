//! `--rollout`: observe poor numbers, take the advice, and compare it with the best of a sweep.

use std::time::Duration;

use axum::BoxError;
use workload::{Settings, WorkloadManager};
use workload_examples::load::Generator;

use crate::traffic::mix;

/// Logins and quotes a second.
const ORDINARY: (f64, f64) = (20.0, 45.0);
const FLOOD: (f64, f64) = (250.0, 240.0);

/// For logins and for quotes.
fn numbers([logins, quotes]: [usize; 2], depth: usize, wait: u64) -> Settings {
    let set = |settings: Settings, (name, slots)| {
        settings.pipeline(name, |it| {
            it.max_concurrent(slots).max_queue_depth(depth).max_latency(Duration::from_millis(wait))
        })
    };
    [("Passwords", logins), ("Partners", quotes)].into_iter().fold(Settings::new(), set)
}

pub fn run(port: u16, manager: &WorkloadManager) -> Result<(), BoxError> {
    let clients = Generator::new(port, Duration::from_secs(1))?;
    let offer = |(logins, quotes), seconds| {
        clients.offer(&mix(logins, quotes), Duration::from_secs(seconds))
    };
    let goodput = |name: &str, settings| -> Result<[f64; 2], BoxError> {
        manager.undo_retuning()?;
        manager.retune(settings)?;
        let refused: u64 = offer(ORDINARY, 4).iter().map(|it| it.refused).sum();
        let flood = offer(FLOOD, 6);
        let [logins, quotes] = [0, 3].map(|it| flood[it].served as f64 / 6.0);
        println!("{name:<34}{refused:>9}{logins:>10.1}{quotes:>10.1}");
        Ok([logins, quotes])
    };

    let poor = numbers([1, 2], 1000, 30_000);
    let observe = |settings: Settings, name| settings.pipeline(name, |it| it.observe(true));
    let observed = ["Passwords", "Partners"].into_iter().fold(poor.clone(), observe);
    manager.retune(observed.workload("quote", |it| it.observe(true)))?;
    offer(ORDINARY, 10);
    offer(FLOOD, 5);
    let advice = manager.advice().to_string();
    println!(
        "\n{advice}\nRefused is at ordinary load. The others are answered within a second, each second of a flood."
    );

    println!("{:<34}{:>9}{:>10}{:>10}", "", "refused", "logins", "quotes");
    goodput("The poor numbers", poor)?;
    let mut sweep = Vec::new();
    for (slots, wait) in [([1, 8], 200), ([2, 12], 200), ([3, 16], 200), ([4, 24], 200)] {
        sweep.push((
            slots,
            goodput(&format!("{slots:?} slots, {wait} ms"), numbers(slots, 64, wait))?,
        ));
    }
    let best = [0, 1].map(|it| {
        sweep.iter().max_by(|a, b| a.1[it].total_cmp(&b.1[it])).map_or(1, |best| best.0[it])
    });

    // The best of a sweep is also its luckiest, and the machine's speed drifts. So they take turns.
    let mut sums = [[0.0; 2]; 2];
    for _ in 0..3 {
        let pair = [
            goodput("The advice", toml::from_str(&advice)?)?,
            goodput("The best of the sweep", numbers(best, 64, 200))?,
        ];
        sums = [0, 1].map(|who| [0, 1].map(|it| sums[who][it] + pair[who][it]));
    }
    let [logins, quotes] = [0, 1].map(|it| 100.0 * sums[0][it] / sums[1][it]);
    println!(
        "The advice reaches {logins:.0}% of the best goodput for logins, and {quotes:.0}% for quotes."
    );
    Ok(())
}
