//! The rank beyond which a route's requests are refused at once, since a service that they call would refuse them
//! later. Times are in seconds.
//!
//! This only saves work: that service protects itself. So in doubt there is no cut-off. It lies above the highest
//! rank that has lately been served, and some requests beyond it still pass, to show when that rises.

use std::collections::VecDeque;

use crate::chain::Rank;

/// It goes by this many refusals. The second number of them must have outranked all that was served meanwhile.
const REFUSALS: usize = 96;
const ENOUGH: usize = 32;
/// So many of those may be chance.
const STRAYS: usize = 4;
/// Tickets up to this many times the highest that was served still pass, and so does one in so many of the rest.
const MARGIN: f64 = 1.15;
const PROBES: u32 = 16;
/// It is forgotten when so many requests in a row have not been refused, or none has for so long.
const SERVED_IN_A_ROW: u32 = 96;
const LONGEST_GAP: f64 = 2.0;

#[derive(Debug)]
struct Refusal {
    rank: Rank,
    /// Until the next refusal.
    highest_served: Option<Rank>,
}

#[derive(Debug, Default)]
pub(super) struct Cutoff {
    /// The latest first.
    refusals: VecDeque<Refusal>,
    last_refusal: f64,
    served_in_a_row: u32,
    highest: Option<Rank>,
}

impl Cutoff {
    /// Whether it must hear of each request.
    pub fn is_learning(&self, now: f64) -> bool {
        !self.refusals.is_empty() && now - self.last_refusal < LONGEST_GAP
    }

    pub fn admits(&self, rank: Rank, now: f64) -> bool {
        // Each service chooses the same probes, so they pass all cut-offs.
        self.highest.is_none_or(|it| rank <= it)
            || rank.ticket.is_multiple_of(PROBES)
            || !self.is_learning(now)
    }

    pub fn refused(&mut self, rank: Rank, now: f64) {
        self.refusals.truncate(if self.is_learning(now) { REFUSALS - 1 } else { 0 });
        self.refusals.push_front(Refusal { rank, highest_served: None });
        (self.last_refusal, self.served_in_a_row) = (now, 0);
        self.review();
    }

    pub fn served(&mut self, rank: Rank) {
        let Some(last) = self.refusals.front_mut() else { return };
        last.highest_served = last.highest_served.max(Some(rank));
        self.served_in_a_row += 1;
        if self.served_in_a_row == SERVED_IN_A_ROW {
            *self = Self::default();
        } else if self.highest.is_some() {
            self.highest = self.highest.max(Some(with_margin(rank)));
        }
    }

    fn review(&mut self) {
        let served = self.refusals.iter().filter_map(|it| it.highest_served).max();
        let mut doomed =
            Vec::from_iter(self.refusals.iter().map(|it| it.rank).filter(|it| Some(*it) > served));
        // A higher priority is cut off only once its own requests are refused.
        let refused = (doomed.len() >= ENOUGH).then(|| *doomed.select_nth_unstable(STRAYS).1);
        self.highest =
            served.zip(refused).map(|(served, refused)| with_margin(served).max(refused));
    }
}

fn with_margin(rank: Rank) -> Rank {
    Rank { ticket: (f64::from(rank.ticket) * MARGIN) as u32, ..rank }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use fastrand::Rng;

    use super::*;
    use crate::chain::{Progress, TICKETS};

    /// Of 10,000 requests: the parts that are cut off though they would be served, and though they would not.
    fn offer(cutoff: &mut Cutoff, mut is_served: impl FnMut(Rank) -> bool) -> [f64; 2] {
        let (mut random, mut cut) = (Rng::with_seed(1), [0.0; 2]);
        for _ in 0..10_000 {
            let rank = Rank {
                priority: Reverse(random.i32(0..2)),
                progress: Progress::New,
                ticket: random.u32(..TICKETS),
            };
            match (cutoff.admits(rank, 0.0), is_served(rank)) {
                (true, true) => cutoff.served(rank),
                (true, false) => cutoff.refused(rank, 0.0),
                (false, is_served) => cut[usize::from(!is_served)] += 1e-4,
            }
        }
        cut
    }

    fn is_within_level(rank: Rank) -> bool {
        rank.priority == Reverse(1) || rank.ticket < TICKETS / 5
    }

    #[test]
    fn most_that_would_be_refused_later_are_refused_at_once_until_that_ends() {
        let mut cutoff = Cutoff::default();
        let [lost, spared] = offer(&mut cutoff, is_within_level);
        assert!(lost == 0.0 && spared > 0.33, "{lost} {spared}");
        let [lost, _] = offer(&mut cutoff, |_| true);
        assert!(lost < 0.003, "{lost}");
    }

    #[test]
    fn requests_that_do_not_need_that_service_and_refusals_by_chance_keep_it_away() {
        let mut random = Rng::with_seed(2);
        let [cache_hits, _] =
            offer(&mut Cutoff::default(), |it| is_within_level(it) || random.f64() < 0.1);
        let [lucky, _] = offer(&mut Cutoff::default(), |_| random.f64() < 0.3);
        assert!(cache_hits < 0.001 && lucky < 0.001, "{cache_hits} {lucky}");
    }
}
