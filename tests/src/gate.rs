//! Holding work still, so that a test decides when it ends.

use std::sync::{Arc, Condvar, Mutex};

use crate::PATIENCE;

/// Work waits here until the test lets it through.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    arrived: usize,
    passes: usize,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    /// Blocks until let through.
    pub fn pass(&self) {
        self.change(|state| state.arrived += 1);
        self.wait("the gate to open", |state| {
            state.passes.checked_sub(1).map(|left| state.passes = left).is_some()
        });
    }

    /// A closure that calls [`pass`](Self::pass).
    pub fn job(&self) -> impl FnOnce() + Send + 'static + use<> {
        let gate = self.clone();
        move || gate.pass()
    }

    /// Blocks until this many have arrived since the gate was made.
    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        self.wait("work to arrive at the gate", |state| state.arrived >= count);
    }

    pub fn arrivals(&self) -> usize {
        self.0.0.lock().unwrap().arrived
    }

    pub fn let_through(&self, count: usize) {
        self.change(|state| state.passes = state.passes.saturating_add(count));
    }

    pub fn open(&self) {
        self.let_through(usize::MAX);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    #[track_caller]
    fn wait(&self, what: &str, mut done: impl FnMut(&mut State) -> bool) {
        let (state, changed) = &*self.0;
        let waited = changed.wait_timeout_while(state.lock().unwrap(), PATIENCE, |it| !done(it));
        let timed_out = waited.unwrap().1.timed_out();
        assert!(!timed_out, "gave up waiting for {what}");
    }
}
