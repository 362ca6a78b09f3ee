//! The threads that join a member to its store. Only the member's own thread keeps time, and it never
//! waits for the network.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::{Answer, Call, Member, SCRIPT};
use crate::lease::PATIENCE;
use crate::os::Spawner;
use crate::scheduler::FleetEvent;
use crate::store::{Address, Store};

/// How often the thread of calls has failed, so that the thread of hints connects anew too.
type Failures = AtomicU64;

/// They end when the member is done.
pub(crate) fn start(
    mut member: Member,
    address: &Address,
    events: &Sender<FleetEvent>,
    spawner: &Spawner,
) -> io::Result<()> {
    let (calls, to_make) = crossbeam_channel::unbounded();
    let failures = Arc::new(Failures::new(0));
    let (store, channel, hints) = (Store::new(address, SCRIPT), member.channel(), events.clone());
    let watched = Arc::downgrade(&failures);
    spawner.spawn("wl-fleet-hints", None, move || {
        let count = || watched.upgrade().map(|failures| failures.load(Ordering::Relaxed));
        while let Some(before) = count() {
            let hinted = |key| drop(hints.send(FleetEvent::Hint(key)));
            if store.listen(&channel, hinted, || count() == Some(before)).is_err() {
                std::thread::sleep(Duration::from_nanos(PATIENCE / 2));
            }
        }
    })?;
    let (store, outcomes) = (Store::new(address, SCRIPT), events.clone());
    spawner
        .spawn("wl-fleet-calls", None, move || make_calls(store, &to_make, &outcomes, &failures))?;
    spawner.spawn("wl-fleet", None, move || {
        loop {
            member.step().into_iter().for_each(|call| drop(calls.send((Instant::now(), call))));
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
    failures: &Failures,
) {
    // The member has given up on older ones.
    let is_fresh = |(made, _): &(Instant, Call)| made.elapsed() < Duration::from_nanos(PATIENCE);
    for (_, Call { key, arguments, seq }) in calls.iter().filter(is_fresh) {
        let parse =
            |reply: String| Answer::parse(&reply).ok_or_else(|| "a malformed reply".to_owned());
        let outcome = store.call(&key, &arguments).and_then(parse);
        failures.fetch_add(outcome.is_err().into(), Ordering::Relaxed);
        let _ = outcomes.send(FleetEvent::Outcome(key, seq, outcome));
    }
}
