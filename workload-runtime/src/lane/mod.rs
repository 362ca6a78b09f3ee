//! What the pipelines of a lane share: its threads, with their policies, listeners and watchdog.
//!
//! This is plain data under the lane's lock. It is told the time, touches no thread, and knows
//! nothing of slots or of waiting work but its amount.

mod agenda;
mod closures;
mod events;
mod policies;
mod pool;
mod quota;

use std::cmp::Ordering;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use crate::clock::{Nanos, nanos};
use crate::config::{Lane, LanePlan};
use crate::effect::{Alarm, AlarmOwner, Effect, Effects};
use crate::error::Label;
use crate::index::{ClosureKey, PipelineIndex, WorkloadIndex};
use crate::policy::{Contender, Event, EventKind, Work};
use crate::report::{Gauge, IncidentKind};
use crate::task::{Holder, WorkId};
use agenda::Agenda;
pub(crate) use closures::Granted;
use closures::{LaneClosures, Progress, Thread};
use events::Events;
use policies::Answer;
pub(crate) use policies::Policies;
use pool::{Pool, THREAD_RETRY};
use quota::{Right, ThreadQuota};

/// Where a closure gets its thread.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ThreadSource {
    Quota,
    Lender(ClosureKey),
    /// It runs on the thread that submits it, which the lane does not count.
    Caller,
}

/// Who holds a closure back.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Veto {
    Qualifier,
    ChildQualifier,
}

/// What a lane knows of a pipeline.
struct PipelineState {
    labels: Vec<Arc<Label>>,
    keep_alive: Duration,
    queued: usize,
    queued_closures: usize,
    /// Lenders whose threads have come back since its last dispatch.
    repaid_lenders: Vec<WorkId>,
}

pub(crate) struct LaneThreads {
    lane: Lane,
    now: Nanos,
    /// Closures run on the thread that gives them their slot.
    is_inline: bool,
    is_closed: bool,
    quota: ThreadQuota,
    /// How many shared threads the pipeline that is being dispatched may take, if it has rivals.
    allowance: Option<usize>,
    agenda: Agenda,
    closures: LaneClosures,
    pool: Pool,
    /// The pipeline whose closure a worker was last called for.
    called_for: PipelineIndex,
    last_seq: u64,
    pipelines: Vec<PipelineState>,
    queued_closures: usize,
    policies: Policies,
    /// Counts changes of policy, so that each pipeline can tell when to file its waiting work anew.
    policy_version: u64,
    events: Events,
    watchdog: Option<Nanos>,
    alarm: Alarm,
    effects: Effects,
}

impl LaneThreads {
    pub(crate) fn new(plan: &LanePlan, is_inline: bool) -> Self {
        let pipelines = plan.pipelines.iter().map(|pipeline| PipelineState {
            labels: pipeline.labels(),
            keep_alive: pipeline.keep_alive,
            queued: 0,
            queued_closures: 0,
            repaid_lenders: Vec::new(),
        });
        Self {
            lane: plan.lane,
            now: 0,
            is_inline,
            is_closed: false,
            quota: ThreadQuota::new(plan),
            allowance: None,
            agenda: Agenda::new(plan.pipelines.len()),
            closures: LaneClosures::default(),
            pool: Pool::default(),
            called_for: PipelineIndex::OWN_QUEUE,
            last_seq: 0,
            pipelines: pipelines.collect(),
            queued_closures: 0,
            policies: Policies::default(),
            policy_version: 0,
            events: Events::default(),
            watchdog: plan.watchdog.map(nanos),
            alarm: Alarm::new(AlarmOwner::Lane(plan.lane)),
            effects: Effects::new(),
        }
    }

    // A critical section.

    #[inline]
    pub(crate) fn begin_section(&mut self, now: Nanos) {
        self.now = self.now.max(now);
    }

