//! What experiments have shown of a bottleneck, and the limit that follows. Times are in seconds.

use super::drain::Drained;
use super::hold::Round;
use super::probe::Probed;

/// The limit is this many times what the bottleneck works on at once. It stays busy if that is
/// underrated by half, and requests take about this many service times.
const GAIN: f64 = 2.3;
/// Where callers give up, requests take no more than this part of their patience, down to the least
/// gain that an experiment can still tell from none.
const PATIENCE_USED: f64 = 0.65;
const LEAST_GAIN: f64 = 1.6;
/// The limit also has room for this many seconds of requests, which timers and executors delay.
const SLACK: f64 = 0.01;
/// A limit that is too low rises by this factor in a round: more while it is a guess.
const RISE: f64 = 1.4;
const RISE_OF_GUESS: f64 = 1.75;
const LEAST_RISE: f64 = 1.2;
/// A check lowers the limit to this part of the size. The throughput that is lost is its price.
const CHECK_DEPTH: f64 = 0.5;
/// If the bottleneck then seems to work on no more than this many times that, it is still full.
const STILL_FULL: f64 = 1.35;
/// Checks come this many times their own length apart at first, then three times that, up to the most.
const LEAST_PERIOD: f64 = 6.0;
const MOST_PERIOD: f64 = 40.0;
/// The evidence that load is the cause, as the log of a likelihood ratio, that lets it refuse. One
/// experiment alone gives less, since a latency may happen to fall meanwhile.
const PROOF: f64 = 3.0;
const MOST_FROM_FIRST: f64 = 1.5;
const MOST_FROM_CHECK: f64 = 2.9;

#[derive(Debug)]
pub(super) struct Capacity {
    /// How many requests it works on at once, with those in steps that have no limit.
    size: f64,
    /// Answers a second when it is full, and the latency without a queue.
    pace: f64,
    base: f64,
    /// After how long callers have given up, once many have.
    patience: f64,
    /// No check has borne the size out.
    is_guess: bool,
    /// Set while probes agree with the routes' usual latencies: their ratio to those.
    usual_factor: Option<f64>,
    evidence: f64,
    /// Latency has fallen with the limit, and has risen again with it.
    is_proven: bool,
    period: f64,
    check_at: f64,
}

impl Capacity {
    pub fn new(base: f64) -> Self {
        Self {
            size: 0.0,
            pace: 0.0,
            base,
            patience: f64::INFINITY,
            is_guess: true,
            usual_factor: None,
            evidence: 0.0,
            is_proven: false,
            period: 0.0,
            check_at: 0.0,
        }
    }

    pub fn limit(&self) -> f64 {
        self.gain() * self.size() + (SLACK * self.pace).max(1.0)
    }

    fn gain(&self) -> f64 {
        (PATIENCE_USED * self.patience / self.base).clamp(LEAST_GAIN, GAIN)
    }

    pub fn size(&self) -> f64 {
        self.size.max(1.0)
    }

    pub fn pace(&self) -> f64 {
        self.pace
    }

    pub fn base(&self) -> f64 {
        self.base
    }

    /// The same for a mix of requests that usually take this long.
    pub fn base_for(&self, usual: f64) -> f64 {
        self.usual_factor.map_or(self.base, |factor| factor * usual)
    }

    /// The latency at the limit.
    pub fn planned_latency(&self) -> f64 {
        self.base * self.limit() / self.size()
    }

    pub fn is_guess(&self) -> bool {
        self.is_guess
    }

    /// Whether any experiment has pointed to load.
    pub fn is_likely(&self) -> bool {
        self.evidence >= MOST_FROM_FIRST - 0.1
    }

    pub fn is_sure(&self) -> bool {
        self.evidence >= PROOF
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven
    }

    pub fn is_check_due(&self, now: f64) -> bool {
        now >= self.check_at
    }

    pub fn check_floor(&self) -> f64 {
        (CHECK_DEPTH * self.size).max(1.0)
    }

    pub fn guess_base(&mut self, base: f64) {
        if self.pace == 0.0 {
            self.base = base;
        }
    }

    /// A route that needs about this size has come over from another bottleneck.
    pub fn make_room_for(&mut self, size: f64) {
        if self.is_guess {
            self.size += size;
            self.pace = self.pace.max(self.size / self.base.max(1e-3));
        }
        self.want_check();
    }

    pub fn want_check(&mut self) {
        (self.check_at, self.period) = (0.0, 0.0);
    }

    /// Callers are giving up anyway, so refusing them needs less proof.
    pub fn note_impatience(&mut self, patience: f64) {
        self.patience = patience;
        self.is_proven |= self.is_likely();
    }

    pub fn raise(&mut self, pace: f64) {
        let rise = if self.is_guess { RISE_OF_GUESS } else { RISE };
        // One step too far must not exhaust the callers' patience.
        let most = (PATIENCE_USED * self.patience / self.base / LEAST_GAIN).max(LEAST_RISE);
        self.size = self.size() * rise.min(most);
        self.pace = self.pace.max(pace);
    }

