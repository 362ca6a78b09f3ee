//! Plays a sample of calls through a scheduler of its own, on a manual clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use crate::call::{CallContext, CallParams};
use crate::clock::{Clock, ManualClock, Nanos, seconds};
use crate::config::{Lane, LanePlan, PipelineId, PipelinePlan, Target};
use crate::index::PipelineIndex;
use crate::report::Call;
use crate::scheduler::{Parts, Scheduler, SchedulerHandle, Slot};
use crate::waits;

/// Calls are futures here, so no lane matters.
const PIPELINE: PipelineId = PipelineId { lane: Lane::BestEffort, index: PipelineIndex::OWN_QUEUE };

/// What has become of the calls.
#[derive(Clone, Copy, Default)]
pub(super) struct Trial {
    pub(super) refused: usize,
    /// In seconds, of those that started.
    pub(super) longest_wait: f64,
    pub(super) longest_queue: usize,
}

/// `calls` are in the order of their arrival.
pub(super) fn replay(plan: PipelinePlan, calls: &[Call]) -> Trial {
    waits::unseen(|| run(Replay::new(plan, calls)))
}

fn run(mut replay: Replay<'_>) -> Trial {
    let (calls, mut arrived) = (replay.calls, 0);
    loop {
        let arrival = calls.get(arrived).map(|it| it.arrived);
        let end = replay.running.peek().map(|Reverse((at, _))| *at);
        let alarm = replay.scheduler.timer.next_due().filter(|_| replay.waiting > 0);
        let Some(next) = [arrival, end, alarm].into_iter().flatten().min() else {
            // Whatever still waits would never start.
            return Trial { refused: replay.trial.refused + replay.waiting, ..replay.trial };
        };
        replay.advance_to(next);
        if arrival == Some(next) {
            replay.arrive(arrived);
            arrived += 1;
        }
    }
}

struct Replay<'a> {
    calls: &'a [Call],
    clock: ManualClock,
    scheduler: SchedulerHandle,
    /// By the place of their call, while that waits or runs.
    slots: Vec<Option<(Slot, Waker)>>,
    /// When each ends.
    running: BinaryHeap<Reverse<(Nanos, usize)>>,
    waiting: usize,
    woken: (Sender<usize>, Receiver<usize>),
    trial: Trial,
}

struct WakeCall(usize, Sender<usize>);

impl Wake for WakeCall {
    fn wake(self: Arc<Self>) {
        let _is_over = self.1.send(self.0);
    }
}

impl<'a> Replay<'a> {
    fn new(plan: PipelinePlan, calls: &'a [Call]) -> Self {
        let (clock, mut plan) = (ManualClock::new(), Some(plan));
        let lanes = Lane::ALL
            .map(|lane| LanePlan::without_threads(lane, plan.take_if(|_| lane == PIPELINE.lane)));
        let scheduler = Scheduler::build(&lanes, Parts::bare(Clock::new(Some(clock.clone()))));
        Self {
            calls,
            clock,
            scheduler,
            slots: Vec::new(),
            running: BinaryHeap::new(),
            waiting: 0,
            woken: crossbeam_channel::unbounded(),
            trial: Trial::default(),
        }
    }

    fn advance_to(&mut self, now: Nanos) {
        self.clock.advance(Duration::from_nanos(now.saturating_sub(self.scheduler.clock.now())));
        while let Some(&Reverse((at, place))) = self.running.peek()
            && at <= now
        {
            self.running.pop();
            self.slots[place].take().into_iter().for_each(|(mut slot, _)| slot.finish());
        }
        while let Ok(place) = self.woken.1.try_recv() {
            self.poll(place);
        }
    }

    fn arrive(&mut self, place: usize) {
        let target = Target { pipeline: PIPELINE, workload: self.calls[place].workload() };
        // The caller of the advice may have a deadline.
        let slot =
            Slot::new(self.scheduler.share(), target, CallContext::detached(), CallParams::NONE);
        self.slots.push(Some((slot, Arc::new(WakeCall(place, self.woken.0.clone())).into())));
        self.waiting += 1;
        self.poll(place);
        self.trial.longest_queue = self.trial.longest_queue.max(self.waiting);
        self.advance_to(self.scheduler.clock.now());
    }

    fn poll(&mut self, place: usize) {
        let Some((slot, waker)) = self.slots[place].as_mut().filter(|it| !it.0.is_running()) else {
            return;
        };
        let Poll::Ready(result) = slot.poll_start(waker) else { return };
        let (call, now) = (self.calls[place], self.scheduler.clock.now());
        self.waiting -= 1;
        if result.is_ok() {
            self.trial.longest_wait = self.trial.longest_wait.max(seconds(now - call.arrived));
            self.running.push(Reverse((now + call.run(), place)));
        } else {
            (self.trial.refused, self.slots[place]) = (self.trial.refused + 1, None);
        }
    }
}
