//! From a histogram since start-up to the samples that a recorder has not had yet.

use std::collections::BTreeMap;
use std::time::Duration;

/// The facade takes samples one by one, and recorders store each until they are next read. Beyond
/// this many new ones in a series, it gets an even selection.
const MAX_SAMPLES: u64 = 4096;

#[derive(Default)]
pub(super) struct Seen {
    counts: BTreeMap<Duration, u64>,
    rounds: u64,
}

impl Seen {
    /// `times` is ascending.
    pub(super) fn advance(
        &mut self,
        times: &[(Duration, u64)],
        mut record: impl FnMut(Duration, usize),
    ) {
        let newer = times.iter().filter_map(|&(time, count)| {
            let seen = self.counts.entry(time).or_default();
            (count > *seen).then(|| (time, count - std::mem::replace(seen, count)))
        });
        let new: Vec<_> = newer.collect();
        let total = u128::from(new.iter().map(|(_, count)| count).sum::<u64>());
        let kept = total.min(MAX_SAMPLES.into());

        // The selection starts elsewhere each round, so that rare times get their due in the long
        // run. Steps of the golden ratio spread most evenly.
        self.rounds += 1;
        let mut owed = (u128::from(self.rounds.wrapping_mul(0x9E37_79B9_7F4A_7C15)) * total) >> 64;
        for (time, count) in new {
            owed += u128::from(count) * kept;
            if owed >= total {
                record(time, (owed / total) as usize);
                owed %= total;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAST: Duration = Duration::from_micros(1);
    const SLOW: Duration = Duration::from_secs(1);

    fn advance(seen: &mut Seen, fast: u64, slow: u64) -> [usize; 2] {
        let mut got = [0, 0];
        seen.advance(&[(FAST, fast), (SLOW, slow)], |time, count| {
            got[usize::from(time == SLOW)] += count;
        });
        got
    }

    #[test]
    fn each_sample_goes_out_once_even_if_readings_arrive_out_of_order() {
        let mut seen = Seen::default();
        assert_eq!(advance(&mut seen, 10, 1), [10, 1]);
        assert_eq!(advance(&mut seen, 8, 1), [0, 0]);
        assert_eq!(advance(&mut seen, 12, 4), [2, 3]);
    }

    #[test]
    fn a_flood_is_thinned_and_keeps_its_rare_times_in_proportion() {
        let (mut seen, mut slow) = (Seen::default(), 0);
        for round in 1..=1000 {
            let got = advance(&mut seen, 4_095_900 * round, 100 * round);
            assert_eq!(got[0] + got[1], 4096);
            slow += got[1];
        }
        assert!((97..=103).contains(&slow), "{slow}");
    }
}
