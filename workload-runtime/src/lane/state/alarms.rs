//! What falls due with time. A lane has one alarm, set for the earliest of it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Effect, Key, Kind, Stage, State, label};
use crate::clock::{Nanos, nanos};
use crate::error::Cause;
use crate::incident::{Incident, IncidentKind};

/// How long after a change the figures are published.
const PUBLISH_DELAY: Nanos = 250_000_000;

pub(super) struct Alarms {
    /// When the alarm is set for. `Nanos::MAX` is never.
    set_for: Nanos,
    deadlines: BTreeSet<(Nanos, Key)>,
    pub(super) watchdog: Option<Nanos>,
    publish: Publish,
}

#[derive(Clone, Copy, PartialEq)]
enum Publish {
    Never,
    OnChange,
    At(Nanos),
}

impl Alarms {
    pub(super) fn new(watchdog: Option<Duration>, publishes: bool) -> Self {
        Self {
            set_for: Nanos::MAX,
            deadlines: BTreeSet::new(),
            watchdog: watchdog.map(nanos),
            publish: if publishes { Publish::OnChange } else { Publish::Never },
        }
    }
}

impl State {
    #[inline]
    pub(super) fn want_alarm(&mut self, at: Nanos) {
        if at < self.alarms.set_for {
            self.alarms.set_for = at;
            self.outbox.push(Effect::SetAlarm(at));
        }
    }

    /// The timer has no thread. The next alarm that is wanted asks for one again.
    pub(crate) fn alarm_failed(&mut self) {
        // A submission that went to an inbox would not want one.
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.inbox_is_wanted = false);
        self.close_inboxes();
        self.forget_alarm();
        self.give_up_on_threads();
    }

    pub(crate) fn forget_alarm(&mut self) {
        self.alarms.set_for = Nanos::MAX;
    }

    /// Does all that is due, and sets the alarm for the rest.
    pub(crate) fn ring(&mut self) {
        self.alarms.set_for = Nanos::MAX;
        for index in 0..self.pipelines.len() as u32 {
            self.close_inbox(index);
            self.shed_overdue(index);
            let pipeline = &self.pipelines[index as usize];
            if let Some(oldest) = pipeline.oldest {
                if let Some(wait) = pipeline.max_latency {
                    self.want_alarm(self.entries[oldest].since + wait);
                }
                self.mark_dirty(index);
            }
        }
        while let Some(&(deadline, key)) = self.alarms.deadlines.first() {
            if deadline > self.now {
                self.want_alarm(deadline);
                break;
            }
            self.refuse(key, Cause::Deadline);
        }
        self.find_overruns();
        self.remember_thread_retry();
        self.publish_if_due();
    }

    #[inline]
    pub(super) fn shed_overdue(&mut self, index: u32) {
        while let Some(oldest) = self.pipelines[index as usize].oldest {
            if let Some(cause) = self.has_waited_too_long(oldest) {
                self.refuse(oldest, cause);
            } else if let Some(stale) = self.pipelines[index as usize].queue.stale(self.now) {
                self.refuse(stale, Cause::Stale);
            } else {
                return;
            }
        }
    }

    #[inline]
    pub(super) fn has_waited_too_long(&self, key: Key) -> Option<Cause> {
        let entry = &self.entries[key];
        let wait = self.pipelines[entry.pipeline as usize].max_latency?;
        (entry.since + wait <= self.now).then(|| Cause::MaxLatency(Duration::from_nanos(wait)))
    }

    #[inline]
    fn deadline(&self, key: Key) -> Option<Nanos> {
        self.entries[key].call.deadline().map(|deadline| self.clock.reading_at(deadline))
    }

    #[inline]
    pub(super) fn is_past_deadline(&self, key: Key) -> bool {
        self.deadline(key).is_some_and(|deadline| deadline <= self.now)
    }

    #[inline]
    pub(super) fn watch_deadline(&mut self, key: Key) {
        if let Some(deadline) = self.deadline(key) {
            self.alarms.deadlines.insert((deadline, key));
            self.want_alarm(deadline);
        }
    }

    #[inline]
    pub(super) fn forget_deadline(&mut self, key: Key) {
        if let Some(deadline) = self.deadline(key) {
            self.alarms.deadlines.remove(&(deadline, key));
        }
    }

    #[inline]
    pub(super) fn start_watchdog(&mut self) {
        if let Some(allowed) = self.alarms.watchdog {
            self.want_alarm(self.now + allowed);
        }
    }

    pub(super) fn find_overruns(&mut self) {
        let Some(allowed) = self.alarms.watchdog else { return };
        let watched = self.entries.iter().filter(|(_, entry)| {
            entry.stage == Stage::Running && entry.kind == Kind::Closure && !entry.overran
        });
        for key in watched.map(|(key, _)| key).collect::<Vec<_>>() {
            let started = self.entries[key].started;
            if started + allowed > self.now {
                self.want_alarm(started + allowed);
                continue;
            }
            self.entries[key].overran = true;
            let message = format!(
                "{} has been running for {:?} in lane {} (watchdog = {:?})",
                label(&self.pipelines, &self.entries[key]),
                Duration::from_nanos(self.now - started),
                self.lane,
                Duration::from_nanos(allowed),
            );
            self.outbox
                .push(Effect::Report(Box::new(Incident::new(IncidentKind::Overrun, message))));
        }
    }

    #[inline]
    pub(super) fn note_change(&mut self) {
        if self.alarms.publish == Publish::OnChange {
            self.alarms.publish = Publish::At(self.now + PUBLISH_DELAY);
            self.want_alarm(self.now + PUBLISH_DELAY);
        }
    }

    fn publish_if_due(&mut self) {
        match self.alarms.publish {
            Publish::At(due) if due > self.now => self.want_alarm(due),
            Publish::At(_) => {
                self.alarms.publish = Publish::OnChange;
                self.outbox.push(Effect::Publish);
                // Running work changes figures that the lane does not see: a strategy's counts.
                if self.unfinished > 0 {
                    self.note_change();
                }
            }
            Publish::Never | Publish::OnChange => {}
        }
    }
}
