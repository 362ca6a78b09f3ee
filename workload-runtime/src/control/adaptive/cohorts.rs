//! Measures latency against concurrency. Times are in seconds.
//!
//! A cohort is the requests that start one after the other, at about the same concurrency. They are chosen
//! by their start, not by their end, so that the quick ones are not the only ones seen.

use std::collections::VecDeque;

use super::measure::{InFlight, Mean, blend, is_within};
use super::posterior::Observation;

/// A round has this many requests, which give a mean to within a quarter, and lasts a latency.
const ROUND: f64 = 16.0;
/// A concurrency that differs by this factor begins a new cohort. Less is mostly chance.
const OTHER_CONCURRENCY: f64 = 1.4;
/// Bounds the time of a review. The oldest of more is not waited for.
const MOST_OPEN: usize = 10;
/// However many requests were seen, the model is only this close to a real bottleneck. It is less close
/// to a backlog, which was not in a steady state.
const MODEL_VARIANCE: f64 = 0.015;
const BACKLOG_VARIANCE: f64 = 0.04;
/// A request in flight is taken to need at most this many times its age again.
const MOST_LEFT: f64 = 2.0;
/// While some are in flight, those that have ended were the quicker ones, by up to this factor.
const QUICK_FIRST: f64 = 1.2;
/// This part of a cohort is not waited for beyond so many latencies. A heavy tail always leaves some.
const STRAGGLERS: f64 = 0.15;
const LONGEST_WAIT: f64 = 6.0;
/// The backlog is over when this part of it has ended, for the same reason.
const DRAINED: f64 = 0.8;
/// After so many answers, the backlog's pace is known, and what is in flight may have had no service.
const STEADY: f64 = 8.0;
/// One request is compared with at least, and at most, so many others. More would hide a changing queue.
const FEWEST_BESIDE: f64 = 5.0;
const MOST_BESIDE: f64 = 12.0;

/// A request that has ended.
#[derive(Clone, Copy)]
pub(super) struct Ended {
    pub started: f64,
    /// Its route's usual latency.
    pub usual: f64,
    pub is_answered: bool,
    /// False if it started before its route came under the limit.
    pub is_known: bool,
}

/// What requests are like when they meet no queue.
#[derive(Clone, Copy, Debug)]
pub(super) struct Usual {
    pub latency: f64,
    /// The square of the coefficient of variation within a route.
    pub variation: f64,
}

/// The usual latencies of some requests.
#[derive(Clone, Copy, Debug, Default)]
struct Work {
    usual: Mean,
    squares: f64,
}

impl Work {
    fn add(&mut self, usual: f64) {
        self.usual.add(usual);
        self.squares += usual * usual;
    }

    /// A few costly requests among cheap ones are only a few samples.
    fn variance(&self, variation: f64) -> f64 {
        match self.usual.count() > 0.0 {
            true => variation * self.squares / self.usual.sum().powi(2) + MODEL_VARIANCE,
            false => variation,
        }
    }
}

/// The last few answers at one concurrency.
#[derive(Clone, Copy, Debug, Default)]
struct Recent {
    latency: f64,
    usual: f64,
    count: f64,
}

impl Recent {
    fn add(&mut self, latency: f64, usual: f64) {
        self.count = (self.count + 1.0).min(MOST_BESIDE);
        blend(&mut self.latency, latency, 1.0 / self.count);
        blend(&mut self.usual, usual, 1.0 / self.count);
    }
}

#[derive(Debug, Default)]
struct Cohort {
    began: f64,
    last_start: f64,
    concurrency: Mean,
    started: Work,
    in_flight: InFlight,
    /// The latencies of those that have ended, and the usual ones of those that were answered.
    time: f64,
    answered: f64,
    /// The concurrency over the lives of its requests.
    later_concurrency: Mean,
    recent: Recent,
}

impl Cohort {
    fn is_at(&self, concurrency: f64) -> bool {
        is_within(OTHER_CONCURRENCY, concurrency, self.concurrency.get())
    }

    fn ages(&self, now: f64) -> f64 {
        self.in_flight.count() as f64 * self.in_flight.mean_age(now)
    }