    pub fn lower_base(&mut self, base: f64, pace: f64) {
        self.usual_factor = None;
        (self.base, self.pace) = (self.base.min(base), pace);
        self.size = self.size.min(pace * self.base);
        self.want_check();
    }

    /// Takes in the last rounds at the limit, in which requests met a queue.
    pub fn note_full(&mut self, recent: &Round) {
        self.pace = recent.pace();
        if let Some(factor) = self.usual_factor {
            let base = factor * recent.usual();
            if self.pace * base > self.size / 2.0 {
                (self.size, self.base) = (self.pace * base, base);
            } else {
                (self.usual_factor, self.evidence) = (None, self.evidence.min(MOST_FROM_FIRST));
                self.want_check();
            }
        }
        self.is_proven |= self.is_sure() && recent.latency() > 1.4 * self.base;
    }

    fn weigh(&mut self, probed: &Probed, error: f64, most: f64) {
        // Relief is about the gain, or none. Once it is sure, a doubtful check counts for it.
        let even = if self.is_sure() { 0.25 } else { 0.45 };
        let evidence = GAIN.ln() * (-probed.ratio.ln() - even) / (error * error + 0.02);
        self.evidence = (self.evidence + evidence.clamp(-PROOF, most)).clamp(0.0, 2.0 * PROOF);
        self.is_proven &= self.is_likely();
    }

    fn plan_check(&mut self, length: f64, now: f64) {
        self.period = (3.0 * self.period).clamp(LEAST_PERIOD, MOST_PERIOD);
        self.check_at = if self.is_sure() { now + self.period * length.max(0.25) } else { now };
    }

    /// Takes in an experiment on a backlog that had no limit, and took `length`. `calm` is what its
    /// probes usually take, and `demand` the rate at which requests have gathered meanwhile.
    pub fn learn_from_backlog(
        &mut self,
        (drained, probed): (&Drained, &Probed),
        calm: Option<f64>,
        demand: f64,
        (length, now): (f64, f64),
    ) {
        let variance = probed.error * probed.error;
        self.weigh(probed, probed.error, MOST_FROM_FIRST);
        // With no relief the limit must soon be out of the way, but only as far as throughput has shown.
        let shown = drained.peak_pace;
        let pace = if probed.is_cut_short {
            demand.clamp(shown, 1.5 * shown)
        } else {
            drained.likely_pace
        };
        let known = if self.is_proven { self.pace / 2.0 } else { 0.0 };
        self.pace = pace.max(probed.pace).max(known);
        // Calm traffic meets a short queue too, so probes may well be quicker. They are noisier, though.
        let agrees = |it: &f64| (-0.5 - probed.error..0.2 + probed.error).contains(it);
        let change = calm.map(|calm| (probed.latency / calm).ln()).filter(agrees);
        self.usual_factor = change
            .filter(|_| probed.ratio < 0.7 && drained.usual > 0.0)
            .map(|change| (change.min(0.0) * 0.1 / (0.1 + variance)).exp());
        self.base = self.usual_factor.map_or(probed.latency, |factor| factor * drained.usual);
        // A limit that is too low soon rises, and one that is too high takes a long check to fall.
        let most = if probed.is_cut_short { f64::INFINITY } else { 1.5 * drained.usual };
        (self.size, self.is_guess) = (self.pace * self.base.min(most), true);
        self.want_check();
        if self.usual_factor.is_some() {
            // The calm before was an experiment too.
            self.evidence = self.evidence.max(PROOF);
            self.plan_check(length, now);
        }
    }

    /// The floor for a deeper check, if the bottleneck was still full at this one's.
    pub fn deeper_floor(held: &Round, probed: &Probed, floor: f64) -> Option<f64> {
        let size = held.in_flight() * probed.ratio;
        (floor >= 1.5 && size < floor * (STILL_FULL + probed.error / 2.0))
            .then(|| (0.4 * floor).max(1.0))
    }

    /// Takes in a check that followed the rounds `held`, and took `length`.
    pub fn learn_from_check(&mut self, held: &Round, probed: &Probed, (length, now): (f64, f64)) {
        let variance = probed.error.powi(2) * 1.5;
        self.weigh(probed, variance.sqrt(), MOST_FROM_CHECK);
        // While it is full, the part of the latency that is no wait is the part of the slots at work.
        let change = ((held.in_flight() * probed.ratio).max(1.0) / self.size()).ln();
        let is_other = change.abs() > 0.35 + variance.sqrt();
        let doubt = if is_other || self.is_guess { 0.6 } else { 0.04 };
        self.size = self.size() * (change * doubt / (doubt + variance)).exp();
        self.base = held.latency() * (self.size / held.in_flight()).min(1.3 * probed.ratio);
        (self.is_guess, self.usual_factor) = (false, None);
        if is_other {
            self.period = 0.0;
        }
        self.plan_check(length, now);
    }
}
