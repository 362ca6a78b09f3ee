//! Which tokens a replica asks of the store, and which it gives back. `../fleet/README.md` says why.

use super::bucket::{Bucket, Refill, Reserve};
use super::message::{Answer, Draw, Supply};
use super::usage::{RateUsage, Watch};
use super::{MILLI, QUICK_RENEWAL};
use crate::clock::Nanos;

/// A rate is metered if it is below this many calls a second, or its burst is worth this many seconds.
/// Shares of a slow rate would each take too long to earn a call, and a large burst must outlive a process.
const SLOW: f64 = 10.0;
const LONG_BURST: f64 = 2.0;
/// A replica keeps spare tokens for a second of its arrivals, but none that the rate would take over this
/// many seconds to replace if it died.
const MOST_SPARE: f64 = 2.0;
/// Work that waits for something else has tokens kept for it for this many seconds of the replica's share.
const HELD_UP: f64 = 0.25;
/// The store reserves tokens 250 ms ahead at most, so they are asked for this long before they are there.
const AHEAD: Nanos = 125 * MILLI;

#[derive(Default)]
pub(super) struct Tokens {
    /// From the reading until the allowance of one step.
    bucket: Bucket,
    draw: Draw,
    /// What the last answer has given, until it is in the bucket.
    delivery: Option<Delivery>,
    /// What it has taken on its floor, and owes the store.
    advance: f64,
    /// Its waiting work has a token, and waits for something else.
    is_held_up: bool,
    /// It has calls that do not wait, and keeps a token for them until it is idle.
    was_tried: bool,
    /// What the store lets it keep, beyond what waiting work needs.
    spare: f64,
    /// The store's tokens at the last answer.
    reserve: Option<(f64, Nanos)>,
    /// When asking for what it lacks can next help.
    ask_at: Nanos,
    is_cut_off: bool,
}

struct Delivery {
    tokens: f64,
    usable_at: Nanos,
    advance: f64,
}

/// What the lease knows.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    /// In units a second.
    pub(super) limit: f64,
    pub(super) ceiling: f64,
    pub(super) arrivals: f64,
    pub(super) units_per_call: f64,
    pub(super) is_wanted: bool,
    pub(super) valid_until: Nanos,
    /// It goes on without the store, and perhaps with no share.
    pub(super) is_cut_off: bool,
    pub(super) is_on_floor: bool,
}

impl Tokens {
    pub(super) fn read(&mut self, usage: &RateUsage, standing: Standing, now: Nanos) {
        let Standing { limit, ceiling, arrivals, units_per_call, is_wanted, is_cut_off, .. } =
            standing;
        self.bucket = usage.bucket;
        self.bucket.keep_until(standing.valid_until, now);
        self.is_held_up = usage.calls > 0 && self.bucket.room_at(0.0, now) <= now;
        if let Some(Delivery { tokens, usable_at, advance }) = self.delivery.take() {
            self.bucket.add(tokens, usable_at, now);
            self.bucket.take(advance, now);
        }
        self.was_tried |= usage.was_tried;
        if !is_wanted {
            (self.spare, self.was_tried) = (0.0, false);
        }
        let is_metered = limit < SLOW * units_per_call || usage.burst >= LONG_BURST * limit;
        let reserve = self.reserve(limit, usage.burst).at(now);
        // Its first call need not wait for the floor, unless a restart could then multiply a slow rate.
        let is_likely_there =
            self.reserve.map_or(ceiling >= 1.0, |_| reserve >= 1.0 || !is_metered);
        if !std::mem::replace(&mut self.is_cut_off, is_cut_off)
            && standing.is_on_floor
            && is_likely_there
        {
            let advance = (1.0 - self.bucket.level(now)).clamp(0.0, 1.0);
            self.bucket.add(advance, now, now);
            self.advance += advance;
        }
        let unit =
            if usage.calls > 0 { usage.waiting / usage.calls as f64 } else { units_per_call };
        let need = match usage.calls {
            _ if !is_wanted => 0.0,
            0 => f64::from(!usage.can_wait || self.was_tried),
            _ if self.is_held_up => usage.waiting.min(unit + HELD_UP * ceiling).floor().max(1.0),
            _ => usage.waiting.max(1.0),
        };
        let level = self.bucket.level(now);
        let have = match (is_wanted, is_metered) {
            _ if is_cut_off => level,
            (false, _) => 0.0,
            (true, true) => level.clamp(0.0, need + self.spare),
            (true, false) => level.min(need.max(self.bucket.most())),
        };
        self.draw = Draw {
            burst: usage.burst,
            is_metered,
            have,
            returned: level - have,
            // One reservation at a time.
            need: if self.bucket.reserved(now) > 0.0 { need.min(have) } else { need },
            spare: if is_wanted { arrivals.ceil().min((MOST_SPARE * limit).floor()) } else { 0.0 },
            unit: unit.max(1.0),
            reserve,
        };
    }

