//! Which thread runs a closure that has its slot. The wake-up rule is in `../README.md`.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::pipeline::Gauge;
use super::{Effect, Key, Kind, Payload, Phase, Stage, State};
use crate::call::CallContext;
use crate::clock::Nanos;
use crate::error::{Cause, Error};
use crate::lane::policy::EventKind;
use crate::task::{Bell, Job, WorkId};

/// How long a closure waits for a busy worker after the OS has refused it a new one.
const THREAD_RETRY: Nanos = 100_000_000;

const MAX_SPINNERS: usize = 2;

pub(super) struct Pool {
    pub(super) inline: bool,
    ready: VecDeque<Key>,
    pub(super) threads: Gauge,
    /// Workers that will look at `ready` before they sleep: starting, woken or spinning.
    searching: usize,
    spinning: usize,
    signalled: bool,
    /// The most recently busy is last, so that the others can retire.
    idle: Vec<Arc<Bell>>,
    /// The pipeline whose closure the last thread was started for.
    started_for: u32,
    /// Why the last thread did not start, and when to try again.
    refused: Option<(io::ErrorKind, Nanos)>,
}

impl Pool {
    /// Whether the ready closures can do without the workers that are busy.
    #[inline]
    pub(super) fn is_staffed(&self) -> bool {
        self.ready.is_empty() || self.searching > 0
    }

    pub(super) fn new(inline: bool) -> Self {
        Self {
            inline,
            ready: VecDeque::new(),
            threads: Gauge::default(),
            searching: 0,
            spinning: 0,
            signalled: false,
            idle: Vec::new(),
            started_for: 0,
            refused: None,
        }
    }
}

/// A closure that a thread is to run now.
pub(crate) struct Assignment {
    pub(crate) id: WorkId,
    pub(crate) job: Job,
    pub(crate) call: CallContext,
    pub(crate) pipeline: u32,
    pub(crate) since: Nanos,
}

/// What a worker with nothing to run does next.
pub(crate) enum Rest {
    Sleep(Duration),
    Retire,
}

impl State {
    #[inline]
    pub(super) fn make_ready(&mut self, key: Key) {
        match self.entries[key].extras.as_ref().and_then(|extras| extras.helper.clone()) {
            Some(helper) => self.outbox.push(Effect::Wake(helper)),
            None => self.pool.ready.push_back(key),
        }
    }

    pub(super) fn unready(&mut self, key: Key) {
        if let Some(place) = self.pool.ready.iter().position(|ready| *ready == key) {
            self.pool.ready.remove(place);
        }
    }

    /// Makes sure that someone is on the way to the ready closures.
    #[inline]
    pub(super) fn staff(&mut self) {
        if !self.pool.ready.is_empty() {
            self.call_worker();
        }
    }

    fn call_worker(&mut self) {
        let pool = &mut self.pool;
        if pool.searching > 0 {
            if pool.spinning > 0 && !std::mem::replace(&mut pool.signalled, true) {
                self.outbox.push(Effect::Signal);
            }
        } else if pool.inline {
            self.outbox.push(Effect::RunInline);
        } else if let Some(idle) = pool.idle.pop() {
            pool.searching += 1;
            self.outbox.push(Effect::Ring(idle));
        } else if pool.threads.now == 0 || pool.refused.is_none_or(|(_, retry)| retry <= self.now) {
            pool.searching += 1;
            pool.threads.now += 1;
            pool.started_for = pool.ready.front().map_or(0, |key| self.entries[*key].pipeline);
            self.outbox.push(Effect::StartThread);
        }
    }

    #[inline]
    pub(crate) fn pick_up(&mut self) -> Option<Assignment> {
        loop {
            self.settle();
            let key = self.pool.ready.pop_front()?;
            if let Some(assignment) = self.assign(key) {
                return Some(assignment);
            }
        }
    }

    #[inline]
    fn assign(&mut self, key: Key) -> Option<Assignment> {
        if !self.start(key) {
            return None;
        }
        let id = self.id(key);
        let entry = &mut self.entries[key];
        let Payload::Job(job) = entry.take_payload() else { unreachable!("a closure has a job") };
        let (call, pipeline, since) = (entry.call.clone(), entry.pipeline, entry.since);
        Some(Assignment { id, job, call, pipeline, since })
    }

    /// Moves a ready entry to running, unless its deadline has passed on the way.
    #[inline]
    pub(super) fn start(&mut self, key: Key) -> bool {
        if self.is_past_deadline(key) {
            self.refuse(key, Cause::Deadline);
            return false;
        }
        let now = self.now;
        let (entry, pipeline) = self.locate(key);
        (entry.stage, entry.started) = (Stage::Running, now);
        pipeline.workloads[entry.workload as usize].tally.wait_time.record(now - entry.since, now);
        if self.entries[key].kind == Kind::Closure {
            self.start_watchdog();
        }
        self.announce(EventKind::Started, key);
        true
    }

