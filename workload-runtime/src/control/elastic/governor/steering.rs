//! Sets the limit between dips, and says when a dip is called for.

use super::dip::{self, CHECK_PERIOD, EVIDENCE, Finding, Kind};
use super::window::{FULL_WEIGHT, Window};
use crate::control::elastic::Sample;

/// A window has its full weight, and lasts at least this many latencies.
const WINDOW_LATENCIES: f64 = 2.5;
/// The weight of the recent past.
const MEMORY: f64 = 150.0;
/// The first windows only learn the usual cost.
const WARM_UP: u32 = 3;
/// Demand is met while the limit holds work back for less than this part of the time.
const MET: f64 = 0.05;

/// An open limit is this many times what the throughput needs at the usual cost.
const HEADROOM: f64 = 8.0;
/// While it is open, the usual cost rises by at most this factor a window.
const CREEP: f64 = 1.03;
/// A cost is suspect at this many times the usual one, if the limit is in use, and else at `ALARM`.
const SHOCK: f64 = 2.0;
const ALARM: f64 = 7.0;
/// How far the usual cost rises when a search finds no evidence.
const FALSE_ALARM: f64 = 1.15;
/// A limit that is full at its maximum gets checks too. Each that finds nothing makes the pause
/// before the next this many times as long, up to `LONGEST_PAUSE` checks' lengths.
const BACKOFF: f64 = 4.0;
const LONGEST_PAUSE: f64 = 256.0;

/// A held level is this many times the capacity, plus this many times its square root. The margin
/// counts most for the replicas with the smallest shares, and so even the shares out.
const AIM: f64 = 1.22;
const MARGIN: f64 = 0.35;
/// A check of this weight moves the level half of the way.
const HALF_TRUST: f64 = 80.0;
/// A cost that is this factor below the usual one suggests spare capacity.
const CALM: f64 = 1.18;
/// The first rise above the level, and each fall back.
const RISE: f64 = 1.5;
/// How far the usual cost follows each window while the level is held.
const FOLLOW: f64 = 0.1;
/// The limit opens after this many windows in which it was not needed.
const IDLE_WINDOWS: u32 = 12;
/// The usual cost of a held level is at most this many times what has just been measured.
const SLACK: f64 = 1.3;
/// A rise is taken back only once the recent past, too, costs this part of the usual.
const RECENT_BUSY: f64 = 0.95;

#[derive(Clone, Copy, Debug)]
enum Regime {
    /// No evidence of overload. `peak` is the most in flight since the cost was last normal.
    Open { peak: f64 },
    /// A dip has found the capacity.
    Hold { level: f64, idle_windows: u32 },
}

#[derive(Debug)]
pub(super) struct Steering {
    regime: Regime,
    limit: f64,
    /// The level as the last dip left it. A fleet may have moved it since.
    found: f64,
    /// The cost to expect: of a healthy backend while open, and at the level while holding.
    usual: f64,
    /// The last few windows, without those that were passing shocks.
    recent: Window,
    /// The cost of the last window, if it was suspect.
    suspect: Option<f64>,
    windows: u32,
    /// Seconds of windows since the last dip.
    unchecked: f64,
    /// The checks' lengths that a limit at its maximum waits for its next check.
    pause: f64,
}

impl Steering {
    pub fn new(limit: usize) -> Self {
        Self {
            regime: Regime::Open { peak: 0.0 },
            limit: limit as f64,
            found: 0.0,
            usual: 0.0,
            recent: Window::default(),
            suspect: None,
            windows: 0,
            unchecked: 0.0,
            pause: 0.0,
        }
    }

    pub fn limit(&self) -> f64 {
        self.limit
    }

    pub fn found_level(&self) -> Option<f64> {
        matches!(self.regime, Regime::Hold { .. }).then_some(self.found)
    }

    /// A rise above the level goes on.
    pub fn move_level(&mut self, to: f64) {
        if let Regime::Hold { level, .. } = &mut self.regime {
            let to = to.max(1.0);
            self.limit = if self.limit > *level { self.limit.max(to) } else { to };
            *level = to;
        }
    }

    pub fn recent(&self) -> &Window {
        &self.recent
    }

    /// Whether `window` says enough to steer by. It takes less to raise a limit than to judge one.
    #[inline]
    pub fn is_ready(&self, window: &Window, sample: &Sample) -> bool {
        if window.successes() < FULL_WEIGHT / 4.0 {
            return false;
        }
        let is_cold = self.windows < WARM_UP;
        let is_early = match self.regime {
            Regime::Open { .. } if is_cold => sample.saturated && window.successes() >= self.limit,
            Regime::Open { .. } if window.cost() < SHOCK * self.usual => {
                sample.saturated && sample.limit < sample.bounds.max && window.covers(0.0, 0.5)
            }
            _ if window.cost() > 2.0 * SHOCK * self.usual => window.covers(FULL_WEIGHT, 1.0),
            Regime::Open { .. } => false,
            Regime::Hold { .. } => {
                window.saturation() < MET && window.covers(FULL_WEIGHT / 4.0, WINDOW_LATENCIES)
            }
        };
        // Just after a rise, only the quickest calls have ended.
        (is_early || window.covers(FULL_WEIGHT, WINDOW_LATENCIES))
            && (is_cold
                || window.length()
                    >= self.recent.typical_latency().min(4.0 * self.recent.cost()) / 2.0)
    }

