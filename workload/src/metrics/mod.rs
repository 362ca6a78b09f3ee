//! Figures for the recorder of the [`metrics`](https://docs.rs/metrics) facade: version 0.25 with the
//! feature `metrics`, and 0.24 with `metrics-0-24`.
//!
//! With either feature on, every manager publishes by itself, a quarter of a second after its
//! figures change. Work never calls the recorder. Managers that use the same names add up.
//! `docs/operating.md` lists the series.

mod facade;
mod gauges;
mod recorder;
mod series;
mod times;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use workload_runtime::WorkloadManager;
use workload_runtime::private::Attachments;

use self::facade::FACADES;
use self::gauges::GaugeShare;
use self::recorder::RecorderLink;

/// Publishes a manager's figures now.
///
/// Call it in a scrape handler, so that the scrape is current and has every series even before the
/// first work, and after `shutdown`, so that the last quarter of a second is counted. Nothing is
/// counted twice, however often and from however many threads it is called.
pub fn flush(manager: &WorkloadManager) {
    let Publisher { turns, published } = Attachments::of(manager).get();
    // Reading a lane can run a user's handler, so it is not done under the lock.
    let turn = turns.fetch_add(1, Ordering::SeqCst);
    let snapshot = manager.snapshot();
    let reading = series::read(&snapshot);

    let mut published = published.lock().unwrap_or_else(PoisonError::into_inner);
    if turn < published.turn {
        return;
    }
    published.turn = turn;
    let Published { gauges, links, .. } = &mut *published;
    for (version, &facade) in FACADES.iter().enumerate() {
        let link = links.entry((version, facade.recorder_address()));
        link.or_insert_with(|| RecorderLink::new(facade)).publish(&reading, Instant::now());
    }
    gauges.update(&reading.gauges, |series, sum| {
        links.values().for_each(|it| it.set_gauge(series, sum))
    });
}

#[derive(Default)]
struct Publisher {
    turns: AtomicU64,
    published: Mutex<Published>,
}

#[derive(Default)]
struct Published {
    /// A reading that began earlier than this one has nothing to add.
    turn: u64,
    gauges: GaugeShare,
    /// By facade and recorder, so that a recorder that is installed late gets whole counts.
    links: HashMap<(usize, usize), RecorderLink>,
}

/// When a manager ends, its gauges leave and its counts stay.
impl Drop for Published {
    fn drop(&mut self) {
        let links = self.links.values();
        self.gauges.update(&HashMap::new(), |series, sum| {
            links.clone().for_each(|it| it.set_gauge(series, sum))
        });
    }
}