    #[inline]
    pub(crate) fn end_section(&mut self, effects: &mut Effects) {
        if !self.effects.is_empty() {
            effects.extend(self.effects.drain(..));
        }
        match self.pool.oldest_ready() {
            Some(_) if self.is_inline => effects.push(Effect::RunInline(self.lane)),
            Some(key) => {
                self.called_for = self.closures.get(key).work.id.pipeline.index;
                self.pool.call_worker(self.lane, self.now, effects);
            }
            None => {}
        }
    }

    #[inline]
    pub(crate) fn request_dispatch(&mut self, pipeline: PipelineIndex) {
        self.agenda.push(pipeline);
    }

    /// Whether `next_dispatch` may have an answer.
    #[inline]
    pub(crate) fn has_agenda(&self) -> bool {
        !self.agenda.is_empty() || self.has_contest()
    }

    /// The pipeline to dispatch next. Where several want shared threads, each gets one in turn.
    #[inline]
    pub(crate) fn next_dispatch(&mut self) -> Option<PipelineIndex> {
        let is_wanted = !self.quota.waiting_for_thread().is_empty();
        if let Some(pipeline) = self.agenda.pop() {
            let has_rivals = is_wanted || !self.agenda.is_empty();
            self.allowance = (has_rivals || self.policies.selector.is_some()).then_some(0);
            return Some(pipeline);
        }
        if is_wanted && self.quota.shared_is_free() {
            self.allowance = Some(1);
            let place = self.ask_selector(None);
            return self.quota.end_wait(place);
        }
        let deferred = self.agenda.pop_deferred();
        self.allowance = deferred.map(|_| 0);
        deferred
    }

    #[inline]
    pub(crate) fn note_queue(&mut self, pipeline: PipelineIndex, queued: usize, closures: usize) {
        let own = &mut self.pipelines[pipeline];
        self.queued_closures = self.queued_closures - own.queued_closures + closures;
        (own.queued, own.queued_closures) = (queued, closures);
    }

    /// Moves a pipeline's last `seq` past every closure's, so that policies can compare any two.
    #[inline]
    pub(crate) fn order_after(&mut self, last_seq: u64) -> u64 {
        self.last_seq = self.last_seq.max(last_seq) + 1;
        self.last_seq - 1
    }

    // Threads for closures.

    /// Whether the pipeline may take a thread now.
    #[inline]
    pub(crate) fn has_thread_for(&self, pipeline: PipelineIndex) -> bool {
        self.quota
            .right_for(pipeline)
            .is_some_and(|it| it == Right::Core || self.allowance != Some(0))
    }

    pub(crate) fn wait_for_thread(&mut self, pipeline: PipelineIndex) {
        self.quota.wait_for_thread(pipeline);
    }

    /// If a shared thread is free, though not the pipeline's turn yet, has it dispatched once more
    /// when all have been given out. Says whether that is so.
    pub(crate) fn defer_if_thread_is_free(&mut self, pipeline: PipelineIndex) -> bool {
        self.quota.right_for(pipeline).inspect(|_| self.agenda.defer(pipeline)).is_some()
    }

    pub(crate) fn has_contest(&self) -> bool {
        !self.quota.waiting_for_thread().is_empty()
    }

    /// Whether this work runs with one of the lane's threads, lent or not.
    pub(crate) fn holds_thread(&self, holder: Holder) -> bool {
        self.closures.has_thread(holder)
    }

    pub(crate) fn has_lent_thread(&self, closure: ClosureKey) -> bool {
        self.closures.has_lent(closure)
    }

    /// The lender's thread, if it can lend it now. If it is lent, `pipeline` hears of its return.
    pub(crate) fn ask_for_loan(&mut self, of: Holder, by: PipelineIndex) -> Option<ThreadSource> {
        let lender = of.closure.filter(|_| self.closures.has_thread(of))?;
        self.closures.add_applicant(lender, by);
        (!self.closures.has_lent(lender)).then_some(ThreadSource::Lender(lender))
    }

    #[inline]
    pub(crate) fn next_repaid_lender(&mut self, pipeline: PipelineIndex) -> Option<WorkId> {
        self.pipelines[pipeline].repaid_lenders.pop()
    }