    fn observation(&self, variation: f64, now: f64) -> Observation {
        let time = (self.time + self.ages(now)).max(1e-9);
        // A queue goes by what is ahead at the start. Shared cores go by what runs meanwhile.
        let (first, later) = (self.concurrency.get(), self.later_concurrency);
        let change = if later.count() > 0.0 { (later.get() / first).ln() / 2.0 } else { 0.0 };
        let bias = if self.in_flight.count() > 0 { QUICK_FIRST } else { 1.0 };
        Observation {
            concurrency: first * change.exp(),
            least_stretch: time / self.started.usual.sum(),
            most_stretch: bias * (time + MOST_LEFT * self.ages(now)) / self.answered,
            variance: self.started.variance(variation) + change * change,
        }
    }

    fn has_ended(&self, now: f64) -> bool {
        let latency = (self.time + self.ages(now)) / self.concurrency.count();
        let left = self.in_flight.count() as f64 / self.concurrency.count();
        left == 0.0 || (left < STRAGGLERS && now - self.last_start > LONGEST_WAIT * latency)
    }
}

/// The backlog: the requests that were in flight when the limit came. Little's law gives their latency.
#[derive(Debug, Default)]
struct FirstCohort {
    concurrency: Mean,
    answered: Work,
    ends: f64,
    in_flight: f64,
    most: f64,
}

impl FirstCohort {
    fn observation(&self, usual: Usual) -> Option<Observation> {
        let (answered, slot_time) = (self.answered.usual, self.concurrency.sum());
        let running = if answered.count() < STEADY { self.in_flight } else { 0.0 };
        let unanswered = (self.ends - answered.count() + running) * usual.latency;
        let left = (1.0 - self.ends / self.most).max(0.0);
        (slot_time > 0.0 && answered.sum() + unanswered > 0.0).then(|| Observation {
            concurrency: self.concurrency.get().max(1.0),
            least_stretch: slot_time / (answered.sum() + unanswered),
            most_stretch: slot_time / answered.sum() * (1.0 + MOST_LEFT * left),
            variance: self.answered.variance(usual.variation) + BACKLOG_VARIANCE,
        })
    }

    fn has_ended(&self) -> bool {
        self.ends >= DRAINED * self.most || (self.in_flight == 0.0 && self.ends > 0.0)
    }
}

/// An observation that is final, and the part of a round that it stands for.
pub(super) struct Finished {
    pub seen: Observation,
    pub rounds: f64,
}

#[derive(Debug, Default)]
pub(super) struct Cohorts {
    began: f64,
    backlog: Option<FirstCohort>,
    of_backlog: Recent,
    /// The oldest first.
    open: VecDeque<Cohort>,
    advanced: f64,
}

impl Cohorts {
    pub fn new(now: f64) -> Self {
        Self { began: now, advanced: now, ..Self::default() }
    }

