//! Those who send requests, and what they get. Times are in seconds.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use fastrand::Rng;

use super::system::{Origin, Setup, System, Tally};
use crate::executor::{Executor, lock};
use crate::random::{exponential, uniform};

/// How long a user takes to try again.
const REACTION: Range<f64> = 0.1..1.0;

/// Requests for one route, which arrive by chance.
#[derive(Clone)]
pub(super) struct Users {
    pub(super) route: usize,
    pub(super) rate: f64,
    pub(super) span: Range<f64>,
    pub(super) is_urgent: bool,
    pub(super) retries: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Served,
    Failed,
    TimedOut,
}

/// One user, from the first try to the last.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    pub(super) route: usize,
    pub(super) origin: Origin,
    pub(super) latency: f64,
    pub(super) outcome: Outcome,
}

pub(super) fn run(setup: Setup, all: &[Users], seed: u64) -> (Vec<Visit>, Tally) {
    let (system, visits) = (System::new(setup, Executor::new(seed)), Arc::default());
    for (place, users) in all.iter().enumerate() {
        let (system, users, visits) = (Arc::clone(&system), users.clone(), Arc::clone(&visits));
        // With their own generator, the same users come under each protection.
        let mut random = Rng::with_seed(seed ^ ((place as u64 + 1) << 32));
        system.executor.clone().spawn(async move {
            system.executor.sleep(users.span.start).await;
            while system.executor.now() < users.span.end {
                system.executor.spawn(visit(
                    Arc::clone(&system),
                    users.clone(),
                    random.fork(),
                    Arc::clone(&visits),
                ));
                system.executor.sleep(exponential(&mut random) / users.rate).await;
            }
        });
    }
    system.executor.run();
    (std::mem::take(&mut *lock(&visits)), std::mem::take(&mut *lock(&system.tally)))
}

async fn visit(
    system: Arc<System>,
    Users { route, is_urgent, retries, .. }: Users,
    mut random: Rng,
    visits: Arc<Mutex<Vec<Visit>>>,
) {
    let (executor, service, path) =
        (&system.executor, system.setup.graph.routes[route].service, format!("/r{route}"));
    let first_sent = executor.now();
    for tries_left in (0..=retries).rev() {
        let origin = Origin { sent: executor.now(), is_urgent, seed: random.u64(..) };
        let response = system.send(service, &path, HeaderMap::new(), origin);
        let outcome = match executor.within(system.setup.patience, response).await {
            Some(response) if response.status().is_success() => Outcome::Served,
            Some(_) => Outcome::Failed,
            None => Outcome::TimedOut,
        };
        if outcome == Outcome::Served || tries_left == 0 {
            let (origin, latency) =
                (Origin { sent: first_sent, ..origin }, executor.now() - first_sent);
            return lock(&visits).push(Visit { route, origin, latency, outcome });
        }
        executor.sleep(uniform(&mut random, REACTION)).await;
    }
}
