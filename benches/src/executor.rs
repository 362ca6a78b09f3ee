//! One thread's tasks and timers, under a manual clock. Times are in seconds.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{Either, select};
use tokio::sync::oneshot;
use workload::ManualClock;

/// The clock stops at least this often, for the library's timers.
const TICK: u64 = 1_000_000;

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Clone)]
pub(crate) struct Executor {
    state: Arc<Mutex<State>>,
    woken: Arc<Mutex<VecDeque<usize>>>,
    clock: ManualClock,
}

struct State {
    now: u64,
    timers: BTreeMap<(u64, u64), oneshot::Sender<()>>,
    timers_set: u64,
    spawned: Vec<Task>,
    random: Rng,
}

struct Signal {
    task: usize,
    woken: Arc<Mutex<VecDeque<usize>>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("the simulation does not panic")
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        lock(&self.woken).push_back(self.task);
    }
}

impl Executor {
    pub(crate) fn new(seed: u64) -> Self {
        // The library draws its tickets and its jitter from the thread's generator.
        fastrand::seed(seed);
        let (timers, spawned, random) = (BTreeMap::new(), Vec::new(), Rng::with_seed(!seed));
        let state = Arc::new(Mutex::new(State { now: 0, timers, timers_set: 0, spawned, random }));
        Self { state, woken: Arc::default(), clock: ManualClock::new() }
    }

    pub(crate) fn clock(&self) -> &ManualClock {
        &self.clock
    }

    pub(crate) fn now(&self) -> f64 {
        lock(&self.state).now as f64 * 1e-9
    }

    pub(crate) fn draw<T>(&self, draw: impl FnOnce(&mut Rng) -> T) -> T {
        draw(&mut lock(&self.state).random)
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        lock(&self.state).spawned.push(Box::pin(task));
    }

    pub(crate) async fn sleep(&self, time: f64) {
        let (ring, has_rung) = oneshot::channel();
        {
            let State { now, timers, timers_set, .. } = &mut *lock(&self.state);
            *timers_set += 1;
            timers.insert((*now + (time * 1e9) as u64, *timers_set), ring);
        }
        let _ = has_rung.await;
    }

    pub(crate) async fn within<F: Future>(&self, time: f64, future: F) -> Option<F::Output> {
        match select(std::pin::pin!(future), std::pin::pin!(self.sleep(time))).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    /// Until no task is left.
    pub(crate) fn run(&self) {
        let mut tasks = slab::Slab::<(Task, Waker)>::new();
        loop {
            let spawned = std::mem::take(&mut lock(&self.state).spawned);
            for task in spawned {
                let waker = Waker::from(Arc::new(Signal {
                    task: tasks.vacant_key(),
                    woken: Arc::clone(&self.woken),
                }));
                waker.wake_by_ref();
                tasks.insert((task, waker));
            }
            let next = lock(&self.woken).pop_front();
            match next {
                // A late wake-up may reach the task that has taken this one's place, which does no harm.
                Some(key) => {
                    let Some((task, waker)) = tasks.get_mut(key) else { continue };
                    if task.as_mut().poll(&mut Context::from_waker(waker)).is_ready() {
                        drop(tasks.remove(key));
                    }
                }
                None if tasks.is_empty() => return,
                None => self.advance(),
            }
        }
    }

    fn advance(&self) {
        let mut state = lock(&self.state);
        while let Some(abandoned) = state.timers.first_entry().filter(|it| it.get().is_closed()) {
            abandoned.remove();
        }
        let before = state.now;
        let due = state
            .timers
            .first_entry()
            .filter(|it| it.key().0 <= before + TICK)
            .map(|it| it.remove_entry());
        state.now = due.as_ref().map_or(before + TICK, |((at, _), _)| *at);
        let step = Duration::from_nanos(state.now - before);
        drop(state);
        self.clock.advance(step);
        due.map(|(_, ring)| ring.send(()));
    }
}
