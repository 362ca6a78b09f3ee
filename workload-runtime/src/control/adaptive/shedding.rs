//! Whether waiting can still help, or requests must be refused. Times are in seconds.
//!
//! A burst, a stall and clients that wait for each answer all make a queue that stops growing, and are
//! served in the end. Only a queue that keeps growing, or callers that give up, are a reason to refuse.

use std::collections::VecDeque;

use super::measure::blend;

/// Time is counted in *spans*: a second, or four service times, or the time for this many answers.
const ANSWERS_IN_SPAN: f64 = 24.0;
const SAMPLES_IN_SPAN: f64 = 4.0;
/// A queue must have grown three times in a row, so many samples apart, and hold so many spans of work.
/// The longer it has grown, the less it need hold.
const GROWTH: [(usize, f64); 4] = [(1, 1.0), (3, 0.6), (9, 0.4), (16, 0.3)];
const MOST_SAMPLES: usize = 64;
/// Refusing ends when the capacity has had this many spans to spare, which chance does not give.
const MOST_DEBT: f64 = 0.75;
/// Callers are impatient when this part of the last few give up. That takes four in a row.
const IMPATIENT: f64 = 0.1;
const LAST_CALLERS: f64 = 33.0;
/// After a burst, the backlog must grow to this many times its size. Clients that wait for each answer
/// begin with one, and their queue then creeps up as the limit settles.
const OUTGROWN: f64 = 8.0;
/// A rise is a burst as far as it is over this many times the later rate.
const SUDDEN: f64 = 2.5;
/// Routes that go on being refused under a new limit begin with this debt, which lasts until a sample.
const FIRST_DEBT: f64 = 16.0;
/// A pause lasts for this many answers, or service times if that is less.
const PAUSE: f64 = 12.0;
/// Arrivals of this many times the capacity may be the same clients, trying again at once.
const RETRY_STORM: f64 = 8.0;

/// When refusing begins, the queue shrinks by this part in a span, times the excess of the arrivals over the
/// capacity, which counts as at least the second. With no excess it drains by itself, and is served.
const CUT: f64 = 0.5;
const LEAST_EXCESS: f64 = 0.3;
/// It may meanwhile grow by this many, as it does by chance.
const REGROWTH: f64 = 4.0;

/// Arrivals have outrun the answers if they are ahead by so many deviations of chance, and by this part of a
/// span's work, which a short burst brings.
const DEVIATIONS: f64 = 2.0;
const SHORT_BURST: f64 = 0.2;

/// The state of the bottleneck.
#[derive(Clone, Copy)]
pub(super) struct Load {
    /// In flight and waiting: here, and in the whole service.
    pub backlog: f64,
    pub total: f64,
    pub waiting: f64,
    pub pace: f64,
    pub base: f64,
    /// The mean age of those in flight.
    pub age: f64,
    /// The limit may be costing throughput.
    pub is_throttled: bool,
    pub may_refuse: bool,
}

#[derive(Clone, Copy, Debug)]
struct Sample {
    at: f64,
    backlog: f64,
    total: f64,
    /// The part of the backlog that is the arrivals' doing, and not the limit's.
    excess: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Rise {
    size: f64,
    time: f64,
}

/// Since the last sample.
#[derive(Debug, Default)]
struct Counts {
    arrivals: f64,
    answers: f64,
    was_throttled: bool,
}

/// How far arrivals have got ahead of answers, in the times when the limit cost no throughput. The queue
/// that a dip has made, or an overload that has passed, is no reason to refuse.
#[derive(Debug, Default)]
struct Lead {
    is_counting: bool,
    size: f64,
    /// Since the size was last zero.
    arrivals: f64,
}

impl Lead {
    fn arrived(&mut self) {
        if self.is_counting {
            (self.size, self.arrivals) = (self.size + 1.0, self.arrivals + 1.0);
        }
    }

    fn answered(&mut self) {
        self.size -= f64::from(self.is_counting);
        if self.size <= 0.0 {
            (self.size, self.arrivals) = (0.0, 0.0);
        }
    }

