//! The threads that join a member to its store. Only the member's own thread keeps time, and it never
//! waits for the network.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::lease::Answer;
use super::link::FleetEvent;
use super::{Call, Member, SCRIPT};
use crate::fleet::lease::PATIENCE;
use crate::fleet::store::{Address, Store};
use crate::os::Spawner;

/// How often a thread of calls has had to connect anew, so that the thread of hints does too.
type Reconnections = AtomicU64;

/// The threads of calls. The keys of a Cluster have one each, so that a node that is frozen holds up only its own.
struct Callers {
    address: Address,
    outcomes: Sender<FleetEvent>,
    reconnections: Arc<Reconnections>,
    spawner: Spawner,
    by_key: HashMap<Option<Arc<str>>, Sender<(Instant, Call)>>,
}

impl Callers {
    fn send(&mut self, call: Call) {
        let key = self.address.is_cluster().then(|| Arc::clone(&call.key));
        let started = match self.by_key.get(&key) {
            Some(calls) => Ok(calls.clone()),
            None => self.start().inspect(|calls| drop(self.by_key.insert(key, calls.clone()))),
        };
        match started {
            Ok(calls) => drop(calls.send((Instant::now(), call))),
            Err(error) => {
                let failure = Err(format!("no thread from the OS: {error}"));
                drop(self.outcomes.send(FleetEvent::Outcome(call.key, call.seq, failure)));
            }
        }
    }

    fn start(&self) -> io::Result<Sender<(Instant, Call)>> {
        let (calls, to_make) = crossbeam_channel::unbounded();
        let (store, outcomes) = (Store::new(&self.address, SCRIPT), self.outcomes.clone());
        let reconnections = Arc::clone(&self.reconnections);
        let make = move || make_calls(store, &to_make, &outcomes, &reconnections);
        self.spawner.spawn("wl-fleet-calls", None, make).map(|()| calls)
    }
}

/// They end when the member is done.
pub(crate) fn start(
    mut member: Member,
    address: &Address,
    events: &Sender<FleetEvent>,
    spawner: &Spawner,
) -> io::Result<()> {
    let reconnections = Arc::new(Reconnections::new(0));
    let (mut store, channel, hints) =
        (Store::new(address, SCRIPT), member.channel(), events.clone());
    let watched = Arc::downgrade(&reconnections);
    spawner.spawn("wl-fleet-hints", None, move || {
        let count = || watched.upgrade().map(|count| count.load(Ordering::Relaxed));
        while let Some(before) = count() {
            let hinted = |key| drop(hints.send(FleetEvent::Hint(key)));
            if store.listen(&channel, hinted, || count() == Some(before)).is_err() {
                std::thread::sleep(Duration::from_nanos(PATIENCE / 2));
            }
        }
    })?;
    let (address, outcomes, by_key) = (address.clone(), events.clone(), HashMap::new());
    let mut callers =
        Callers { address, outcomes, reconnections, spawner: spawner.clone(), by_key };
    spawner.spawn("wl-fleet", None, move || {
        loop {
            member.step().into_iter().for_each(|call| callers.send(call));
            if member.is_done() {
                return;
            }
            member.wait();
        }
    })
}

fn make_calls(
    mut store: Store,
    calls: &Receiver<(Instant, Call)>,
    outcomes: &Sender<FleetEvent>,
    reconnections: &Reconnections,
) {
    // The member has given up on older ones.
    let is_fresh = |(made, _): &(Instant, Call)| made.elapsed() < Duration::from_nanos(PATIENCE);
    for (_, Call { key, arguments, seq }) in calls.iter().filter(is_fresh) {
        let parse =
            |reply: String| Answer::parse(&reply).ok_or_else(|| "a malformed reply".to_owned());
        let before = store.connections_made().max(1);
        let outcome = store.call(&key, &arguments).and_then(parse);
        reconnections.fetch_add((store.connections_made() > before).into(), Ordering::Relaxed);
        let _ = outcomes.send(FleetEvent::Outcome(key, seq, outcome));
    }
}
