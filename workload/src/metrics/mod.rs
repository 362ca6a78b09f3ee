//! Figures for the recorder of the [`metrics`] facade.
//!
//! With this feature on, every manager publishes by itself, a quarter of a second after its figures
//! change. Work never calls the recorder. Managers that use the same names add up.
//! `docs/operating.md` lists the series.

mod ledger;
mod series;
mod times;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use metrics::{Level, Metadata};
use workload_runtime::WorkloadManager;
use workload_runtime::private::{Attachments, snapshot};

static METADATA: Metadata<'static> = Metadata::new("workload", Level::INFO, Some(module_path!()));

/// Publishes a manager's figures now.
///
/// Call it in a scrape handler, so that the scrape is current and has every series even before the
/// first work, and after `shutdown`, so that the last quarter of a second is counted. Nothing is
/// counted twice, however often and from however many threads it is called.
pub fn flush(manager: &WorkloadManager) {
    let Publisher { turns, published } = Attachments::of(manager).get();
    // Reading a lane can run a user's handler, so it is not done under the lock.
    let turn = turns.fetch_add(1, Ordering::SeqCst);
    let snapshot = snapshot(manager);
    let reading = series::read(&snapshot);

    let mut published = published.lock().unwrap_or_else(PoisonError::into_inner);
    if turn < published.turn {
        return;
    }
    published.turn = turn;
    metrics::with_recorder(|recorder| {
        series::describe(recorder);
        published.share.update(reading.values, recorder);
        for (key, times) in reading.times {
            let histogram = recorder.register_histogram(&key.1, &METADATA);
            let seen = published.times.entry(key).or_default();
            seen.advance(times, |time, count| histogram.record_many(time, count));
        }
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
    share: ledger::Share,
    times: std::collections::HashMap<series::TimesKey, times::Seen>,
}