    /// Enters a closure that has got its slot.
    #[inline]
    pub(crate) fn grant(&mut self, work: Granted, source: ThreadSource) -> ClosureKey {
        let thread = match source {
            ThreadSource::Lender(lender) => Thread::Borrowed(lender),
            ThreadSource::Quota | ThreadSource::Caller => Thread::None,
        };
        let pipeline = work.id.pipeline.index;
        let key = self.closures.insert(work, thread, self.now);
        if source == ThreadSource::Quota {
            if self.quota.right_for(pipeline) != Some(Right::Core) {
                match &mut self.allowance {
                    Some(left) => *left = left.saturating_sub(1),
                    // A selector also hears of the shared threads that nobody else wanted.
                    None => drop(self.ask_selector(Some(pipeline))),
                }
            }
            self.take_thread(key);
        }
        key
    }

    #[inline]
    pub(crate) fn take_thread(&mut self, key: ClosureKey) {
        let Granted { id, workload, .. } = self.closures.get(key).work;
        self.quota.take(id.pipeline.index, workload, self.now);
        self.closures.set_thread(key, Thread::Own(id.pipeline.index, workload));
        self.announce_for(EventKind::RightGiven, key);
    }

    #[inline]
    pub(crate) fn give_up_thread(&mut self, key: ClosureKey) {
        match self.closures.give_up_thread(key) {
            Thread::None => {}
            Thread::Own(pipeline, workload) => {
                if self.quota.is_overdrawn() {
                    self.quota.waiting_for_thread().iter().for_each(|it| self.agenda.push(*it));
                }
                self.quota.give_back(pipeline, workload, self.now);
                self.agenda.push(pipeline);
                self.announce_for(EventKind::RightReturned, key);
            }
            Thread::Borrowed(lender) => {
                for pipeline in self.closures.applicants(lender) {
                    self.pipelines[pipeline].repaid_lenders.push(self.closures.get(lender).work.id);
                    self.agenda.push(pipeline);
                }
            }
        }
    }

    /// Whether the closure's pipeline would get its thread straight back.
    #[inline]
    pub(crate) fn may_pass_on_thread(&self, key: ClosureKey) -> bool {
        self.closures.uses_own_thread(key)
            && self.quota.is_uncontested()
            && self.pool.refusal().is_none()
    }

    /// The same, and no watchdog must hear of the next. There is no listener, since that allows no inbox.
    #[inline]
    pub(crate) fn may_run_next(&self, key: ClosureKey) -> bool {
        self.may_pass_on_thread(key) && self.watchdog.is_none()
    }

    /// Whether the closure's thread can go straight to this pipeline, with nobody to ask or to tell.
    #[inline(always)]
    pub(crate) fn may_move_thread(&self, key: ClosureKey, to: PipelineIndex) -> bool {
        self.may_run_next(key) && self.allows_inboxes() && self.has_thread_for(to)
    }

    /// Enters a job that the producer's thread is about to run.
    #[inline(always)]
    pub(crate) fn move_thread_to_job(
        &mut self,
        producer: ClosureKey,
        work: Granted,
        now: Nanos,
    ) -> ClosureKey {
        let job = self.closures.insert(work, Thread::None, self.now.max(now));
        self.closures.get_mut(job).progress = Progress::Running;
        self.move_thread(producer, job, now);
        job
    }

    /// Removes that job.
    #[inline(always)]
    pub(crate) fn move_thread_back(&mut self, job: ClosureKey, producer: ClosureKey, now: Nanos) {
        self.move_thread(job, producer, now);
        self.closures.remove(job);
    }