    fn is_clear(&self, work: f64) -> bool {
        self.size > DEVIATIONS * self.arrivals.sqrt() + SHORT_BURST * work
    }
}

/// A short pause in refusing. Clients that only retry stop arriving once they are in the queue.
#[derive(Clone, Copy, Debug)]
struct Pause {
    began: f64,
    length: f64,
    /// In its second half.
    arrivals: f64,
}

#[derive(Debug, Default)]
pub(super) struct Shedding {
    /// The latest first.
    samples: VecDeque<Sample>,
    counts: Counts,
    /// The backlog that there would be without refusals, up to a bound. It refuses while there is any.
    debt: f64,
    lead: Lead,
    /// Whether the lead has borne out this debt, or callers give up.
    is_confirmed: bool,
    /// The most that the backlog has risen from one sample to the next.
    jump: Rise,
    /// How long the backlog of the first sample had taken to gather.
    gathering: f64,
    /// The part of the last few callers that gave up.
    giving_up: f64,
    was_impatient: bool,
    /// After how long the last few callers gave up.
    patience: Option<f64>,
    pause: Option<Pause>,
    has_paused: bool,
    /// Arrivals over the capacity, in the last span.
    overload: f64,
    /// So many may wait. That is all of them until it refuses, and then ever fewer.
    allowed_queue: f64,
}

impl Shedding {
    pub fn arrived(&mut self, now: f64) {
        self.counts.arrivals += 1.0;
        self.lead.arrived();
        if let Some(pause) = self.pause.as_mut().filter(|it| now > it.began + it.length / 2.0) {
            pause.arrivals += 1.0;
        }
    }

    pub fn answered(&mut self) {
        self.counts.answers += 1.0;
        self.lead.answered();
        blend(&mut self.giving_up, 0.0, 1.0 / LAST_CALLERS);
    }

    /// A caller has given up, after this long if that is known.
    pub fn abandoned(&mut self, after: Option<f64>) {
        blend(&mut self.giving_up, 1.0, 1.0 / LAST_CALLERS);
        self.was_impatient |= self.is_impatient();
        if let Some(after) = after {
            blend(self.patience.get_or_insert(after), after, 0.1);
        }
    }

    pub fn is_needed(&self) -> bool {
        self.debt > 0.0
    }

    pub fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    pub fn go_on(&mut self) {
        (self.debt, self.is_confirmed) = (FIRST_DEBT, true);
    }

    pub fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    pub fn allowed_queue(&self) -> f64 {
        self.allowed_queue
    }

    /// The arrivals over the capacity.
    pub fn overload(&self) -> f64 {
        self.overload
    }

    pub fn is_impatient(&self) -> bool {
        self.giving_up > IMPATIENT
    }

    pub fn patience(&self) -> Option<f64> {
        self.patience.filter(|_| self.was_impatient)
    }

    /// `gap` is the time since the last review.
    pub fn review(&mut self, load: Load, gap: f64, now: f64) {
        let Load { backlog, total, pace, base, .. } = load;
        let first = Sample { at: now, backlog, total, excess: backlog };
        let Some(&last) = self.samples.front() else {
            self.gathering = 2.0 * load.age;
            return self.samples.push_front(first);
        };
        self.counts.was_throttled |= load.is_throttled;
        self.lead.is_counting = !load.is_throttled;
        if pace == 0.0 {
            if now - last.at > 1.0 {
                (self.samples[0], self.counts) = (first, Counts::default());
            }
            return;
        }
        let span = (4.0 * base).max(ANSWERS_IN_SPAN / pace).max(1.0);
        if self.is_impatient() && backlog > 4.0 {
            self.debt = self.debt.max(pace * span / SAMPLES_IN_SPAN);
        }
        self.end_pause(pace, now);
        self.cut_queue(load, pace * span, gap / span);
        if now - last.at >= span / SAMPLES_IN_SPAN {
            self.sample(last, load, pace * span, now);
        }
        let is_borne_out = self.is_impatient() || self.lead.is_clear(pace * span);
        self.is_confirmed = self.is_needed() && (self.is_confirmed || is_borne_out);
    }

