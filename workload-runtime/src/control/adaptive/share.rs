//! A route's share of a limit, which says whose request starts next and whose is refused. Times are in
//! seconds.
//!
//! Each route should have about as many requests queued behind the limit as any other. That is what it has
//! in flight, less those being worked on. So a route that meets no queue gets the slots that it asks for,
//! and two bottlenecks under one limit are both kept busy. Two kinds of route go first: a *steady* one, whose
//! arrivals have not risen when the others' have, and a *light* one. That starts early if it has had little
//! of the work, and is refused late if it asks for little.

use super::route::{RISEN, Route};

/// How many requests are being worked on goes by this many latencies. Less is mostly chance.
const BUSY_MEMORY: f64 = 2.0;
/// Arrivals go by this many times the memory of work, since a quiet route has few.
const ARRIVALS_MEMORY: f64 = 8.0;
/// A light route starts early under this part of the work that a typical route has had. It is refused
/// late under this part of what one asks for, which tells it from a flooded route even on a guessed latency.
const LIGHT_WORK: f64 = 0.3;
const LIGHT_DEMAND: f64 = 0.1;
/// No route counts as lighter than this.
const LIGHTEST: f64 = 0.001;
/// Lightness counts this many times more for refusals than for starts, since they cannot be made good.
const REFUSAL_WEIGHT: f64 = 8.0;
/// A usual rate may be too low by this factor, and a count high by so many deviations, by chance alone.
const RATE_ERROR: f64 = 1.2;
const DEVIATIONS: f64 = 2.0;
/// Puts a route before or after all others.
const FAR: f64 = 1e6;

/// Work, summed over routes.
#[derive(Clone, Copy, Debug, Default)]
struct Sum {
    all: f64,
    squares: f64,
}

impl Sum {
    fn add(&mut self, work: f64) {
        self.all += work;
        self.squares += work * work;
    }

    /// The same for all routes that have at least the `light` part of a typical one's work, and less for
    /// the others. The typical route is the one to which a typical piece of work belongs.
    fn lightness(&self, work: f64, light: f64) -> f64 {
        let typical = self.squares / self.all.max(1e-9) + 1e-9;
        (work / typical).clamp(LIGHTEST, light).ln()
    }
}

/// Sums over the routes of one limit. Work is in seconds of usual latency.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    had: Sum,
    asked: Sum,
    usually_asked: f64,
}

impl Totals {
    pub fn add(&mut self, share: &Share, usual: f64) {
        self.had.add(share.starts * usual);
        self.asked.add(share.arrivals * usual);
        self.usually_asked += share.usual_arrivals.unwrap_or(0.0) * usual;
    }

    pub fn work(&self) -> f64 {
        self.had.all
    }
}

/// The time since the last review, and what it is measured against.
#[derive(Clone, Copy)]
pub(super) struct Elapsed {
    gap: f64,
    /// The parts of the sums that are kept.
    work_kept: f64,
    arrivals_kept: f64,
    latency: f64,
    slowdown: f64,
}

impl Elapsed {
    /// Work goes by `memory`. `latency` is that of the limit's last few requests.
    pub fn new(gap: f64, memory: f64, latency: f64, slowdown: f64) -> Self {
        let kept = |memory: f64| (-gap / memory).exp();
        let (work_kept, arrivals_kept) = (kept(memory), kept(ARRIVALS_MEMORY * memory));
        Self { gap, work_kept, arrivals_kept, latency, slowdown }
    }
}

/// Its counts fade. `usual` is always the route's usual latency.
#[derive(Debug)]
pub(super) struct Share {
    starts: f64,
    arrivals: f64,
    /// What its usual rate would have brought, if that is known.
    usual_arrivals: Option<f64>,
    new_answers: f64,
    /// How many of its requests are being worked on, by Little's law.
    busy: f64,
}

impl Share {
    pub fn new(route: &Route, is_measured: bool) -> Self {
        let busy = (route.usual_rate() * route.usual()).min(route.load());
        Self {
            starts: 0.0,
            arrivals: 0.0,
            usual_arrivals: is_measured.then_some(0.0),
            new_answers: 0.0,
            busy: if is_measured { busy } else { 0.0 },
        }
    }

    pub fn arrived(&mut self) {
        self.arrivals += 1.0;
    }

    pub fn started(&mut self) {
        self.starts += 1.0;
    }

    pub fn answered(&mut self) {
        self.new_answers += 1.0;
    }

    pub fn review(&mut self, route: &Route, usual: f64, elapsed: Elapsed) {
        let Elapsed { gap, work_kept, arrivals_kept, latency, slowdown } = elapsed;
        self.starts *= work_kept;
        self.arrivals *= arrivals_kept;
        if let Some(expected) = &mut self.usual_arrivals {
            *expected = arrivals_kept * *expected + route.usual_rate() * gap;
        }
        let (base, answers) = (usual * slowdown, std::mem::take(&mut self.new_answers));
        let memory = BUSY_MEMORY * (latency + base);
        self.busy = self.busy * (-gap / memory).exp() + answers * base / memory;
    }

    pub fn work(&self, usual: f64) -> f64 {
        self.starts * usual
    }

    fn is_steady(&self, totals: &Totals) -> bool {
        let most = |expected: f64| RATE_ERROR * expected + DEVIATIONS * expected.sqrt() + 1.0;
        totals.asked.all > RISEN * totals.usually_asked
            && self.usual_arrivals.is_some_and(|it| self.arrivals < most(it))
    }

    pub fn is_spared(&self, usual: f64, totals: &Totals) -> bool {
        self.is_steady(totals)
            || totals.asked.lightness(self.arrivals * usual, LIGHT_DEMAND) < LIGHT_DEMAND.ln()
    }

    /// The work that it has had or is waiting for, beyond one request. A steady route's does not count.
    pub fn claim(&self, route: &Route, usual: f64, totals: &Totals) -> f64 {
        let count = self.starts + route.waiting() as f64 - 1.0;
        if self.is_steady(totals) { 0.0 } else { count * usual }
    }

    /// The route with the least starts first.
    pub fn start_rank(&self, route: &Route, usual: f64, totals: &Totals) -> f64 {
        // Its requests may be long polls, which would gather in all the slots.
        if !route.has_answered() && route.load() > 0.0 {
            return FAR * route.load();
        }
        self.queue(route.load(), totals) + totals.had.lightness(self.work(usual), LIGHT_WORK)
    }

    /// The route with the most is refused first.
    pub fn refusal_rank(&self, route: &Route, usual: f64, totals: &Totals) -> f64 {
        let others = route.waiting() as f64 - 1.0;
        let lightness = totals.asked.lightness(self.arrivals * usual, LIGHT_DEMAND);
        self.queue(route.load() + others, totals) + REFUSAL_WEIGHT * lightness
    }

    /// How many of so many requests would be queued, in deviations of what chance gives.
    fn queue(&self, requests: f64, totals: &Totals) -> f64 {
        let bonus = if self.is_steady(totals) { FAR } else { 0.0 };
        (requests - self.busy) / (1.0 + self.busy).sqrt() - bonus
    }
}
