//! What each request does. The attributes say which ones block.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use workload::{pipeline_config, static_workload};

pub const SLOTS: usize = 4;
pub const QUEUE: usize = 2;

const MAX_KEYS: usize = 10_000;
const MAX_WAIT: Duration = Duration::from_secs(60);

#[pipeline_config(lane = WillBlock, max_concurrent = SLOTS, max_queue_depth = QUEUE)]
pub struct Requests;

#[static_workload(pipeline = Requests, invocation = NonBlocking, keys = ["PING", "SET"])]
struct Quick;

#[static_workload(pipeline = Requests, invocation = Blocking, keys = ["WAIT"])]
struct Waiting;

#[derive(Default)]
pub struct Store {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    values: HashMap<String, String>,
    closed: bool,
}

impl Store {
    pub fn answer(&self, verb: &str, arguments: &str) -> String {
        match (verb, arguments.split_once(' ')) {
            ("PING", _) => "PONG".to_owned(),
            ("SET", Some((key, value))) => self.set(key, value).to_owned(),
            ("WAIT", None) if !arguments.is_empty() => self.wait(arguments),
            _ => "BAD ARGUMENTS".to_owned(),
        }
    }

    /// Ends all waits, so that a shutdown need not sit them out.
    pub fn close(&self) {
        self.state.lock().unwrap().closed = true;
        self.changed.notify_all();
    }

    fn set(&self, key: &str, value: &str) -> &'static str {
        let values = &mut self.state.lock().unwrap().values;
        if values.len() == MAX_KEYS && !values.contains_key(key) {
            return "FULL";
        }
        values.insert(key.to_owned(), value.to_owned());
        self.changed.notify_all();
        "OK"
    }

    fn wait(&self, key: &str) -> String {
        let is_unset = |state: &mut State| !state.closed && !state.values.contains_key(key);
        let state = self.state.lock().unwrap();
        let (state, _) = self.changed.wait_timeout_while(state, MAX_WAIT, is_unset).unwrap();
        state.values.get(key).map_or("NONE".to_owned(), |value| format!("VALUE {value}"))
    }
}
