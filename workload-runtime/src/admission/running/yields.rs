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

/// Each is `MEMORY` times a mean.
#[derive(Default)]
pub(super) struct Yields {
    partitions: Vec<Option<u32>>,
    /// It stands in for a new partition's, since a flood can be spread over hundreds.
    of_all: u32,
}

impl Yields {
    #[inline]
    pub(super) fn is_due(&self, partition: PartitionKey) -> bool {
        let own = self.partitions.get(partition.get()).copied().flatten();
        own.unwrap_or(self.of_all) >= DEAR_MICROS * MEMORY
    }

    #[inline]
    pub(super) fn record(&mut self, partition: PartitionKey, busy_micros: u32) {
        if partition.get() >= self.partitions.len() {
            self.partitions.resize(partition.get() + 1, None);
        }
        let micros = busy_micros.min(MOST_MICROS);
        // The others lend a partition no more than its own first request bears out.
        let own = self.partitions[partition].get_or_insert(self.of_all.min(micros * MEMORY));
        for sum in [own, &mut self.of_all] {
            *sum = *sum - *sum / MEMORY + micros;
        }
    }
}
