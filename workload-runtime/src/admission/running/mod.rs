//! The work of a pipeline that has its slot, with its loans and its time-outs.
//!
//! Where a step is told that its work `IS_PLAIN`, as `fast_paths` defines that, it is compiled without what only
//! other work needs.

mod loans;
mod streams;
mod timeouts;
mod yields;

use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::entry::{Entry, EntryState, List};
use super::request::{Kind, Request, Start};
use super::{Section, Shared};
use crate::clock::{Nanos, seconds};
use crate::config::PipelinePlan;
use crate::error::Limit;
use crate::fingerprint::Reply;
use crate::index::{EntryKey, PartitionKey};
use crate::judgement::{Downstream, Judgement, Outcome, RunReport};
use crate::limits::{FinishedRun, Grant, LimitKind, LimitScope, Outlook, SlotUse};
use crate::report::{Forecast, Reason};
use crate::task::{Lineage, LinkId};
use loans::Loans;
pub(super) use loans::{Lenders, Need};
pub(super) use timeouts::RateTurn;
use timeouts::Timeouts;
use yields::Yields;

/// A failure after this part of the caller's time is taken for that running out. Whoever enforces a
/// deadline may keep a margin.
const MOST_OF_TIME: f64 = 0.8;

#[derive(Default)]
pub(super) struct Running {
    by_age: List,
    /// How many futures with a slot are polled by a `process` stream.
    streamed: usize,
    loans: Loans,
    timeouts: Timeouts,
    yields: Yields,
}

impl Running {
    /// Work that is running keeps the time-out that it started with.
    pub(super) fn tune(&mut self, plan: &PipelinePlan) {
        self.timeouts.tune(plan);
        self.loans.retuned();
    }

    /// Other limits are active or observed now.
    pub(super) fn catch_up(&self, p: &mut Shared, now: Nanos) {
        for key in Vec::from_iter(self.by_age.iter(&p.entries)) {
            let entry = &mut p.entries[key];
            p.limits.catch_up(&entry.request.claim(), &mut entry.grant, now);
        }
    }

    #[inline]
    pub(super) fn by_age(&self) -> &List {
        &self.by_age
    }

    #[inline]
    pub(super) fn loans(&self) -> &Loans {
        &self.loans
    }

    #[inline]
    pub(super) fn loans_mut(&mut self) -> &mut Loans {
        &mut self.loans
    }

