//! Everything that a lane decides under its lock. No thread, clock or user's handler is touched
//! here: what must happen outside goes into the outbox. The invariants are in `../README.md`.

mod admit;
mod alarms;
mod backlog;
mod control;
mod direct;
mod effect;
mod entry;
mod estimate;
mod events;
mod grant;
mod handover;
mod intake;
mod loans;
mod pass;
mod pipeline;
mod policies;
mod pool;
mod ranking;
mod release;
mod rights;
mod sequels;
mod succession;
mod view;

use std::sync::Arc;

pub(crate) use admit::{Admitted, Patience, Submission};
pub(crate) use control::Phase;
pub(crate) use effect::{Effect, Outbox};
use entry::{Entries, Entry, Hold, Key, Stage};
pub(crate) use entry::{Kind, Payload};
pub(crate) use handover::Relief;
pub(crate) use pass::{Pass, PassHolder};
pub(crate) use policies::Policies;
pub(crate) use pool::{Assignment, Rest};
pub(crate) use release::Ending;

use super::inbox::Inbox;
use crate::call::CallContext;
use crate::clock::{Clock, Nanos};
use crate::config::{Lane, LanePlan, Target};
use crate::error::Label;
use crate::task::WorkId;

pub(crate) struct State {
    lane: Lane,
    /// Converts instants. It is never asked the time.
    clock: Clock,
    now: Nanos,
    phase: Phase,
    last_seq: u64,
    entries: Entries,
    pipelines: Vec<pipeline::Pipeline>,
    /// Pipelines in which something may have become able to start.
    dirty: Vec<u32>,
    /// Accepted submissions that have no outcome yet, or whose failure is undelivered.
    unfinished: usize,
    /// Closures in the queues.
    pending: usize,
    rights: rights::Rights,
    pool: pool::Pool,
    loans: loans::Loans,
    alarms: alarms::Alarms,
    policies: Policies,
    events: events::Events,
    sequels: Vec<sequels::Sequel>,
    pass: Option<pass::Issued>,
    outbox: Outbox,
}

/// How a manager differs from the usual.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    /// Closures run on the thread that gives them their slot.
    pub(crate) inline: bool,
    /// Someone wants to hear when the figures have changed.
    pub(crate) publishes: bool,
}

impl State {
    pub(crate) fn new(plan: &LanePlan, inboxes: &[Arc<Inbox>], clock: Clock, mode: Mode) -> Self {
        let pipelines = plan.pipelines.iter().zip(inboxes.iter().cloned());
        Self {
            lane: plan.lane,
            clock,
            now: 0,
            phase: Phase::Open,
            last_seq: 0,
            entries: Entries::default(),
            pipelines: pipelines
                .map(|(plan, inbox)| pipeline::Pipeline::new(plan, inbox))
                .collect(),
            dirty: Vec::new(),
            unfinished: 0,
            pending: 0,
            rights: rights::Rights::new(plan),
            pool: pool::Pool::new(mode.inline),
            loans: loans::Loans::default(),
            alarms: alarms::Alarms::new(plan.watchdog, mode.publishes),
            policies: Policies::default(),
            events: events::Events::default(),
            sequels: Vec::new(),
            pass: None,
            outbox: Outbox::new(),
        }
    }

    /// Begins a critical section. `now` was read before the lock was taken.
    #[inline]
    pub(crate) fn open(&mut self, now: Nanos) {
        self.now = self.now.max(now);
        if self.pass.is_some() {
            self.recall_pass();
        }
    }

    /// Ends a critical section: restores the invariants, and says whether effects are left to do.
    #[inline]
    pub(crate) fn close(&mut self) -> bool {
        self.settle();
        self.staff();
        !self.outbox.is_empty()
    }

    pub(crate) fn take_outbox(&mut self) -> Outbox {
        std::mem::take(&mut self.outbox)
    }

    #[inline]
    pub(crate) fn now(&self) -> Nanos {
        self.now
    }

    /// Whether the lane is open, and no policy or listener needs to see each step. Every short cut
    /// depends on it.
    #[inline]
    fn allows_short_cuts(&self) -> bool {
        self.phase == Phase::Open && self.policies.is_empty() && self.events.nobody_listens()
    }

    #[inline]
    fn insert(&mut self, target: Target, kind: Kind, call: CallContext, since: Nanos) -> Key {
        let pipeline = &self.pipelines[target.pipeline as usize];
        self.last_seq += 1;
        let entry = Entry {
            seq: self.last_seq,
            since,
            started: 0,
            pipeline: target.pipeline,
            workload: target.workload,
            priority: (call.priority())
                .unwrap_or(pipeline.workloads[target.workload as usize].priority),
            kind,
            stage: Stage::Loose,
            holds: [Hold::None; 4],
            borrowers: [None; 4],
            right_of: (target.pipeline, target.workload),
            has_loans: false,
            blocked: false,
            has_guest: false,
            overran: false,
            older: None,
            newer: None,
            rank: 0,
            call,
            payload: Payload::None,
            extras: None,
        };
        self.entries.0.insert(entry) as Key
    }

    #[inline]
    fn remove(&mut self, key: Key) {
        self.entries.0.remove(key as usize);
    }

    #[inline]
    fn id(&self, key: Key) -> WorkId {
        WorkId { seq: self.entries[key].seq, key, lane: self.lane }
    }

    /// An entry with its pipeline.
    #[inline]
    fn locate(&mut self, key: Key) -> (&mut Entry, &mut pipeline::Pipeline) {
        let entry = &mut self.entries[key];
        let pipeline = &mut self.pipelines[entry.pipeline as usize];
        (entry, pipeline)
    }

    #[inline]
    fn mark_dirty(&mut self, pipeline: u32) {
        if !std::mem::replace(&mut self.pipelines[pipeline as usize].dirty, true) {
            self.dirty.push(pipeline);
        }
    }

    fn mark_all_dirty(&mut self) {
        (0..self.pipelines.len() as u32).for_each(|pipeline| self.mark_dirty(pipeline));
    }
}

fn label<'a>(pipelines: &'a [pipeline::Pipeline], entry: &'a Entry) -> &'a Arc<Label> {
    let own = entry.extras.as_ref().and_then(|extras| extras.label.as_ref());
    own.unwrap_or(&pipelines[entry.pipeline as usize].workloads[entry.workload as usize].label)
}
