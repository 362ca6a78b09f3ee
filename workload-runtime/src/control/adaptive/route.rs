//! What is known of one route, with or without a limit. Times are in seconds.
//!
//! Requests only add to counts and sums here. What follows from those is worked out in `review`.

use std::sync::Arc;

use super::baseline::{Baseline, JITTER, USUAL_SPREAD};
use super::growth::Growth;
use super::measure::{Batch, Fading, InFlight, blend, surprise};
use super::{End, Fate};
use crate::chain::DownstreamWaits;

/// The usual latency and rate go by this many service times, and by at least this many seconds.
const MEMORY: f64 = 100.0;
const LEAST_MEMORY: f64 = 30.0;
/// The recent rate goes by this part of that.
const RECENT: f64 = 1.0 / 16.0;
/// So many of a route's first requests give its first baseline. They meet the least queue.
const FIRST: f64 = 16.0;
/// A launch with even latencies has up to this many times more in flight than `starts` predicts.
const MARGIN: f64 = 1.5;
/// The evidence of a slowdown from which a route counts as lagging. Chance gives it often.
const LAGGING: f64 = 1.5;
/// With this much, a route whose requests take this part of their deadline cannot wait for its backlog to show
/// growth. A caller may have several such calls to make.
const SURELY_LAGGING: f64 = 6.0;
const OF_TIME_ALLOWED: f64 = 0.12;
/// This part of a healthy route's answers are prompt. Under the next two, a queue is likely, or certain.
const USUALLY_PROMPT: f64 = 0.6;
const FEW_PROMPT: f64 = 0.25;
const NO_PROMPT: f64 = 0.12;
/// One prompt answer makes up for this many requests, so that a cache's misses are no backlog.
const EXCUSED: f64 = 6.0;
/// Requests that are on average this many service times old have stalled, even if no more arrive.
const STALLED: f64 = 20.0;
/// A new route is *silent* while it has this many times more in flight than it has answered. On shared
/// cores, the first few requests of a flood end before the others slow them.
const UNANSWERED: f64 = 4.0;
/// A silent route is suspect only while its requests' mean age is in this range.
/// Older ones are as likely to be long polls.
const SILENT: std::ops::Range<f64> = 0.03..0.5;
/// A route has collapsed when this part of its callers give up.
const COLLAPSED: f64 = 0.7;
/// Requests that last for more seconds than this may be long polls.
const LONG_POLL: f64 = 5.0;
/// A latency that load did not cause is no sign of an overload again, up to this many times itself. That
/// fades over so many memories. So a dependency that swings does not get an experiment in each swing.
const EXCUSED_LATENCY: f64 = 1.5;
const EXCUSE_MEMORY: f64 = 10.0;
/// Arrivals have risen at this many times their usual rate. An overload from 70% of the capacity has more.
pub(super) const RISEN: f64 = 1.4;
/// A route that is this many latencies old has a baseline from before the backlog.
const OLD: f64 = 6.0;

/// What a route shares with the others.
#[derive(Clone, Copy, Debug)]
pub(super) struct Process {
    /// How long a request lately waited for its executor.
    executor_delay: f64,
    delayed_at: f64,
    /// The spread of all routes' latencies.
    spread: f64,
}

impl Process {
    pub fn new() -> Self {
        Self { executor_delay: 0.0, delayed_at: 0.0, spread: USUAL_SPREAD }
    }

    /// The delay falls slowly, since requests that only await show it later than those that compute.
    pub fn was_delayed(&mut self, delay: f64, now: f64) {
        (self.executor_delay, self.delayed_at) = (delay.max(0.98 * self.executor_delay), now);
    }