    /// Takes an unstarted closure for the thread that waits for it: now, or when it has a slot.
    pub(crate) fn help(&mut self, id: WorkId, helper: &Waker) -> Option<Assignment> {
        if self.entries[id.key].is_waiting() {
            self.entries[id.key].extras().helper = Some(helper.clone());
            return None;
        }
        self.unready(id.key);
        self.assign(id.key)
    }

    /// Starts a future that has its slot, or tells it why it never will.
    #[inline]
    pub(crate) fn poll_future(&mut self, id: WorkId, waker: &Waker) -> Poll<Result<(), Error>> {
        if self.entries[id.key].stage == Stage::Ready && self.start(id.key) {
            return Poll::Ready(Ok(()));
        }
        match self.entries[id.key].take_payload() {
            Payload::Refused(error) => {
                self.remove(id.key);
                return Poll::Ready(Err(*error));
            }
            Payload::Waker(known) if known.will_wake(waker) => {
                self.entries[id.key].payload = Payload::Waker(known);
            }
            outdated => {
                self.entries[id.key].payload = Payload::Waker(waker.clone());
                self.outbox.push(Effect::Discard(Box::new(outdated)));
            }
        }
        Poll::Pending
    }

    /// Returns the pipeline whose `keep_alive` applies if another worker has taken its closure.
    pub(crate) fn worker_started(&mut self) -> u32 {
        self.pool.searching -= 1;
        self.pool.refused = None;
        self.pool.threads.peak = self.pool.threads.peak.max(self.pool.threads.now);
        self.pool.started_for
    }

    pub(crate) fn thread_refused(&mut self, why: io::ErrorKind) {
        self.pool.searching -= 1;
        self.pool.threads.now -= 1;
        self.pool.refused = Some((why, self.now + THREAD_RETRY));
        let no_worker = self.pool.threads.now == 0;
        self.strand(if no_worker { 0 } else { THREAD_RETRY });
        self.remember_thread_retry();
    }

    pub(super) fn remember_thread_retry(&mut self) {
        match self.pool.refused {
            Some((_, retry)) if retry > self.now && !self.pool.ready.is_empty() => {
                self.want_alarm(retry);
            }
            _ => self.pool.refused = None,
        }
    }

    /// Without a timer there will be no second try.
    pub(super) fn give_up_on_threads(&mut self) {
        self.strand(0);
        self.pool.refused = None;
    }

    /// After a refused thread, fails the closures that have been ready for `patience`.
    fn strand(&mut self, patience: Nanos) {
        let Some((why, _)) = self.pool.refused else { return };
        while let Some(&key) = self.pool.ready.front()
            && self.entries[key].started + patience <= self.now
        {
            self.refuse(key, Cause::NoThread(why));
        }
    }

    /// Has a worker that is about to be free watch a pipeline's inbox, if few others spin.
    #[inline]
    pub(crate) fn watch(&mut self, pipeline: u32) -> bool {
        let may = self.pool.spinning < MAX_SPINNERS && self.phase == Phase::Open;
        self.pipelines[pipeline as usize].watchers += u32::from(may);
        may
    }

    #[inline]
    pub(crate) fn unwatch(&mut self, index: u32) {
        let pipeline = &mut self.pipelines[index as usize];
        pipeline.watchers -= 1;
        if pipeline.inbox_is_open && pipeline.has_free_slot() && pipeline.watchers == 0 {
            self.mark_dirty(index);
        }
    }

    /// Says for how long the watched inbox is to be left alone.
    pub(crate) fn begin_spinning(&mut self, watched: u32) -> Duration {
        self.pool.searching += 1;
        self.pool.spinning += 1;
        self.pool.signalled = false;
        Duration::from_nanos(
            self.pipelines[watched as usize].gathers_until.saturating_sub(self.now),
        )
    }

    pub(crate) fn end_spinning(&mut self, watched: u32) {
        self.pool.searching -= 1;
        self.pool.spinning -= 1;
        self.pool.signalled = false;
        self.mark_dirty(watched);
    }

    /// Lists this worker as idle, or counts it out. `last_served` sets how long it stays.
    pub(crate) fn rest(
        &mut self,
        me: &Arc<Bell>,
        last_served: u32,
        idle_for: Duration,
        unowned: bool,
    ) -> Rest {
        let left = self.pipelines[last_served as usize].keep_alive.saturating_sub(idle_for);
        if left.is_zero() || unowned || self.phase == Phase::Closed {
            self.pool.threads.now -= 1;
            self.note_change();
            return Rest::Retire;
        }
        self.pool.idle.push(Arc::clone(me));
        Rest::Sleep(left)
    }

    /// Ends this worker's sleep, whether it was called or woke by itself.
    pub(crate) fn wake_up(&mut self, me: &Arc<Bell>) {
        match self.pool.idle.iter().position(|idle| Arc::ptr_eq(idle, me)) {
            Some(place) => drop(self.pool.idle.remove(place)),
            None => self.pool.searching -= 1,
        }
    }

    /// Has every idle worker think again about retiring.
    pub(crate) fn rouse_idle(&mut self) {
        self.pool.searching += self.pool.idle.len();
        self.outbox.extend(self.pool.idle.drain(..).map(Effect::Ring));
    }
}
