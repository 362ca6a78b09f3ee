//! How long work runs, as the queues need to know it.

/// Moving averages over roughly the last [`RunTime::MEMORY`] runs.
#[derive(Debug, Default)]
pub(super) struct RunTime {
    runs: u32,
    mean: f64,
    mean_square: f64,
}

impl RunTime {
    const MEMORY: u32 = 128;

    pub fn record(&mut self, nanos: u64) {
        self.runs = (self.runs + 1).min(Self::MEMORY);
        let (nanos, gain) = (nanos as f64, 1.0 / f64::from(self.runs));
        self.mean += gain * (nanos - self.mean);
        self.mean_square += gain * (nanos * nanos - self.mean_square);
    }

    pub fn mean(&self) -> Option<u64> {
        (self.runs > 0).then_some(self.mean as u64)
    }

    /// The mean length of the run that holds a slot at a random instant. Rare long runs dominate
    /// it, as they dominate the waits of a healthy queue.
    pub fn mean_by_slot_time(&self) -> Option<u64> {
        (self.runs > 0).then(|| (self.mean_square / self.mean.max(1.0)) as u64)
    }
}