    /// Moves the limit, and returns the next dip to make.
    pub fn steer(&mut self, window: &Window, sample: &Sample) -> Option<Kind> {
        let cost = window.cost();
        self.windows = self.windows.saturating_add(1);
        self.unchecked += window.length();
        if self.windows <= WARM_UP {
            self.recent.merge(window, 1.0);
            self.usual = self.recent.cost();
            if self.windows < WARM_UP {
                return None;
            }
        }

        // One bad window may be a stall. Two in a row call for a search.
        let is_open = matches!(self.regime, Regime::Open { .. });
        let is_in_use = !is_open || window.saturation() > MET || self.suspect.is_some();
        let is_suspect = cost > self.usual * if is_in_use { SHOCK } else { ALARM };
        let earlier = std::mem::replace(&mut self.suspect, is_suspect.then_some(cost));
        if is_suspect && earlier.is_some_and(|earlier| cost > earlier / SHOCK) {
            self.recent = *window;
            return Some(Kind::Search { usual: is_open.then_some(self.usual) });
        }
        if !is_suspect {
            self.recent.merge(window, MEMORY / (MEMORY + window.weight()));
        }
        let max = sample.bounds.max as f64;
        let dip = match self.regime {
            Regime::Open { peak } => self.keep_ahead(window, peak, max),
            Regime::Hold { level, idle_windows } => self.hold(window, level, idle_windows),
        };
        self.limit = self.limit.max(sample.bounds.min as f64).min(max);
        dip
    }

    /// Keeps the worst window. A better one does not call the search off, since it may be the work
    /// of other replicas that have begun theirs.
    pub fn await_search(&mut self, window: &Window) {
        if window.cost() > self.recent.cost() {
            self.recent = *window;
        }
    }

    /// Keeps the limit far ahead of demand. Overload raises the cost but not the throughput, so it
    /// does not raise the limit.
    fn keep_ahead(&mut self, window: &Window, peak: f64, max: f64) -> Option<Kind> {
        let mut peak = peak.max(window.most_in_flight());
        if self.suspect.is_none() {
            self.usual = self.recent.cost().min(CREEP * self.usual);
        }
        self.limit = self.limit.max(HEADROOM * window.throughput() * self.usual.min(window.cost()));
        if window.cost() < SHOCK * self.usual {
            // That burst or stall has passed, so leave room for the next.
            self.limit = self.limit.max(2.0 * std::mem::take(&mut peak));
        }
        self.regime = Regime::Open { peak };
        let is_due = self.unchecked > self.pause * dip::check_length(&self.recent);
        let is_full = self.recent.saturation() > 0.5 && window.in_flight() > 0.9 * max;
        (is_due && is_full).then_some(Kind::Check)
    }

    /// Stays at the level, but rises above it, ever faster, while that costs nothing.
    fn hold(&mut self, window: &Window, level: f64, mut idle_windows: u32) -> Option<Kind> {
        let (cost, needed) = (window.cost(), window.throughput() * self.usual);
        let is_met = window.saturation() < MET;
        let is_calm = cost < self.usual / CALM;
        let is_above_level = window.in_flight() > level;
        if is_above_level && cost > self.usual && self.recent.cost() > RECENT_BUSY * self.usual {
            self.limit = level;
            idle_windows = 0;
        } else if is_calm || is_met && !is_above_level {
            let raised = RISE * self.limit;
            self.limit = self.limit.max(raised.min(HEADROOM * needed));
            self.usual = self.usual.min(SLACK * self.recent.cost().max(cost));
            idle_windows += 1;
        }
        if !is_met {
            if self.suspect.is_none() && window.in_flight() <= level + 0.5 {
                self.usual += FOLLOW * (cost - self.usual);
            }
            idle_windows = 0;
        }
        self.regime = match idle_windows {
            ..IDLE_WINDOWS => Regime::Hold { level, idle_windows },
            _ => Regime::Open { peak: 0.0 },
        };
        (!is_met && !is_calm).then_some(Kind::Check)
    }

    /// Sets the level from what a dip has shown.
    pub fn conclude(&mut self, finding: &Finding, sample: &Sample) {
        let before = self.recent;
        (self.suspect, self.unchecked) = (None, 0.0);
        let unloaded = finding.cost.min(AIM * before.cost());
        let capacity = before.throughput() * unloaded;
        let wanted = (AIM * capacity + MARGIN * capacity.sqrt()).max(1.0);
        (self.limit, self.usual) = match (self.regime, finding.weight) {
            (Regime::Open { .. }, _) if before.cost() < EVIDENCE * unloaded => {
                self.usual = before.cost().min(FALSE_ALARM * self.usual);
                if finding.weight.is_some() {
                    self.pause = (BACKOFF * self.pause).clamp(CHECK_PERIOD, LONGEST_PAUSE);
                }
                return;
            }
            (Regime::Hold { level, .. }, Some(weight)) => {
                let trust = weight / (weight + HALF_TRUST);
                let level = level * (wanted / level.min(before.in_flight())).powf(trust);
                let usual = self.usual.min(SLACK * level / before.throughput());
                (level, usual * (AIM * unloaded / usual).powf(trust))
            }
            _ => (wanted, wanted / before.throughput()),
        };
        (self.pause, self.found) = (0.0, self.limit);
        self.regime = if self.limit < sample.bounds.max as f64 {
            Regime::Hold { level: self.limit, idle_windows: 0 }
        } else {
            Regime::Open { peak: 0.0 }
        };
        self.recent.stretch(self.limit / before.in_flight());
    }
}
