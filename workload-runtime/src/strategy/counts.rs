//! What each strategy of a manager has done.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use slab::Slab;

use crate::error::Label;
use crate::report::snapshot::{StrategyCounts, StrategySnapshot};
use crate::sync::Mutex;

/// For how many names the counts of dropped strategies are kept.
const MAX_REMEMBERED: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Pc,
    Pic,
    Pec,
    Epc,
}

struct Record {
    label: Mutex<Arc<Label>>,
    counts: [AtomicU64; 4],
}

impl Record {
    fn counts(&self) -> StrategyCounts {
        let [pc, pic, pec, epc] = self.counts.each_ref().map(|it| it.load(Ordering::Relaxed));
        StrategyCounts { pc, pic, pec, epc }
    }

    fn key(&self) -> Key {
        let label = self.label.lock();
        (label.consumer.to_string(), label.name.to_string())
    }
}

/// A pipeline and a strategy's name.
type Key = (String, String);

#[derive(Default)]
pub(crate) struct AllStrategyCounts(Mutex<Members>);

#[derive(Default)]
struct Members {
    live: Slab<Arc<Record>>,
    /// Keeps the totals from falling when a connection's strategy goes.
    dropped: BTreeMap<Key, StrategyCounts>,
}

impl AllStrategyCounts {
    pub(super) fn join(counters: &Arc<Self>, label: Arc<Label>) -> StrategyCounter {
        let record = Arc::new(Record { label: Mutex::new(label), counts: Default::default() });
        let place = counters.0.lock().live.insert(Arc::clone(&record));
        StrategyCounter { counters: Arc::clone(counters), place, record }
    }

    pub(crate) fn snapshot(&self) -> Vec<StrategySnapshot> {
        let members = self.0.lock();
        let dropped = members.dropped.iter().map(|(key, counts)| (key.clone(), 0, *counts));
        let live = members.live.iter().map(|(_, record)| (record.key(), 1, record.counts()));
        let mut groups = BTreeMap::<Key, (usize, StrategyCounts)>::new();
        for (key, instances, counts) in dropped.chain(live) {
            let group = groups.entry(key).or_default();
            group.0 += instances;
            group.1.add(counts);
        }
        let groups = groups.into_iter().map(|((pipeline, name), (instances, counts))| {
            StrategySnapshot { name, pipeline, instances, counts }
        });
        groups.collect()
    }
}

/// Counts what one strategy does.
pub(super) struct StrategyCounter {
    counters: Arc<AllStrategyCounts>,
    place: usize,
    record: Arc<Record>,
}

impl StrategyCounter {
    pub(super) fn label(&self) -> Arc<Label> {
        Arc::clone(&self.record.label.lock())
    }

    pub(super) fn rename(&self, name: &str) {
        let mut label = self.record.label.lock();
        *label = label.renamed(name);
    }

    /// Only the thread that has the producer may call it, which spares an atomic addition.
    #[inline]
    pub(super) fn raise(&self, mode: Mode) {
        self.record.counts[mode as usize].store(self.count(mode) + 1, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn count(&self, mode: Mode) -> u64 {
        self.record.counts[mode as usize].load(Ordering::Relaxed)
    }

    pub(super) fn counts(&self) -> StrategyCounts {
        self.record.counts()
    }
}

impl Drop for StrategyCounter {
    fn drop(&mut self) {
        let key = self.record.key();
        let mut members = self.counters.0.lock();
        members.live.remove(self.place);
        if members.dropped.len() < MAX_REMEMBERED || members.dropped.contains_key(&key) {
            members.dropped.entry(key).or_default().add(self.record.counts());
        }
    }
}
