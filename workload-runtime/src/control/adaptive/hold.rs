//! What is measured while a limit is held, a round at a time. Times are in seconds.

use super::measure::Mean;

/// A round has this many answers and lasts this many latencies, so that waves of ends even out.
const ANSWERS: f64 = 16.0;
const LATENCIES: f64 = 1.5;
/// Requests that take no more than this factor of the base latency meet no queue yet.
const UNQUEUED: f64 = 1.3;
/// A rise must bring this power of itself in throughput. With no bottleneck it brings all.
const LEAST_GAIN: f64 = 0.4;
/// After so many rounds, the latency at this limit is known, and a change by this factor is real.
const SETTLED: f64 = 3.0;
const CHANGED: f64 = 1.75;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    length: f64,
    /// For how long the limit held requests back.
    saturated: f64,
    slot_time: f64,
    latency: Mean,
    usual: Mean,
    abandoned: f64,
}

impl Round {
    pub fn answers(&self) -> f64 {
        self.latency.count()
    }

    pub fn pace(&self) -> f64 {
        self.answers() / self.length
    }

    pub fn in_flight(&self) -> f64 {
        self.slot_time / self.length
    }

    /// By Little's law, so it does not wait for slow requests to end.
    pub fn latency(&self) -> f64 {
        self.slot_time / self.answers().max(1.0)
    }

    /// The mean of what the answered requests usually take.
    pub fn usual(&self) -> f64 {
        self.usual.get()
    }

    /// This part of its sums, and those of a later round.
    fn joined(self, kept: f64, later: Self) -> Self {
        let join = |earlier: Mean, mut later: Mean| {
            later.add_weighted(earlier.get(), kept * earlier.count());
            later
        };
        Self {
            length: kept * self.length + later.length,
            slot_time: kept * self.slot_time + later.slot_time,
            latency: join(self.latency, later.latency),
            usual: join(self.usual, later.usual),
            ..later
        }
    }
}

pub(super) enum Verdict {
    Pending,
    /// Most callers gave up while their requests ran.
    Collapsed,
    /// The limit held requests back although they met no queue. This was their pace.
    TooLow {
        pace: f64,
    },
    /// The last rise brought no throughput. So the latency without a queue is at most `base`.
    NoGain {
        base: f64,
        pace: f64,
    },
    /// The limit held requests back, and they met a queue. These are the last few such rounds.
    Full {
        recent: Round,
        has_changed: bool,
    },
}

#[derive(Debug, Default)]
pub(super) struct Hold {
    round: Round,
    recent: Round,
    full_rounds: f64,
    /// The latency for each slot of the limit, once that is known.
    settled: Option<f64>,
    /// The round after which the limit last rose, until one has shown what that gained.
    before_rise: Option<Round>,
}

impl Hold {
    pub fn answered(&mut self, latency: f64, usual: f64) {
        self.round.latency.add(latency);
        self.round.usual.add(usual);
    }

    pub fn abandoned(&mut self) {
        self.round.abandoned += 1.0;
    }

    pub fn advance(&mut self, gap: f64, in_flight: usize, is_saturated: bool) {
        self.round.length += gap;
        self.round.slot_time += gap * in_flight as f64;
        self.round.saturated += if is_saturated { gap } else { 0.0 };
    }

    /// Whether the limit may be costing throughput, for all that is known.
    pub fn is_unproven(&self) -> bool {
        self.full_rounds == 0.0
    }

    /// What the requests of this round usually take.
    pub fn usual(&self) -> f64 {
        self.round.usual()
    }

    pub fn settled_latency(&self, limit: f64) -> f64 {
        self.settled.map_or(0.0, |per_slot| per_slot * limit)
    }

    /// `base` is the latency without a queue. A limit that is still a guess may rise on fewer answers.
    pub fn review(&mut self, limit: f64, base: f64, is_guess: bool) -> Verdict {
        let round = self.round;
        if round.abandoned >= 4.0 && round.abandoned > round.answers() {
            return Verdict::Collapsed;
        }
        // Little's law reads high while what is in flight fills up to a new limit.
        let meets_no_queue =
            round.latency().min(1.5 * round.latency.get()) < UNQUEUED * base + 0.0025;
        let (answers, length) = match meets_no_queue {
            true => (limit.clamp(if is_guess { 6.0 } else { 24.0 }, 64.0), 1.25 * base),
            false => (ANSWERS, LATENCIES * round.latency()),
        };
        if round.answers() < answers || round.length < length.max(0.01) {
            return Verdict::Pending;
        }
        self.round = Round::default();
        if round.saturated < round.length / 2.0 {
            self.recent = Round::default();
            return Verdict::Pending;
        }
        // The base may be overrated, but throughput tells: more in flight must have brought more answers.
        let has_gained = |before: &Round| {
            let more = (round.in_flight() / before.in_flight()).max(1.0);
            let chance = (1.0 / round.answers() + 1.0 / before.answers()).sqrt();
            (round.pace() / before.pace()).ln() > LEAST_GAIN * more.ln() - chance / 2.0
        };
        if meets_no_queue && let Some(before) = self.before_rise.take().filter(|it| !has_gained(it))
        {
            return Verdict::NoGain { base: before.latency() / UNQUEUED, pace: round.pace() };
        }
        if meets_no_queue {
            *self = Self { before_rise: Some(round), ..Self::default() };
            return Verdict::TooLow { pace: round.pace() };
        }
        self.full_rounds += 1.0;
        let kept = if self.full_rounds > SETTLED + 2.0 { 0.75 } else { 1.0 };
        self.recent = self.recent.joined(kept, round);
        let per_slot = self.recent.latency() / limit;
        let has_changed = self.full_rounds >= SETTLED
            && self.recent.answers() >= SETTLED * ANSWERS
            && (per_slot / *self.settled.get_or_insert(per_slot)).ln().abs() > CHANGED.ln();
        Verdict::Full { recent: self.recent, has_changed }
    }
}
