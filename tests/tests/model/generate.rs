//! Random steps that make sense in the state that has been reached.

use fastrand::Rng;
use workload::{QueueDiscipline, WhenFull};

use crate::reference::Model;
use crate::step::{Id, Limits, Request, State, Step};

pub struct Generator {
    rng: Rng,
    queue: QueueDiscipline,
    /// Only closures with no parent and no deadline, which take the scheduler's short cuts.
    mostly_plain: bool,
}

impl Generator {
    pub fn new(seed: u64, queue: QueueDiscipline) -> Self {
        Self { rng: Rng::with_seed(seed), queue, mostly_plain: seed % 4 == 3 }
    }

    pub fn limits(&mut self) -> Limits {
        let (rng, unqueued) = (&mut self.rng, self.queue == QueueDiscipline::Unqueued);
        let modes = [WhenFull::Reject, WhenFull::Block, WhenFull::DropOldest];
        let depth = if unqueued { 0 } else { rng.usize(..=6) };
        Limits {
            slots: rng.usize(1..=4),
            threads: [1, 2, 3, 9, 9][rng.usize(..5)],
            workloads: [9, rng.usize(1..=3), rng.usize(1..=2)],
            per_tenant: (self.queue == QueueDiscipline::Fair && rng.bool())
                .then(|| rng.usize(1..=2)),
            depth,
            when_full: modes[rng.usize(..modes.len() - usize::from(depth == 0))],
            max_latency: rng.bool().then(|| rng.u32(1..=8)),
        }
    }

    pub fn step(&mut self, model: &Model) -> Step {
        loop {
            let step = match self.rng.u32(..200) {
                0..60 => self.submit(model, None),
                60..100 if self.is_unusual() => {
                    let parent = self.rng.choice(model.ids(State::Running));
                    parent.and_then(|parent| self.submit(model, Some(parent)))
                }
                100..135 => self.rng.choice(can_end(model)).map(Step::Finish),
                135..140 => self.rng.choice(can_end(model)).map(Step::Panic),
                140..150 => self.rng.choice(model.ids(State::Waiting)).map(Step::Cancel),
                150..155 => {
                    let id = self.rng.choice(can_end(model));
                    id.filter(|id| !model.works[*id].request.is_closure).map(Step::Cancel)
                }
                155..185 => Some(Step::Tick),
                185..197 => {
                    let (limits, paused) = (self.limits(), self.rng.u32(..8) == 0);
                    Some(Step::Retune(if paused {
                        Limits { threads: 0, ..limits }
                    } else {
                        limits
                    }))
                }
                199 if model.works.len() > 12 => Some(Step::ShutDown(self.rng.u32(..4))),
                _ => None,
            };
            if let Some(step) = step {
                return step;
            }
        }
    }

    /// A step towards having no work left.
    pub fn wind_down(&mut self, model: &Model) -> Option<Step> {
        let finish = self.rng.choice(can_end(model)).map(Step::Finish);
        finish.or_else(|| model.ids(State::Waiting).pop().map(Step::Cancel))
    }

    fn is_unusual(&mut self) -> bool {
        !self.mostly_plain || self.rng.u32(..10) == 0
    }

    fn submit(&mut self, model: &Model, parent: Option<Id>) -> Option<Step> {
        if model.ids(State::Waiting).len() > 8 {
            return None;
        }
        let would_block = model.limits.when_full == WhenFull::Block && !model.has_room();
        let is_future = would_block || (self.is_unusual() && self.rng.bool());
        let has_deadline = self.is_unusual() && self.rng.u32(..6) == 0;
        Some(Step::Submit(Request {
            parent,
            is_closure: !is_future,
            workload: self.rng.usize(..3),
            tenant: self.rng.u8(..3),
            priority: self.rng.i32(-1..=1),
            timeout: has_deadline.then(|| self.rng.u32(..5)),
        }))
    }
}

/// Running work with no descendant that still waits.
fn can_end(model: &Model) -> Vec<Id> {
    let waiting = model.ids(State::Waiting);
    let mut running = model.ids(State::Running);
    running.retain(|id| !waiting.iter().any(|other| model.ancestors(*other).any(|it| it == *id)));
    running
}