    /// Whether no loan is out or wanted, and no stream polls any of it.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.streamed == 0 && self.loans.is_idle()
    }

    /// Whether a request for this partition gives its executor a turn before it starts.
    #[inline]
    pub(super) fn must_yield(&self, partition: PartitionKey) -> bool {
        self.yields.is_due(partition)
    }

    /// The work that shares this limit with a request and has a slot, the newest first.
    pub(super) fn holders<'a>(
        &self,
        p: &'a Shared,
        kind: LimitKind,
        request: &Request,
    ) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let subject = kind.scope().subject(&request.claim());
        let shares = move |it: &&Entry| kind.scope().subject(&it.request.claim()) == subject;
        self.by_age.newest_first(&p.entries).filter(shares)
    }

    #[inline(always)]
    pub(super) fn acquire<const IS_PLAIN: bool>(
        &mut self,
        p: &mut Shared,
        key: EntryKey,
        mut grant: Grant,
        now: Nanos,
    ) {
        if !IS_PLAIN && p.limits.observes_any() {
            grant = self.forecast(p, key, grant, now);
        }
        let entry = &mut p.entries[key];
        (entry.grant, entry.state, entry.granted, entry.started) =
            (grant, EntryState::Ready, now, now);
        p.limits.acquire(&entry.request.claim_as::<IS_PLAIN>(), grant.known_as::<IS_PLAIN>(), now);
        if let Some(attempt) = entry.request.call.attempt().filter(|_| !IS_PLAIN)
            && let Some((controller, route)) = p.limits.route(entry.request.partition)
        {
            attempt.count_in(controller.downstream_waits(route));
        }
        self.streamed += usize::from(!IS_PLAIN && entry.request.call.consumer().is_some());
        self.by_age.push(&mut p.entries, key);
    }

    #[cold]
    fn forecast(&self, p: &mut Shared, key: EntryKey, mut grant: Grant, now: Nanos) -> Grant {
        let (entry, outlook) = (&p.entries[key], self.outlook(p, key, now));
        let (request, on_arrival) =
            (&entry.request, entry.extras.as_ref().and_then(|it| it.prospect));
        if let Some(forecast) = p.limits.forecast(&request.claim(), &mut grant, outlook, on_arrival)
        {
            p.counters.forecast(request.workload, forecast, now);
        }
        if p.limits.plan().is_observed {
            p.counters.waited_observed(request.since, now);
        }
        grant
    }

    /// Work of an observed pipeline must wait for a limit that is in force. It is judged now, since its backlog has
    /// no bound, and so its start says little of its arrival.
    #[cold]
    pub(super) fn forecast_wait(&self, p: &mut Shared, key: EntryKey, by: Limit, now: Nanos) {
        let (outlook, entry) = (self.outlook(p, key, now), &mut p.entries[key]);
        if let Some(forecast) = p.limits.forecast_wait(&entry.request.claim(), by, outlook) {
            p.counters.forecast(entry.request.workload, forecast, now);
            entry.extras().prospect = Some(forecast);
        }
    }

    fn outlook(&self, p: &Shared, key: EntryKey, now: Nanos) -> Outlook {
        let Request { workload, deadline, .. } = p.entries[key].request;
        // While nothing ends, the stall is all there is to go by.
        let stall = self.by_age.oldest().map_or(0, |oldest| {
            now.saturating_sub(p.entries[oldest].granted.max(p.counters.last_end()))
        });
        Outlook { now, deadline, run: p.counters.time_for(Some(workload), 0, 1).max(stall) }
    }

    /// Another closure has taken over the entry, and its slot.
    #[inline(always)]
    pub(super) fn renew(&mut self, p: &mut Shared, key: EntryKey) {
        if self.by_age.newest() != Some(key) {
            self.by_age.remove(&mut p.entries, key);
            self.by_age.push(&mut p.entries, key);
        }
    }

    #[inline(always)]
    pub(super) fn start<const IS_PLAIN: bool>(
        &self,
        p: &mut Shared,
        s: &mut Section,
        key: EntryKey,
    ) {
        let entry = &mut p.entries[key];
        (entry.state, entry.started) = (EntryState::Running, s.now);
        let (request, is_permit) = (&entry.request, !IS_PLAIN && entry.request.is_permit());
        if !is_permit {
            p.limits.start(
                &request.claim_as::<IS_PLAIN>(),
                entry.grant.known_as::<IS_PLAIN>(),
                s.now,
            );
        }
        let waited = if is_permit { entry.granted } else { s.now } - request.since;
        match entry.is_timed {
            true => p.counters.started(request.workload, waited, s.now),
            false => p.counters.started_untimed(request.workload),
        }
        if let Some(closure) = entry.closure.filter(|_| !IS_PLAIN) {
            s.lane().start(closure);
        }
    }

    /// Tells the counters and the limits how running work has gone.
    #[inline(always)]
    pub(super) fn conclude<const IS_PLAIN: bool>(
        &mut self,
        p: &mut Shared,
        s: &mut Section,
        key: EntryKey,
        mut report: RunReport,
        reason: Reason,
    ) {
        let Entry { request, started, is_timed, is_counted, grant, was_answered, .. } =
            &mut p.entries[key];
        let (started, workload) = (*started, request.workload);
        let is_learnt =
            !IS_PLAIN && p.limits.learns_from(workload) && (*is_timed || !report.is_success());
        if *is_timed || is_learnt || !p.counters.ran_briefly(workload, started, &p.clock) {
            s.read_clock(&p.clock);
            p.counters.ran(workload, started, s.now, *is_timed);
            if !IS_PLAIN && self.timeouts.would_have_passed(workload, s.now - started) {
                p.counters.forecast(workload, Forecast::TimedOut, s.now);
            }
        }
        let caller = request.caller::<IS_PLAIN>(&p.limits);
        p.counters.used(reason, caller, s.now);
        if IS_PLAIN || *is_counted {
            p.counters.ended::<IS_PLAIN>(reason, caller, s.now);
        }
        if is_learnt {
            // That service refuses some requests and serves others, so holding any back here would only lose more.
            let was_refused = report.downstream == Downstream::Refused
                && reason == Reason::Completed
                && !report.is_success();
            if was_refused {
                report.judgement = Some(Judgement::Inconclusive);
            }
            if let Some(rank) = request.rank().filter(|_| was_refused || report.is_success()) {
                p.limits.tell_route(request.partition, |it, route| {
                    it.heard(route, rank, was_refused, seconds(s.now))
                });
            }
            let time = request.deadline.saturating_sub(started) as f64;
            if reason == Reason::Completed
                && matches!(report.judgement(), Judgement::Is(Outcome::Failure | Outcome::Overload))
                && (s.now - started) as f64 >= MOST_OF_TIME * time
            {
                report.judgement = Some(Judgement::CutShort);
            }
            *was_answered = report.judgement() != Judgement::CutShort;
            let run = FinishedRun { started, ended: s.now, report };
            p.limits.learn(&request.claim(), *grant, &run, &mut s.effects);
        }
        if !matches!(report.downstream, Downstream::Unknown | Downstream::Served) {
            p.counters.called_own_service();
        }
        if let Downstream::Served | Downstream::ServedAdaptively = report.downstream
            && let Some(call) = request.claim().outbound
        {
            p.limits.hear(request.partition, call, Reply::Served, s.now);
        }
        self.note_polls(request.partition, report.busy_micros());
    }

    /// A request has been in its polls for so long, if they were timed.
    #[inline(always)]
    pub(super) fn note_polls(&mut self, partition: PartitionKey, busy_micros: Option<u32>) {
        if let Some(micros) = busy_micros {
            self.yields.record(partition, micros);
        }
    }

    /// Takes in an entry whose slot is counted already.
    pub(super) fn adopt(&mut self, p: &mut Shared, key: EntryKey, grant: Grant, started: Nanos) {
        let entry = &mut p.entries[key];
        (entry.grant, entry.state, entry.granted, entry.started) =
            (grant, EntryState::Running, started, started);
        self.by_age.push(&mut p.entries, key);
    }

    /// Gives back an entry's slots, and its thread.
    #[inline(always)]
    pub(super) fn release<const IS_PLAIN: bool>(
        &mut self,
        p: &mut Shared,
        s: &mut Section,
        key: EntryKey,
    ) {
        self.by_age.remove(&mut p.entries, key);
        if !IS_PLAIN {
            let id = p.work_id(key);
            self.loans.end(&mut p.entries, id);
        }
        let &Entry { ref request, state, granted, started, was_answered, grant, closure, .. } =
            &p.entries[key];
        let grant = grant.known_as::<IS_PLAIN>();
        if grant.has_met(LimitKind::Route) {
            s.read_clock(&p.clock);
        }
        let has_yielded = request.start == Start::AfterTurn && state == EntryState::Running;
        let used = SlotUse {
            granted,
            time_allowed: request.time_allowed(),
            executor_delay: has_yielded.then(|| started - granted),
            was_answered,
        };
        p.limits.release(&request.claim_as::<IS_PLAIN>(), grant, used, s.now);
        if !IS_PLAIN {
            self.streamed -= usize::from(request.call.consumer().is_some());
            self.loans.released(request);
            if let Some(closure) = closure {
                s.lane().end(closure);
            }
        }
    }

    /// The nearest of these waiters that hold what the request needs, and the links that lead to them.
    pub(super) fn find_lenders(
        &self,
        p: &Shared,
        s: &mut Section,
        request: &Request,
        waiters: &Lineage,
    ) -> (Lenders, SmallVec<[LinkId; 1]>) {
        let (mut lenders, is_closure) = (Lenders::default(), request.kind == Kind::Closure);
        let links = waiters.visit_waiting(p.id, |holder| {
            if let Some((id, its)) = p.find_request(holder.id) {
                let shares =
                    |it: &LimitScope| it.subject(&its.claim()) == it.subject(&request.claim());
                for scope in LimitScope::ALL.into_iter().filter(shares) {
                    lenders.of_scope[scope as usize].get_or_insert(id);
                }
            }
            if is_closure && holder.id.pipeline.lane == p.id.lane && s.lane().holds_thread(holder) {
                lenders.of_thread.get_or_insert(holder);
            }
            match lenders.of_scope.contains(&None) || (is_closure && lenders.of_thread.is_none()) {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            }
        });
        (lenders, links)
    }
}