    #[inline(always)]
    fn move_thread(&mut self, from: ClosureKey, to: ClosureKey, now: Nanos) {
        self.now = self.now.max(now);
        let Granted { id, workload, .. } = self.closures.get(from).work;
        self.quota.give_back(id.pipeline.index, workload, self.now);
        self.closures.set_thread(from, Thread::None);
        let Granted { id, workload, .. } = self.closures.get(to).work;
        self.quota.take(id.pipeline.index, workload, self.now);
        self.closures.set_thread(to, Thread::Own(id.pipeline.index, workload));
    }

    /// Puts the closure with this `seq` in the place of one that has ended, whose entry it has taken.
    #[inline]
    pub(crate) fn run_next(&mut self, key: ClosureKey, seq: u64, now: Nanos) {
        self.now = self.now.max(now);
        let closure = self.closures.get_mut(key);
        (closure.work.id.seq, closure.progress, closure.since) = (seq, Progress::Running, self.now);
    }

    /// Puts another closure of the same pipeline in the place of one that has ended.
    #[inline]
    pub(crate) fn pass_on_thread(&mut self, key: ClosureKey, work: Granted) {
        let (pipeline, to) = (work.id.pipeline.index, work.workload);
        let from = std::mem::replace(&mut self.closures.get_mut(key).work, work).workload;
        self.closures.set_thread(key, Thread::Own(pipeline, to));
        self.quota.reassign(pipeline, from, to);
    }

    /// Leaves a closure for the next free worker.
    #[inline]
    pub(crate) fn make_ready(&mut self, key: ClosureKey) {
        self.pool.push(key);
    }

    pub(crate) fn make_unready(&mut self, key: ClosureKey) {
        self.pool.remove(key);
    }

    #[inline]
    pub(crate) fn pop_ready(&mut self) -> Option<WorkId> {
        self.pool.pop().map(|key| self.closures.get(key).work.id)
    }

    #[inline]
    pub(crate) fn start(&mut self, key: ClosureKey) {
        let closure = self.closures.get_mut(key);
        (closure.progress, closure.since) = (Progress::Running, self.now);
        if let Some(allowed) = self.watchdog {
            self.alarm.want(self.now + allowed, &mut self.effects);
        }
        self.announce_for(EventKind::Started, key);
    }

    /// Removes a closure, whether it has run or not.
    #[inline]
    pub(crate) fn end(&mut self, key: ClosureKey) {
        match self.closures.get(key).progress {
            Progress::Ready => self.pool.remove(key),
            Progress::Running | Progress::Overrunning => self.announce_for(EventKind::Stopped, key),
        }
        self.give_up_thread(key);
        self.closures.remove(key);
    }

    // Workers.

    #[inline]
    pub(crate) fn pool(&mut self) -> &mut Pool {
        &mut self.pool
    }

    /// How long a worker that last served this pipeline may be idle.
    pub(crate) fn keep_alive(&self, pipeline: PipelineIndex) -> Duration {
        if self.is_closed { Duration::ZERO } else { self.pipelines[pipeline].keep_alive }
    }

    /// Returns the pipeline whose `keep_alive` applies if another worker has taken its closure.
    pub(crate) fn worker_started(&mut self) -> PipelineIndex {
        self.pool.worker_started();
        self.called_for
    }

    pub(crate) fn worker_retired(&mut self) {
        self.pool.worker_retired();
    }

    /// Has every idle worker think again about retiring.
    pub(crate) fn wake_idle(&mut self) {
        self.pool.wake_all(&mut self.effects);
    }

    pub(crate) fn close(&mut self) {
        self.is_closed = true;
        self.wake_idle();
    }

    pub(crate) fn thread_refused(&mut self, why: io::ErrorKind) {
        self.pool.thread_refused(why, self.now);
    }

    /// After a refused thread, the oldest ready closure if it must fail. It waits a while for a busy
    /// worker, if there is one and the timer works.
    pub(crate) fn stranded(&self, has_timer: bool) -> Option<(WorkId, io::ErrorKind)> {
        let ((why, _), key) = self.pool.refusal().zip(self.pool.oldest_ready())?;
        let patience = if has_timer && self.pool.threads().now > 0 { THREAD_RETRY } else { 0 };
        let closure = self.closures.get(key);
        (closure.since + patience <= self.now).then_some((closure.work.id, why))
    }