    /// `spans` have passed since the last review.
    fn cut_queue(&mut self, load: Load, work: f64, spans: f64) {
        let part = CUT * (self.overload - 1.0).max(LEAST_EXCESS) * spans;
        self.allowed_queue = if self.is_impatient() {
            0.0
        } else if !(self.is_confirmed && load.may_refuse) || self.is_paused() {
            load.waiting
        } else if self.overload > 1.0 {
            let left = self.allowed_queue - part * self.allowed_queue.max(self.overload * work);
            left.clamp(0.0, load.waiting + REGROWTH)
        } else {
            self.allowed_queue
        };
    }

    /// `work` is what the bottleneck does in a span.
    fn sample(&mut self, last: Sample, load: Load, work: f64, now: f64) {
        let Counts { arrivals, answers, was_throttled } = std::mem::take(&mut self.counts);
        let Load { backlog, total, pace, .. } = load;
        let capacity = answers.max(pace * (now - last.at));
        blend(&mut self.overload, arrivals / capacity, 1.0 / SAMPLES_IN_SPAN);
        if self.is_needed() {
            self.debt = (self.debt + arrivals - capacity).clamp(0.0, MOST_DEBT * work);
            if load.may_refuse && !self.has_paused && arrivals > RETRY_STORM * capacity {
                let length = (PAUSE * load.base.min(1.0 / pace)).max(0.1);
                (self.pause, self.has_paused) =
                    (Some(Pause { began: now, length, arrivals: 0.0 }), true);
            }
        }
        // Clients that only move over from other routes are no growth.
        let rise = (arrivals - if was_throttled { capacity } else { answers })
            .min(total - last.total + total.sqrt());
        let excess = (last.excess + rise).clamp(0.0, backlog);
        let time = now - last.at;
        if self.samples.len() == 1 {
            let before = last.backlog * (time / self.gathering).min(1.0);
            self.jump = Rise { size: before + rise.max(0.0), time };
        } else if rise > self.jump.size {
            self.jump = Rise { size: rise, time };
        }
        // A burst that has been served is forgotten.
        self.jump.size = self.jump.size.min(2.0 * backlog);
        self.samples.truncate(MOST_SAMPLES - 1);
        self.samples.push_front(Sample { at: now, backlog, total, excess });
        let has_grown = |(stride, spans)| self.has_grown(stride, spans * work);
        if !self.is_needed() && GROWTH.into_iter().any(has_grown) {
            (self.debt, self.has_paused) = (MOST_DEBT * work, false);
        }
    }

    fn end_pause(&mut self, pace: f64, now: f64) {
        let Some(pause) = self.pause.take_if(|it| now >= it.began + it.length) else { return };
        if pause.arrivals < 2.5 * pace * pause.length / 2.0 {
            *self = Self::default();
        }
    }

    fn has_grown(&self, stride: usize, least: f64) -> bool {
        let samples = &self.samples;
        if samples.len() <= 3 * stride {
            return false;
        }
        // The least of several, so that bursts with gaps between them do not pass for growth.
        let least_of = |from: usize, count| {
            samples.iter().skip(from).take(count).map(|it| it.excess).fold(f64::INFINITY, f64::min)
        };
        let levels = [3, 2, 1, 0].map(|back| least_of(back * stride, stride.div_ceil(2)));
        let rises = [0, 1, 2].map(|step| levels[step + 1] - levels[step]);
        let (level, all) = (levels[3], levels[3] - levels[0]);
        let is_steady =
            rises.iter().all(|rise| *rise > 0.1 * all) && least_of(0, 2 * stride) > levels[1] / 2.0;
        // A queue of clients that wait for each answer grows ever more slowly.
        let is_levelling_off = rises[2] < 0.7 * rises[0];
        let is_real = samples[3 * stride].backlog < 0.7 * samples[0].backlog;
        let rate = (rises[1] + rises[2]) / (samples[0].at - samples[2 * stride].at);
        let burst = self.jump.size - SUDDEN * rate * self.jump.time - 2.0 * level.sqrt();
        let is_large = level > least.max(OUTGROWN * burst);
        is_large && all > 0.3 * level && is_steady && is_real && !is_levelling_off
    }
}