    pub fn behind_backlog(now: f64) -> Self {
        Self {
            backlog: Some(FirstCohort { most: 1.0, ..FirstCohort::default() }),
            ..Self::new(now)
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog.is_some()
    }

    /// Some of their requests will never be heard of.
    pub fn forget_open(&mut self) {
        self.open.clear();
    }

    pub fn forget_backlog(&mut self) {
        if self.backlog.take().is_some() {
            self.open.clear();
        }
    }

    /// So many have been in flight until now.
    pub fn advance(&mut self, concurrency: usize, now: f64) {
        let gap = now - std::mem::replace(&mut self.advanced, now);
        let concurrency = concurrency as f64;
        if let Some(backlog) = &mut self.backlog {
            backlog.concurrency.add_weighted(concurrency, gap);
            (backlog.in_flight, backlog.most) = (concurrency, backlog.most.max(concurrency));
        }
        for cohort in &mut self.open {
            let time = gap * cohort.in_flight.count() as f64;
            cohort.later_concurrency.add_weighted(concurrency.max(1.0), time);
        }
    }

    /// `concurrency` includes this request. `latency` is that of the last few.
    pub fn started(&mut self, usual: f64, concurrency: usize, latency: f64, now: f64) {
        let (concurrency, last) = (concurrency.max(1) as f64, self.open.back());
        let is_full = |it: &Cohort| it.concurrency.count() >= ROUND && now - it.began > latency;
        if !last.is_some_and(|it| now == it.last_start || (it.is_at(concurrency) && !is_full(it))) {
            let recent = last.filter(|it| it.is_at(concurrency)).map(|it| it.recent);
            let recent = recent.unwrap_or_default();
            self.open.push_back(Cohort { began: now, recent, ..Cohort::default() });
        }
        let cohort = self.open.back_mut().expect("there is one now");
        cohort.last_start = now;
        cohort.concurrency.add(concurrency);
        cohort.started.add(usual);
        cohort.in_flight.add(now);
    }

    fn place_of(&self, ended: &Ended) -> Option<usize> {
        let has_it = |it: &Cohort| {
            (it.began..=it.last_start).contains(&ended.started) && it.in_flight.count() > 0
        };
        self.open.iter().rposition(has_it).filter(|_| ended.is_known)
    }

    /// The stretch of the requests that started at about the same time. Those of a backlog take at
    /// least `age`.
    pub fn stretch_beside(&self, ended: &Ended, age: f64) -> Option<f64> {
        let (recent, least) = match self.place_of(ended) {
            _ if self.has_backlog() => (self.of_backlog, age),
            Some(place) => (self.open[place].recent, 0.0),
            None if ended.started <= self.began => (self.of_backlog, 0.0),
            None => return None,
        };
        (recent.count >= FEWEST_BESIDE).then(|| recent.latency.max(least).max(1e-4) / recent.usual)
    }

    pub fn ended(&mut self, ended: Ended, now: f64) {
        let (latency, place) = (now - ended.started, self.place_of(&ended));
        if let Some(backlog) = &mut self.backlog {
            backlog.ends += 1.0;
            if ended.is_answered {
                backlog.answered.add(ended.usual);
            }
        }
        if ended.is_answered && (self.has_backlog() || ended.started <= self.began) {
            self.of_backlog.add(latency, ended.usual);
        }
        let Some(place) = place else { return };
        let cohort = &mut self.open[place];
        cohort.in_flight.remove(ended.started);
        cohort.time += latency;
        if ended.is_answered {
            cohort.answered += ended.usual;
            let concurrency = cohort.concurrency.get();
            let alike = self.open.iter_mut().skip(place).take_while(|it| it.is_at(concurrency));
            alike.for_each(|it| it.recent.add(latency, ended.usual));
        }
    }

    /// The oldest that has no more to tell.
    pub fn take_finished(&mut self, usual: Usual, now: f64) -> Option<Finished> {
        let is_late = self.open.len() > MOST_OPEN;
        if let Some(backlog) = self.backlog.take_if(|it| it.has_ended() || is_late) {
            return Some(Finished { seen: backlog.observation(usual)?, rounds: 1.0 });
        }
        let is_over = is_late || (self.open.len() > 1 && self.open[0].has_ended(now));
        if !is_over || self.has_backlog() {
            return None;
        }
        let cohort = self.open.pop_front()?;
        let rounds = (cohort.concurrency.count() / ROUND).min(1.0);
        Some(Finished { seen: cohort.observation(usual.variation, now), rounds })
    }

    /// What the others have shown so far.
    pub fn so_far(&self, usual: Usual, now: f64) -> impl Iterator<Item = Observation> {
        let backlog = self.backlog.as_ref().and_then(|it| it.observation(usual));
        let open = self.open.iter().map(move |it| it.observation(usual.variation, now));
        backlog.into_iter().chain(open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Usual = Usual { latency: 1.0, variation: 1.0 };

    /// Ten start at once. The first five are answered after a second, and the others end after five.
    fn bounds(are_all_answered: bool) -> [[f64; 2]; 2] {
        let mut cohorts = Cohorts::new(0.0);
        (0..10).for_each(|_| cohorts.started(1.0, 10, 1.0, 0.0));
        [(1.0, true), (5.0, are_all_answered)].map(|(now, is_answered)| {
            let ended = Ended { started: 0.0, usual: 1.0, is_answered, is_known: true };
            (0..5).for_each(|_| cohorts.ended(ended, now));
            let seen = cohorts.so_far(USUAL, now).next().unwrap();
            [seen.least_stretch, seen.most_stretch]
        })
    }

    #[test]
    fn the_quick_answers_alone_decide_nothing() {
        let [[least, most], last] = bounds(true);
        assert!(least == 1.0 && most > 3.0, "{least} {most}");
        assert_eq!(last, [3.0, 3.0]);
    }

    #[test]
    fn abandoned_requests_might_have_taken_longer() {
        assert_eq!(bounds(false)[1], [3.0, 6.0]);
    }
}
