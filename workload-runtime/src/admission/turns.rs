//! Which requests give their executor a turn between getting a slot and using it.
//!
//! A handler that never awaits takes and returns its slot in one poll. Its backlog then stays in the
//! executor's run queue, where no limit sees it. If each request first goes to the back of that queue with
//! its slot in hand, the backlog fills the slots, and the rest waits or is refused as usual. The order
//! stays as it was. Only handlers that compute enough to be worth refusing pay for this.

use crate::index::PartitionKey;

/// The mean time in polls from which requests take a turn.
const DEAR_MICROS: u32 = 100;
/// The mean goes by about this many requests, and none counts as more than `MOST_MICROS`. So one slow
/// poll changes nothing.
const MEMORY: u32 = 64;
const MOST_MICROS: u32 = 2_000;

/// For each partition, `MEMORY` times the mean.
#[derive(Default)]
pub(super) struct Turns(Vec<u32>);

impl Turns {
    #[inline]
    pub(super) fn is_due(&self, partition: PartitionKey) -> bool {
        self.0.get(partition.get()).is_some_and(|sum| *sum >= DEAR_MICROS * MEMORY)
    }

    #[inline]
    pub(super) fn record(&mut self, partition: PartitionKey, busy_micros: u32) {
        if partition.get() >= self.0.len() {
            self.0.resize(partition.get() + 1, 0);
        }
        let sum = &mut self.0[partition];
        *sum = *sum - *sum / MEMORY + busy_micros.min(MOST_MICROS);
    }
}