    // Time.

    /// Reports overruns, and sets the alarm for later ones and for the next try of a thread.
    pub(crate) fn review(&mut self) {
        match self.pool.refusal() {
            Some((_, retry)) if retry > self.now && self.pool.oldest_ready().is_some() => {
                self.alarm.want(retry, &mut self.effects);
            }
            _ => self.pool.forget_refusal(),
        }
        let Some(allowed) = self.watchdog else { return };
        for closure in self.closures.iter_mut().filter(|it| it.progress == Progress::Running) {
            if closure.since + allowed > self.now {
                self.alarm.want(closure.since + allowed, &mut self.effects);
                continue;
            }
            closure.progress = Progress::Overrunning;
            let message = format!(
                "{} has been running for {:?} in lane {} (watchdog = {:?})",
                label(&self.pipelines, &closure.work),
                Duration::from_nanos(self.now - closure.since),
                self.lane,
                Duration::from_nanos(allowed),
            );
            self.effects.push(Effect::report(IncidentKind::Overrun, message));
        }
    }

    pub(crate) fn ring(&mut self) {
        self.alarm.has_rung();
        self.review();
    }

    /// Without a timer there will be no second try of a thread.
    pub(crate) fn alarm_failed(&mut self) {
        self.alarm.has_failed();
        self.pool.forget_refusal();
    }

    // Settings.

    pub(crate) fn max_running(&self) -> usize {
        self.quota.cap()
    }

    pub(crate) fn set_max_running(&mut self, cap: usize) {
        let label = &self.pipelines[PipelineIndex::OWN_QUEUE].labels[WorkloadIndex::DIRECT];
        self.effects.extend(Effect::limit_changed(label, self.quota.cap(), cap));
        self.quota.set_cap(cap);
        self.agenda.push_all();
    }

    pub(crate) fn watchdog(&self) -> Option<Duration> {
        self.watchdog.map(Duration::from_nanos)
    }

    pub(crate) fn set_watchdog(&mut self, allowed: Option<Duration>) {
        self.watchdog = allowed.map(nanos);
        self.review();
    }

    /// Goes from one plan to the next. What the two agree on keeps any value set since.
    pub(crate) fn retune(&mut self, old: &LanePlan, new: &LanePlan) {
        for (own, plan) in self.pipelines.iter_mut().zip(&new.pipelines) {
            own.keep_alive = plan.keep_alive;
        }
        if new.max_running != old.max_running {
            self.set_max_running(new.max_running);
        }
        if new.watchdog != old.watchdog {
            self.set_watchdog(new.watchdog);
        }
        self.wake_idle();
    }

    // Policies and listeners.

    /// Whether closures may wait where no policy, listener or inline caller sees them.
    #[inline]
    pub(crate) fn allows_inboxes(&self) -> bool {
        !self.is_inline && self.policies.is_empty() && !self.events.has_listeners()
    }

    /// What `change` returns can hold the old policy, to be dropped with no lock held.
    pub(crate) fn change_policies<R>(&mut self, change: impl FnOnce(&mut Policies) -> R) -> R {
        self.policy_version += 1;
        self.agenda.push_all();
        change(&mut self.policies)
    }

    #[inline]
    pub(crate) fn policy_version(&self) -> u64 {
        self.policy_version
    }

    #[inline]
    pub(crate) fn has_comparator(&self) -> bool {
        self.policies.comparator.is_some()
    }

    #[inline]
    pub(crate) fn has_qualifier(&self) -> bool {
        self.policies.has_qualifier()
    }

    pub(crate) fn compare(&mut self, a: &Work<'_>, b: &Work<'_>) -> Ordering {
        let answer = self.policies.compare(a, b);
        self.accept(answer).unwrap_or(Ordering::Equal)
    }

