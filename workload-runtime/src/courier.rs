//! Threads for user code that no user's thread is waiting to run: late error handlers, listeners,
//! hooks, and the destructors of refused work. A slow one delays no expiry and no worker.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::contain;
use crate::os::Spawner;
use crate::sync::{MODELLED, Mutex, park_timeout, thread};

const MAX_THREADS: usize = 8;
const LINGER: Duration = Duration::from_secs(1);

type Errand = Box<dyn FnOnce() + Send>;

pub(crate) struct Courier {
    /// `None` runs errands on the thread that posts them.
    spawner: Option<Spawner>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    errands: VecDeque<Errand>,
    threads: usize,
    idle: Vec<thread::Thread>,
    /// A thread is on its way to the errands, and will summon the next if it leaves any.
    summoned: bool,
}

impl Courier {
    pub(crate) fn new(spawner: Option<Spawner>) -> Arc<Self> {
        Arc::new(Self { spawner, state: Mutex::default() })
    }

    pub(crate) fn post(self: &Arc<Self>, errand: impl FnOnce() + Send + 'static) {
        self.state.lock().errands.push_back(Box::new(errand));
        self.summon();
    }

    fn summon(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.summoned || state.errands.is_empty() {
            return;
        }
        if let Some(idle) = state.idle.pop() {
            state.summoned = true;
            drop(state);
            return idle.unpark();
        }
        if state.threads == MAX_THREADS {
            return;
        }
        state.summoned = true;
        state.threads += 1;
        drop(state);

        let courier = Arc::clone(self);
        let spawn = |spawner: &Spawner| spawner.spawn("wl-courier", None, move || courier.run());
        if self.spawner.as_ref().is_none_or(|spawner| spawn(spawner).is_err()) {
            self.stand_in();
        }
    }

    /// With no thread to be had, the poster runs the errands, unless someone already does.
    fn stand_in(&self) {
        let mut state = self.state.lock();
        state.summoned = false;
        if state.threads == 1 + state.idle.len() {
            while let Some(errand) = state.errands.pop_front() {
                drop(state);
                contain::shield(errand);
                state = self.state.lock();
            }
        }
        state.threads -= 1;
    }

    fn run(self: &Arc<Self>) {
        let me = thread::current();
        let mut state = self.state.lock();
        state.summoned = false;
        let mut lingered = MODELLED;
        loop {
            if let Some(errand) = state.errands.pop_front() {
                drop(state);
                self.summon();
                contain::shield(errand);
                lingered = MODELLED;
                state = self.state.lock();
            } else if lingered {
                state.threads -= 1;
                return;
            } else {
                state.idle.push(me.clone());
                drop(state);
                park_timeout(LINGER);
                state = self.state.lock();
                let still_idle = state.idle.iter().position(|idle| idle.id() == me.id());
                lingered = still_idle.is_some();
                match still_idle {
                    Some(index) => drop(state.idle.remove(index)),
                    None => state.summoned = false,
                }
            }
        }
    }
}
