//! The callers: some block, and one is an executor.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;
use std::time::{Duration, Instant};

use fastrand::Rng;
use workload_tests::{block_on, poll_once};

use crate::ledger::Audience;
use crate::work::{Plan, hear, one_in};
use crate::world::{Place, World};

/// A future is dropped after this long. It also breaks cycles between slots and lane threads.
const TIME_OUT: Duration = Duration::from_millis(20);

/// Bursts of plans for one place each, with retuning in between.
fn burst(
    world: &'static World,
    rng: &mut Rng,
    longest: usize,
) -> impl Iterator<Item = Plan> + use<> {
    if one_in(rng, 100) {
        world.meddle(rng);
    }
    let (place, count, mut rng) = (Place::any(rng), rng.usize(1..=longest), rng.fork());
    (0..count).map(move |_| {
        let place = if one_in(&mut rng, 8) { place.beside(&mut rng) } else { place };
        Plan { world, place, depth: 0, seed: rng.u64(..) }
    })
}

pub fn closures(world: &'static World, rng: &mut Rng, until: u64) {
    let mut tasks = Vec::new();
    while world.ledger.opened() < until {
        for plan in burst(world, rng, 160) {
            match rng.u32(..20) {
                0..12 => plan.execute(),
                12 => plan.spawn(Audience::Hook).1.detach(),
                13 => drop(plan.spawn(Audience::Hook)),
                _ => tasks.push(plan.spawn(Audience::TaskOwner)),
            }
        }
        tasks.retain_mut(|(ticket, task)| match rng.u32(..16) {
            0 => (task.cancel(), true).1,
            1 => {
                if let Poll::Ready(result) = poll_once(task) {
                    hear(ticket, result);
                }
                false
            }
            _ => true,
        });
        while let Some((ticket, task)) = tasks.pop() {
            hear(&ticket, if rng.bool() { task.wait() } else { block_on(task) });
        }
    }
}

pub fn futures(world: &'static World, rng: &mut Rng, until: u64) {
    let poller = workload_tests::Poller::new();
    while world.ledger.opened() < until {
        let mut futures: Vec<_> = burst(world, rng, 24).map(Plan::run).collect();
        let began = Instant::now();
        loop {
            // One waker serves them all, so a wake-up during the pass must not be forgotten.
            let mut all = std::future::poll_fn(|cx| {
                futures.retain_mut(|future| future.as_mut().poll(cx).is_pending());
                Poll::Ready(())
            });
            _ = poller.poll(&mut all);
            if futures.is_empty() {
                break;
            }
            let is_late = began.elapsed() > TIME_OUT;
            if is_late || one_in(rng, 8) {
                let future = futures.swap_remove(rng.usize(..futures.len()));
                _ = catch_unwind(AssertUnwindSafe(|| drop(future)));
            } else if !poller.is_woken() {
                std::thread::park_timeout(TIME_OUT);
            }
        }
    }
}