    pub(crate) fn ask_qualifiers(&mut self, of: PipelineIndex, work: &Work<'_>) -> Option<Veto> {
        if of != PipelineIndex::OWN_QUEUE {
            let child = contender(&self.pipelines, &self.quota, of, self.now);
            let answer = self.policies.qualify_child(&child);
            if self.accept(answer) == Some(false) {
                return Some(Veto::ChildQualifier);
            }
        }
        let answer = self.policies.qualify(work);
        (self.accept(answer) == Some(false)).then_some(Veto::Qualifier)
    }

    /// The place among the waiting pipelines of the one whose turn it is. With `only`, the selector
    /// is shown that pipeline in their stead.
    #[inline]
    fn ask_selector(&mut self, only: Option<PipelineIndex>) -> usize {
        if self.policies.selector.is_none() {
            return 0;
        }
        let waiting = self.quota.waiting_for_thread().iter().filter(|_| only.is_none());
        let contenders: SmallVec<[_; 8]> = (waiting.chain(&only))
            .map(|pipeline| contender(&self.pipelines, &self.quota, *pipeline, self.now))
            .collect();
        let answer = self.policies.select(&contenders);
        drop(contenders);
        self.accept(answer).unwrap_or(0)
    }

    fn accept<T>(&mut self, answer: Answer<T>) -> Option<T> {
        let dismiss = |fault: policies::Fault| {
            self.effects.extend(Effect::dismiss(fault.what, self.lane, &fault.how, fault.policy));
            self.change_policies(|_| ());
        };
        answer?.map_err(dismiss).ok()
    }

    pub(crate) fn events(&mut self) -> &mut Events {
        &mut self.events
    }

    #[inline]
    pub(crate) fn announce(&mut self, kind: EventKind, label: &Arc<Label>) {
        if self.events.has_listeners() && self.events.record(Event::new(kind, label)) {
            self.effects.push(Effect::Announce(self.lane));
        }
    }

    #[inline]
    fn announce_for(&mut self, kind: EventKind, key: ClosureKey) {
        if self.events.has_listeners() {
            self.announce(kind, &Arc::clone(label(&self.pipelines, &self.closures.get(key).work)));
        }
    }

    // Figures.

    pub(crate) fn running(&self) -> usize {
        self.quota.in_use()
    }

    pub(crate) fn pending(&self) -> usize {
        self.queued_closures
    }

    pub(crate) fn thread_time_of(&self, pipeline: PipelineIndex) -> Duration {
        self.quota.thread_time(pipeline, self.now)
    }

    pub(crate) fn most_threads_of(&self, pipeline: PipelineIndex) -> usize {
        self.quota.most_threads(pipeline)
    }

    pub(crate) fn threads_of(&self, pipeline: PipelineIndex, of: Option<WorkloadIndex>) -> Gauge {
        self.quota.threads(pipeline, of)
    }

    /// Panics unless the lane is as it must be when its lock is free.
    pub(crate) fn check_invariants(&self) {
        assert!(self.agenda.is_empty() && self.allowance.is_none());
        assert_eq!(self.quota.in_use(), self.closures.threads_owned());
        assert!(!(self.has_contest() && self.quota.shared_is_free()), "a wanted thread is free");
    }
}

fn label<'a>(pipelines: &'a [PipelineState], work: &'a Granted) -> &'a Arc<Label> {
    work.label.as_ref().unwrap_or(&pipelines[work.id.pipeline.index.get()].labels[work.workload])
}

fn contender<'a>(
    pipelines: &'a [PipelineState],
    quota: &ThreadQuota,
    pipeline: PipelineIndex,
    now: Nanos,
) -> Contender<'a> {
    let own = &pipelines[pipeline.get()];
    let name = &*own.labels[WorkloadIndex::DIRECT].name;
    Contender {
        pipeline: (pipeline != PipelineIndex::OWN_QUEUE).then_some(name),
        threads: quota.threads(pipeline, None).now,
        queued: own.queued,
        thread_time: quota.thread_time(pipeline, now),
    }
}
