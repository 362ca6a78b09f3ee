//! What a bottleneck knows of one of its routes, and when that must leave. Times are in seconds.

use super::baseline::log_of;
use super::evidence::{Evidence, Others};
use super::measure::blend;
use super::membership::{Congestion, Exclusion, is_long, is_proof};
use super::route::Route;
use super::share::{Elapsed, Share};

/// A usual latency that rests on fewer samples is learned further under the limit.
const ENOUGH_SAMPLES: f64 = 10.0;
/// With few of its own, that of the other routes counts as this many.
const PRIOR_SAMPLES: f64 = 0.7;
/// No baseline counts as more than this many, since it may have aged.
const MOST_SAMPLES: f64 = 64.0;
/// The evidence on which a route leaves. It is high, since staying costs little and a wrong split much.
/// A flooded route whose usual latency is a guess needs the second: it would take a queue for that.
const TO_LEAVE: f64 = 12.0;
const TO_LEAVE_ON_A_GUESS: f64 = 30.0;
/// A new route that answers this many times sooner than a backlog is old is not in it.
const FAR_QUICKER: f64 = 4.0;
/// A route counts as held back for this many latencies after a refusal, since a quiet one has few.
const REFUSAL_MEMORY: f64 = 50.0;
/// Slow requests do harm from this part of the slots on. Those of a route that has never answered
/// may still prove to belong, until they have the second.
const MANY_SLOTS: f64 = 0.2;
const MOST_SLOTS: f64 = 0.5;
/// With a slowdown under this, the baselines still hold.
const SLIGHT_SLOWDOWN: f64 = 1.5;

#[derive(Debug)]
pub(super) struct Member {
    joined: f64,
    /// Its usual latency, on the scale of the other members', and on how many samples that rests.
    usual: f64,
    samples: f64,
    /// Whether that was measured without a queue.
    is_measured: bool,
    /// Of its answers under the limit.
    latency: f64,
    answers: f64,
    /// The most that its last few requests have taken, since it joined.
    peak_latency: f64,
    is_proven: bool,
    evidence: Evidence,
    share: Share,
    refused_at: f64,
}

impl Member {
    /// `typical` is the usual latency of the other members.
    pub fn new(route: &Route, typical: f64, is_proven: bool, now: f64) -> Self {
        let baseline = route.baseline();
        let samples =
            if baseline.is_measured() { baseline.samples().min(MOST_SAMPLES) } else { 0.0 };
        let prior = if baseline.is_known() && samples > 0.0 { 0.0 } else { PRIOR_SAMPLES };
        Self {
            joined: now,
            usual: ((samples * route.usual() + prior * typical) / (samples + prior)).max(1e-4),
            samples: samples + prior,
            is_measured: samples > 0.0,
            latency: 0.0,
            answers: 0.0,
            peak_latency: 0.0,
            is_proven,
            evidence: Evidence::new(baseline, samples, is_proven),
            share: Share::new(route, samples > 0.0),
            refused_at: f64::NEG_INFINITY,
        }
    }

    /// It comes from another bottleneck, and has this usual latency here.
    pub fn moved(mut self, usual: f64, now: f64) -> Self {
        self.evidence.restart(log_of(usual) - log_of(self.usual));
        Self { joined: now, usual, is_proven: true, ..self }
    }

    // What it says.

    pub fn joined(&self) -> f64 {
        self.joined
    }

    pub fn usual(&self) -> f64 {
        self.usual
    }

    pub fn is_measured(&self) -> bool {
        self.is_measured
    }

    pub fn peak_latency(&self) -> f64 {
        self.peak_latency
    }

    pub fn share(&self) -> &Share {
        &self.share
    }

    pub fn is_held_back(&self, route: &Route, congestion: &Congestion, now: f64) -> bool {
        route.waiting() > 2 || now - self.refused_at < REFUSAL_MEMORY * congestion.planned
    }

    /// Its latency without a queue, if it does not meet this bottleneck's.
    pub fn latency_apart(&self, route: &Route, slowdown: f64) -> f64 {
        let latency = match self.is_measured {
            true if slowdown < SLIGHT_SLOWDOWN => route.usual(),
            true => (self.usual * slowdown).min(self.latency).max(route.usual()),
            false => self.latency,
        };
        latency.max(1e-4)
    }

    /// Why it must leave, if it must.
    pub fn exclusion(&self, route: &Route, congestion: &Congestion, now: f64) -> Option<Exclusion> {
        let age = route.in_flight().mean_age(now);
        let is_risky = !self.is_measured && self.is_held_back(route, congestion, now);
        let has_passed_backlog = congestion.has_backlog
            && !(self.is_proven || self.is_measured)
            && self.answers >= 2.0
            && FAR_QUICKER * route.recent().max(age) < congestion.ages.get();
        let needed = if is_risky { TO_LEAVE_ON_A_GUESS } else { TO_LEAVE };
        if self.evidence.against() > needed || has_passed_backlog {
            return Some(Exclusion::Unaffected { at: now, latency: route.recent() });
        }
        let part = route.load() / congestion.ages.count();
        let takes_much = (route.load() >= 2.0 && part >= MANY_SLOTS)
            || (!route.has_answered() && part >= MOST_SLOTS);
        let mut others = congestion.ages;
        others.add_weighted(age, -route.load());
        let may_leave = takes_much && !self.is_proven && !congestion.is_silent;
        (may_leave && is_long(route, congestion, others, now))
            .then_some(Exclusion::Long { at: now })
    }

    // What happens.

    pub fn share_mut(&mut self) -> &mut Share {
        &mut self.share
    }

    pub fn refused(&mut self, now: f64) {
        self.refused_at = now;
    }

    /// A route that is alone under its limit has nothing to be compared with.
    pub fn answered(&mut self, route: &Route, latency: f64, others: Others, is_alone: bool) {
        self.answers += 1.0;
        blend(&mut self.latency, latency, 1.0 / self.answers.min(32.0));
        if !is_alone {
            self.evidence.weigh((latency - route.allowance() / 2.0).max(0.0), self.usual, others);
        }
        if self.samples < ENOUGH_SAMPLES && !others.is_backlog {
            self.samples += 1.0;
            blend(&mut self.usual, latency.max(1e-4) / others.stretch, 1.0 / self.samples);
        }
    }

    pub fn review(&mut self, route: &Route, elapsed: Elapsed, has_backlog: bool) {
        self.peak_latency = self.peak_latency.max(route.recent());
        self.share.review(route, self.usual, elapsed);
        let has_shown = (has_backlog && is_proof(route)) || self.evidence.shows_that_it_belongs();
        self.is_proven |= has_shown && route.load() > 0.0;
    }
}
