//! Alarms, rung by one thread that exists only while there are any.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::clock::{Clock, Follower, Nanos};
use crate::contain;
use crate::os::Spawner;
use crate::sync::{Mutex, park_timeout, per_thread, thread};

/// How long the thread outlives the last alarm.
const LINGER: Duration = Duration::from_secs(2);

per_thread! {
    /// The timer that this thread is ringing. It will see to a new alarm that is due already.
    static RINGING: Cell<*const Timer> = Cell::new(std::ptr::null());
}

type Ring = Box<dyn FnOnce() + Send>;

/// Names an alarm, which is set for at most one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AlarmId {
    number: u64,
    /// It starts a user's job, and so ends with the manager's service.
    is_schedule: bool,
}

pub(crate) struct Timer {
    clock: Clock,
    spawner: Spawner,
    state: Mutex<Alarms>,
    /// Held while the thread is started, so that nobody relies on one that the OS then refuses.
    starting: Mutex<()>,
}

#[derive(Default)]
struct Alarms {
    by_time: BTreeMap<(Nanos, AlarmId), Ring>,
    times: BTreeMap<AlarmId, Nanos>,
    ids: u64,
    has_thread: bool,
    sleeper: Option<thread::Thread>,
}

impl Alarms {
    fn remove(&mut self, id: AlarmId) -> Option<Ring> {
        let at = self.times.remove(&id)?;
        self.by_time.remove(&(at, id))
    }

    fn next(&self) -> Option<(Nanos, AlarmId)> {
        self.by_time.first_key_value().map(|(key, _)| *key)
    }
}

impl Timer {
    pub(crate) fn new(clock: Clock, spawner: Spawner) -> Arc<Self> {
        let timer =
            Arc::new(Self { clock, spawner, state: Mutex::default(), starting: Mutex::default() });
        if let Some(clock) = timer.clock.manual() {
            clock.add_follower(Arc::<Self>::downgrade(&timer));
        }
        timer
    }

    pub(crate) fn next_due(&self) -> Option<Nanos> {
        self.state.lock().next().map(|(at, _)| at)
    }

    pub(crate) fn new_alarm(&self) -> AlarmId {
        let mut state = self.state.lock();
        state.ids += 1;
        AlarmId { number: state.ids, is_schedule: false }
    }

    pub(crate) fn new_schedule(&self) -> AlarmId {
        AlarmId { is_schedule: true, ..self.new_alarm() }
    }

    /// Rings every schedule early, so that each finds its manager out of service and lets go.
    pub(crate) fn end_schedules(&self) {
        let ids = Vec::from_iter(self.state.lock().times.keys().copied());
        for id in ids.into_iter().filter(|id| id.is_schedule) {
            self.take(id).into_iter().for_each(contain::shield);
        }
    }

    /// Sets the alarm, unless it is set for earlier. Call it with no lock held.
    ///
    /// On an error the alarm is set, but rings only once a later call has got a thread.
    pub(crate) fn set(
        self: &Arc<Self>,
        id: AlarmId,
        at: Nanos,
        ring: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let mut state = self.state.lock();
        let mut replaced = None;
        if state.times.get(&id).is_none_or(|&set| at < set) {
            replaced = state.remove(id);
            state.times.insert(id, at);
            state.by_time.insert((at, id), Box::new(ring));
        }
        let sleeper = if state.next() == Some((at, id)) { state.sleeper.take() } else { None };
        drop((state, replaced));

        if self.clock.manual().is_some() {
            // The clock may have passed `at` while the caller was working it out.
            if at <= self.clock.now() && RINGING.with(Cell::get) != std::ptr::from_ref(&**self) {
                self.ring_due();
            }
        } else if let Some(sleeper) = sleeper {
            sleeper.unpark();
        } else {
            return self.ensure_thread();
        }
        Ok(())
    }

    fn ensure_thread(self: &Arc<Self>) -> io::Result<()> {
        let _starting = self.starting.lock();
        if std::mem::replace(&mut self.state.lock().has_thread, true) {
            return Ok(());
        }
        let timer = Arc::clone(self);
        let started = self.spawner.spawn("wl-timer", None, move || timer.run());
        started.inspect_err(|_| self.state.lock().has_thread = false)
    }

    pub(crate) fn cancel(&self, id: AlarmId) {
        self.take(id);
    }

    fn take(&self, id: AlarmId) -> Option<Ring> {
        let mut state = self.state.lock();
        let ring = state.remove(id);
        let sleeper = if state.times.is_empty() { state.sleeper.take() } else { None };
        drop(state);
        if let Some(sleeper) = sleeper {
            sleeper.unpark();
        }
        ring
    }

    fn ring_due(&self) {
        loop {
            let now = self.clock.now();
            let mut state = self.state.lock();
            let due = state.next().filter(|(at, _)| *at <= now);
            let Some(ring) = due.and_then(|(_, id)| state.remove(id)) else { return };
            drop(state);
            let outer = RINGING.with(|ringing| ringing.replace(self));
            contain::shield(ring);
            RINGING.with(|ringing| ringing.set(outer));
        }
    }

    fn run(&self) {
        let mut lingered = false;
        loop {
            let mut state = self.state.lock();
            let next = state.next();
            if next.is_none() && lingered {
                (state.has_thread, state.sleeper) = (false, None);
                return;
            }
            lingered = next.is_none();
            state.sleeper = Some(thread::current());
            drop(state);
            let until = |(at, _): (Nanos, _)| at.saturating_sub(self.clock.now());
            park_timeout(next.map(until).map_or(LINGER, Duration::from_nanos));
            self.ring_due();
        }
    }
}

impl Follower for Timer {
    fn clock_moved(&self) {
        self.ring_due();
    }
}