    fn reserve(&self, limit: f64, burst: f64) -> Reserve {
        let (tokens, at) = self.reserve.unwrap_or((burst, 0));
        Reserve { tokens, at, per_second: limit, most: burst }
    }

    /// Whether it wants more than the next renewal brings.
    fn is_short(&self) -> bool {
        let Draw { is_metered, have, need, .. } = self.draw;
        is_metered && !self.is_cut_off && have + 1e-9 < need.max(self.spare / 2.0)
    }

    pub(super) fn has_news(&self, now: Nanos) -> bool {
        self.is_short() && now >= self.ask_at
    }

    /// When it must be read again, whatever else happens.
    pub(super) fn due_at(&self) -> Option<Nanos> {
        self.bucket.reservation_due().or(self.is_short().then_some(self.ask_at))
    }

    /// For a request that is about to be sent.
    pub(super) fn ask(&mut self, now: Nanos) -> Draw {
        self.bucket.level_off(self.draw.have, now);
        self.draw
    }

    pub(super) fn answered(&mut self, answer: &Answer, now: Nanos) {
        let wait = (answer.wait * 1e3) as Nanos;
        (self.spare, self.reserve) = (answer.spare, Some((answer.reserve, now)));
        let usable_at = if answer.drawn > 0.0 { now + wait } else { 0 };
        let advance = std::mem::take(&mut self.advance);
        self.delivery = Some(Delivery { tokens: answer.drawn, usable_at, advance });
        self.ask_at = match wait {
            _ if answer.drawn > 0.0 || !self.is_short() => now + wait,
            0 => now + QUICK_RENEWAL,
            _ => now.saturating_add(wait.saturating_sub(AHEAD)),
        };
    }

    /// `prospect` is the units a second that it can expect if work waits, once the store has said so.
    pub(super) fn allow(
        &mut self,
        standing: Standing,
        prospect: Option<(f64, Supply)>,
        now: Nanos,
    ) -> Bucket {
        let (Standing { limit, ceiling, is_cut_off, .. }, Draw { burst, is_metered, .. }) =
            (standing, self.draw);
        let reserve = match prospect {
            _ if is_cut_off => Reserve::default(),
            _ if is_metered => self.reserve(limit, burst),
            Some((_, Supply::Contested)) => Reserve::default(),
            _ => Reserve { tokens: burst, most: burst, ..Reserve::default() },
        };
        let refill = Refill {
            flow: if is_metered && !is_cut_off { 0.0 } else { ceiling },
            capacity: self.spare.max(1.0),
            reserve,
            prospect: if is_cut_off {
                ceiling
            } else {
                prospect.map_or(limit, |it| it.0).max(ceiling)
            },
        };
        self.bucket.set_refill(refill, now);
        self.bucket
    }

    /// `present` is the work that runs or waits.
    pub(super) fn watch(&self, present: usize, watch: &mut Watch) {
        let Draw { is_metered, have, need, unit, .. } = self.draw;
        if is_metered && !self.is_short() {
            watch.calls_above(((have - need.max(self.spare / 2.0)) / unit) as usize);
            watch.demand_below(if self.is_held_up { present } else { 0 });
        }
    }
}