    /// Forgets a delay that no request has met for a while.
    pub fn review(&mut self, now: f64) {
        if now - self.delayed_at > 4.0 * self.executor_delay + 0.1 {
            self.executor_delay = 0.0;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Route {
    baseline: Baseline,
    growth: Growth,
    in_flight: InFlight,
    waiting: usize,
    /// When its first request started, and the last of its `FIRST`.
    born: f64,
    first_until: f64,
    first: Batch,
    answers: f64,
    last_end: f64,
    /// Of the last few ends: the latency, and the parts that were prompt and abandoned.
    recent: f64,
    prompt: f64,
    abandoned: f64,
    was_healthy: bool,
    /// Those within about a service time, which is what should be in flight.
    starts: Fading,
    /// The requests in flight that no prompt answer has made up for.
    unexcused: f64,
    recent_arrivals: Fading,
    /// These leave out the times of trouble.
    calm_arrivals: f64,
    calm_time: f64,
    advanced: f64,
    is_limited: bool,
    /// Whether it computes enough to be worth refusing for the executor's sake.
    computes: bool,
    /// How much of its latency a busy executor may explain, if it does not.
    allowance: f64,
    slowdown: f64,
    is_growing: bool,
    /// The most that it has taken without load being the cause.
    harmless_latency: Fading,
    is_excused: bool,
    /// The part of their callers' stated time that the last few have taken.
    time_used: f64,
    downstream: Arc<DownstreamWaits>,
    waits_downstream: bool,
}

impl Route {
    // What happens.

    pub fn arrived(&mut self, now: f64) {
        self.advance(now);
        self.recent_arrivals.add(1.0, now, RECENT * self.memory());
        self.calm_arrivals += f64::from(self.is_calm());
    }

    pub fn queued(&mut self, change: isize) {
        self.waiting = self.waiting.wrapping_add_signed(change);
    }

    pub fn started(&mut self, now: f64) {
        if self.first.started() == 0.0 {
            self.born = now;
        }
        if (self.first.started() < FIRST && self.answers < 2.0) || now == self.first_until {
            self.first_until = now;
            self.first.start(now);
        }
        self.in_flight.add(now);
        self.starts.add(1.0, now, self.service_time());
        self.unexcused += 1.0;
    }

    pub fn ended(&mut self, end: &End, process: &mut Process, now: f64) {
        let (latency, is_answered) = (now - end.started, end.fate == Fate::Answered);
        self.in_flight.remove(end.started);
        self.computes = end.executor_delay.is_some();
        if end.started <= self.first_until {
            self.first.end(end.started, now);
        }
        // A caller that leaves early says nothing of load.
        if is_answered || latency >= self.service_time() {
            if is_answered {
                self.answered(end, process, now);
            }
            let is_prompt = is_answered && latency <= self.baseline.prompt() + self.allowance;
            blend(&mut self.prompt, is_prompt.into(), 1.0 / 8.0);
            blend(&mut self.abandoned, (!is_answered).into(), 1.0 / 8.0);
            blend(&mut self.recent, latency, 1.0 / self.answers.clamp(1.0, 16.0));
            self.unexcused -= EXCUSED * f64::from(is_prompt);
            self.last_end = self.last_end.max(now);
            blend(
                &mut self.time_used,
                end.time_allowed.map_or(0.0, |it| (latency / it).min(1.0)),
                1.0 / 8.0,
            );
        }
        self.unexcused = self.unexcused.clamp(0.0, self.load());
    }

    /// Requests have arrived and started since the last review, none of them among its first.
    pub fn started_together(&mut self, all: InFlight, now: f64) {
        let (count, at) = (all.count() as f64, (now - all.mean_age(now)).max(self.advanced));
        self.advance(at);
        self.recent_arrivals.add(count, at, RECENT * self.memory());
        self.calm_arrivals += count * f64::from(self.is_calm());
        self.in_flight.add_all(all);
        self.starts.add(count, at, self.service_time());
        self.unexcused += count;
    }

    /// Such requests have been answered, beside one that has taken this long and stands for them.
    pub fn answered_together(&mut self, all: InFlight, latency: f64) {
        let (count, is_prompt) =
            (all.count() as f64, latency <= self.baseline.prompt() + self.allowance);
        self.in_flight.remove_all(all);
        self.growth.answered(latency, count);
        self.answers += count;
        self.unexcused =
            (self.unexcused - count * EXCUSED * f64::from(is_prompt)).clamp(0.0, self.load());
    }

    fn answered(&mut self, end: &End, process: &mut Process, now: f64) {
        let own = now - end.started - end.executor_delay.unwrap_or(0.0);
        let (usual, samples) = (self.usual(), self.baseline.samples());
        self.growth.answered(now - end.started, 1.0);
        self.answers += 1.0;
        self.was_healthy |=
            self.baseline.is_known() && self.answers > self.load() && self.abandoned < 0.25;
        let weight = ((now - self.last_end) / self.memory()).clamp(0.0, 1.0 / 32.0);
        let is_quicker = self.answers > 8.0 && self.recent < 0.6 * usual;
        let is_first = samples < 4.0 || (end.started <= self.first_until && samples < FIRST);
        let meets_queue = self.prompt < FEW_PROMPT || self.slowdown > LAGGING;
        if self.answers == 1.0 {
            self.baseline.begin(own, process.spread);
            self.prompt = USUALLY_PROMPT;
            self.allow_for_first(now);
        } else if self.is_limited {
            if is_quicker {
                self.baseline.replace(self.recent, 1.0);
            }
        } else if self.allowance > 0.2 * usual + 0.002 {
            // The executor is the cause.
        } else if is_first || !meets_queue {
            let haste = if is_quicker && self.prompt > 0.95 { 8.0 } else { 1.0 };
            self.baseline.learn(own, haste * weight, &mut process.spread);
        } else {
            // A dependency may be slower for good. An overload is found long before this learns it.
            self.baseline.drift(own.min(4.0 * usual + JITTER), weight / 4.0);
        }
    }

    /// The first answers are the quick ones. The first requests that are still in flight tell the rest.
    fn allow_for_first(&mut self, now: f64) {
        let least = match self.has_answered() {
            true => self.first.least_latency(now),
            false => self.in_flight.mean_age(now),
        };
        if least >= self.usual() {
            self.baseline.set_mean(least);
            self.expect_what_is_in_flight(now);
        }
    }

    /// `starts` has faded by a service time that is now known to be too short.
    fn expect_what_is_in_flight(&mut self, now: f64) {
        let lack = self.load() - self.starts.get(now, self.service_time());
        self.starts.add(lack.max(0.0), now, self.service_time());
    }

    fn advance(&mut self, now: f64) {
        let gap = now - std::mem::replace(&mut self.advanced, now);
        if self.first.started() > 0.0 && self.is_calm() {
            let kept = self.memory() / (self.memory() + gap);
            self.calm_arrivals *= kept;
            self.calm_time = (self.calm_time + gap) * kept;
        }
    }

    pub fn review(&mut self, process: &Process, now: f64) {
        /// A request waits for its executor about this often.
        const POLLS: f64 = 3.0;
        self.advance(now);
        self.allowance = if self.computes { 0.0 } else { POLLS * process.executor_delay };
        let load = self.load();
        if !self.has_answered() || (self.answers < 2.0 * load && self.first.in_flight() > 0.0) {
            self.allow_for_first(now);
        }
        let latency = self.recent.max(self.in_flight.mean_age(now));
        let downstream = self.downstream.requests() as f64;
        self.waits_downstream = !self.is_limited
            && downstream > 0.0
            && load - downstream < downstream + self.starts.get(now, self.service_time());
        self.is_excused = self.waits_downstream
            || (latency < EXCUSED_LATENCY * self.harmless_latency(now) && self.abandoned < 0.25);
        self.is_growing = !self.is_limited && self.growth.review(load, now) && !self.is_excused;
        // With no bottleneck, what is in flight is a Poisson count, whatever the shape of the latencies.
        let margin = MARGIN * (1.0 + 1.0 / self.baseline.samples().max(1.0).sqrt());
        let expected = margin * self.starts.get(now, self.service_time()) + 0.01;
        self.slowdown =
            if self.has_answered() && !self.is_excused { surprise(load, expected) } else { 0.0 };
        self.is_growing |=
            !self.is_limited && self.time_used > OF_TIME_ALLOWED && self.slowdown > SURELY_LAGGING;
        if self.has_collapsed() {
            self.slowdown = self.slowdown.max(load);
        }
    }

    // What a bottleneck does.

    pub fn set_limited(&mut self, is_limited: bool, now: f64) {
        let is_old = now - self.born > OLD * self.recent.max(2.0 * self.usual());
        if is_limited && !self.is_limited {
            match is_old && self.has_answered() {
                true => self.baseline.mark_measured(),
                false => self.baseline.replace(self.usual(), self.baseline.samples().min(1.0)),
            }
        }
        self.advance(now);
        (self.is_limited, self.is_growing) = (is_limited, false);
        self.growth.restart(self.load(), now);
    }

    /// An experiment has shown that load is not the cause of its latency.
    pub fn accept_recent_latency(&mut self, now: f64) {
        if self.recent > MARGIN * self.usual() {
            self.baseline.set_measured(self.recent);
            self.prompt = USUALLY_PROMPT;
        }
        self.expect_what_is_in_flight(now);
    }

    /// It has taken this long, and load was not the cause.
    pub fn excuse(&mut self, latency: f64, now: f64) {
        let more = (latency - self.harmless_latency(now)).max(0.0);
        self.harmless_latency.add(more, now, EXCUSE_MEMORY * self.memory());
    }

    fn harmless_latency(&self, now: f64) -> f64 {
        self.harmless_latency.get(now, EXCUSE_MEMORY * self.memory())
    }

    /// It takes this long without a queue.
    pub fn set_measured(&mut self, latency: f64) {
        self.baseline.set_measured(latency);
    }

    // What is known.

    pub fn baseline(&self) -> &Baseline {
        &self.baseline
    }

    pub fn downstream(&self) -> &Arc<DownstreamWaits> {
        &self.downstream
    }

    /// Whether most of any backlog is in services that find their own limits. A limit here would see only its own
    /// part of their load, and would give its share away to other callers.
    pub fn waits_downstream(&self) -> bool {
        self.waits_downstream
    }

    pub fn in_flight(&self) -> &InFlight {
        &self.in_flight
    }

    /// How many are in flight.
    pub fn load(&self) -> f64 {
        self.in_flight.count() as f64
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    pub fn usual(&self) -> f64 {
        self.baseline.mean()
    }

    pub fn recent(&self) -> f64 {
        self.recent
    }

    pub fn allowance(&self) -> f64 {
        self.allowance
    }

    /// The usual latency, and what is no fault of the route's.
    pub fn service_time(&self) -> f64 {
        self.usual() + JITTER + self.allowance
    }

    pub fn memory(&self) -> f64 {
        (MEMORY * self.usual()).max(LEAST_MEMORY)
    }

    pub fn born(&self) -> f64 {
        self.born
    }

    pub fn has_answered(&self) -> bool {
        self.answers > 0.0
    }

    pub fn is_silent(&self) -> bool {
        !self.has_answered() || (!self.was_healthy && UNANSWERED * self.answers < self.load())
    }

    pub fn may_be_long_poll(&self, now: f64) -> bool {
        !self.has_answered() || self.recent.max(self.in_flight.mean_age(now)) > LONG_POLL
    }

    /// Whether it has answered too few, or kept up for too short a time, for its baseline to be sure.
    pub fn is_young(&self) -> bool {
        self.answers < 32.0 + 8.0 * self.load()
    }

    /// Whether it has about as many in flight as it has ever answered.
    pub fn is_behind(&self) -> bool {
        self.load() > 0.7 * self.answers
    }

    /// The evidence that more are in flight than its usual latency explains, as a `surprise`.
    pub fn slowdown(&self) -> f64 {
        self.slowdown
    }

    /// Whether there is this much evidence of a slowdown, by what is in flight or by what has ended.
    pub fn is_slowed(&self, evidence: f64) -> bool {
        let has_only_late_answers = self.slowdown > 0.0 && self.prompt < (-evidence / 1.5).exp();
        self.has_answered()
            && (self.slowdown > evidence || has_only_late_answers || self.is_growing)
    }

    pub fn may_lag(&self) -> bool {
        self.slowdown > 0.0 || (self.prompt < NO_PROMPT && !self.is_excused)
    }

    /// Whether its baseline is sure and it keeps to that, so that a sample of its latencies will do.
    pub fn is_steady(&self, now: f64) -> bool {
        now > self.first_until
            && !self.is_young()
            && !self.may_lag()
            && !self.downstream.has_had_any()
    }

    /// Whether its own backlog has just shown an overload.
    pub fn is_growing(&self) -> bool {
        self.is_growing
    }

    fn is_calm(&self) -> bool {
        let lags = self.slowdown >= LAGGING || self.prompt < NO_PROMPT;
        !self.has_answered() || !(lags || self.is_limited)
    }

    fn has_collapsed(&self) -> bool {
        self.abandoned > COLLAPSED && (self.was_healthy || self.recent < LONG_POLL)
    }

    /// A new route is taken to have been idle for its first ten service times, so its first load is a rise.
    pub fn usual_rate(&self) -> f64 {
        let idle = 10.0 * self.service_time();
        self.calm_arrivals / (self.calm_time + idle * (-2.0 * self.calm_time / idle).exp())
    }

    pub fn recent_rate(&self, now: f64) -> f64 {
        let memory = RECENT * self.memory();
        self.recent_arrivals.get(now, memory) / memory
    }

    pub fn has_risen(&self, now: f64) -> bool {
        self.recent_rate(now) >= RISEN * self.usual_rate()
    }

    /// The evidence that more arrive than usual, as a `surprise`.
    pub fn surge(&self, now: f64) -> f64 {
        // A fading sum varies like a count over twice its memory.
        let span = 2.0 * RECENT * self.memory();
        // The oldest in flight is at most about twice the mean age.
        let gathered = 1.25 * self.usual_rate() * 2.0 * self.in_flight.mean_age(now);
        surprise(span * self.recent_rate(now), 1.15 * span * self.usual_rate())
            .max(if self.load() > 1.0 { surprise(self.load() - 1.0, gathered + 0.05) } else { 0.0 })
    }

    /// The overdue requests that a slower dependency alone would not explain.
    pub fn surplus(&self, now: f64) -> f64 {
        let (load, age) = (self.load(), self.in_flight.mean_age(now));
        if self.has_collapsed() {
            return load;
        }
        if self.is_silent() && SILENT.contains(&age) {
            // They count for less, since nothing says how long they should take.
            return load * (1.0 - SILENT.start / age) / 2.0;
        }
        if self.slowdown < LAGGING {
            return 0.0;
        }
        let overdue = self.unexcused - MARGIN * self.starts.get(now, self.service_time());
        // At the usual rate, this many would have gathered. The oldest is twice the mean age.
        let gathered = MARGIN * self.usual_rate() * 2.0 * age;
        let is_stalled = age > STALLED * self.service_time();
        overdue.min(if is_stalled { load } else { load - gathered }).max(0.0)
    }
}
