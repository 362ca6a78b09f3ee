//! What the submitted work does.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;
use workload::{CallContext, Error, Task, Workload};
use workload_tests::block_on;

use crate::ledger::{Audience, Inside, PANICKED, RETURNED, STARTED, Ticket};
use crate::world::{Place, World};

const MAX_DEPTH: u8 = 2;

pub fn one_in(rng: &mut Rng, count: u32) -> bool {
    rng.u32(..count) == 0
}

/// A panic that prints nothing.
fn boom() {
    std::panic::resume_unwind(Box::new("chaos"));
}

/// A value whose destructor may panic.
pub struct Bomb(bool);

impl Bomb {
    fn maybe(rng: &mut Rng) -> Self {
        Self(one_in(rng, 400))
    }

    fn defuse(mut self) {
        self.0 = false;
    }
}

impl Drop for Bomb {
    fn drop(&mut self) {
        if self.0 && !std::thread::panicking() {
            boom();
        }
    }
}

/// One submission that is about to be made.
#[derive(Clone, Copy)]
pub struct Plan {
    pub world: &'static World,
    pub place: Place,
    pub depth: u8,
    pub seed: u64,
}

struct Body {
    plan: Plan,
    ticket: Arc<Ticket>,
    /// Goes off only if the work is dropped before its end.
    bomb: Bomb,
    rng: Rng,
}

pub fn hear(ticket: &Ticket, result: Result<Bomb, Error>) {
    ticket.tell(result.map(Bomb::defuse).err());
}

impl Plan {
    fn prepare(self, audience: Audience) -> (Arc<Ticket>, Body) {
        let ticket = self.world.ledger.open(audience, self.place.has_quotas());
        let mut rng = Rng::with_seed(self.seed);
        (Arc::clone(&ticket), Body { plan: self, ticket, bomb: Bomb::maybe(&mut rng), rng })
    }

    /// Now and then with a priority and a short deadline, or with a cost.
    fn submit<R>(self, submit: impl FnOnce(&Workload) -> R) -> R {
        let handle = self.world.handle(self.place);
        if self.place.has_quotas() && self.seed % 8 == 1 {
            return submit(&handle.with_cost(self.seed % 5));
        }
        if !self.seed.is_multiple_of(64) {
            return submit(handle);
        }
        let call = CallContext::new().with_timeout(Duration::from_micros(self.seed % 499));
        submit(&handle.with_context(call.with_priority((self.seed % 3) as i32)))
    }

    pub fn execute(self) {
        let (ticket, mut body) = self.prepare(Audience::Handler);
        let (bomb, is_nosy) = (Bomb::maybe(&mut body.rng), one_in(&mut body.rng, 1000));
        let handler = move |error| {
            ticket.tell(Some(error));
            if is_nosy {
                self.world.handle(self.place).is_overloaded();
            }
            drop(bomb);
        };
        self.submit(|to| to.execute(handler, || body.as_closure().defuse()));
    }

    pub fn spawn(self, audience: Audience) -> (Arc<Ticket>, Task<Bomb>) {
        let (ticket, body) = self.prepare(audience);
        (ticket, self.submit(|to| to.spawn(|| body.as_closure())))
    }

    /// It is submitted at its first poll, which must follow.
    pub fn run(self) -> LocalBoxFuture<'static, ()> {
        let (ticket, body) = self.prepare(Audience::FutureOwner);
        let run = self.submit(|to| to.run(body.as_future()));
        Box::pin(async move { hear(&ticket, run.await) })
    }
}

#[expect(clippy::wrong_self_convention, reason = "they say what the body runs as")]
impl Body {
    fn enter(&self, is_closure: bool) -> [Option<Inside>; 4] {
        self.plan.world.enter(self.plan.place, is_closure)
    }

    fn child(&mut self) -> Option<Plan> {
        let Self { plan, rng, .. } = self;
        (plan.depth < MAX_DEPTH && one_in(rng, if plan.depth == 0 { 100 } else { 3 })).then(|| {
            Plan {
                place: plan.place.same_or_later(rng),
                depth: plan.depth + 1,
                seed: rng.u64(..),
                ..*plan
            }
        })
    }

    fn as_closure(mut self) -> Bomb {
        self.ticket.mark(STARTED);
        let mut inside = self.enter(true);
        if one_in(&mut self.rng, 2000) {
            std::thread::yield_now();
        }
        if let Some(child) = self.child() {
            drop(inside);
            if self.rng.bool() {
                // A future under a closure is a leaf: nobody could drop it to break a cycle.
                block_on(Plan { depth: MAX_DEPTH, ..child }.run());
            } else {
                let (ticket, task) = child.spawn(Audience::TaskOwner);
                hear(&ticket, if self.rng.bool() { task.wait() } else { block_on(task) });
            }
            inside = self.enter(true);
        }
        (self.end(), inside).0
    }

    async fn as_future(mut self) -> Bomb {
        self.ticket.mark(STARTED);
        let mut inside = self.enter(false);
        let mut yields = self.rng.u8(..3);
        poll_fn(|cx| match yields.checked_sub(1) {
            None => Poll::Ready(()),
            Some(left) => {
                yields = left;
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        })
        .await;
        if let Some(child) = self.child() {
            drop(inside);
            if self.rng.bool() {
                child.run().await;
            } else if !self.plan.world.may_block(child.place) {
                let (ticket, task) = child.spawn(Audience::TaskOwner);
                hear(&ticket, task.await);
            }
            inside = self.enter(false);
        }
        (self.end(), inside).0
    }

    fn end(mut self) -> Bomb {
        self.bomb.defuse();
        if one_in(&mut self.rng, 400) {
            self.ticket.mark(PANICKED);
            boom();
        }
        self.ticket.mark(RETURNED);
        Bomb::maybe(&mut self.rng)
    }
}
