//! The burst with a thread per message, and a lock per destination.

use std::sync::{Mutex, mpsc};
use std::thread;

use crate::scenario::{DESTINATIONS, MESSAGES, Observed, Scenario, cpus};

pub fn run(scenario: &Scenario) -> Observed {
    let locks = &[(); DESTINATIONS].map(Mutex::new);
    thread::scope(|scope| {
        for _ in 0..cpus() {
            scope.spawn(|| scenario.compute());
        }
        let (agent, events) = mpsc::channel();
        scope.spawn(|| events.into_iter().for_each(|sent| scenario.react(sent)));

        let send = |destination: usize| {
            scope.spawn(move || {
                let _turn = locks[destination].lock();
                scenario.call(destination);
            });
        };
        scenario.observe(
            || (0..MESSAGES).for_each(|message| send(message % DESTINATIONS)),
            |event| agent.send(event).expect("the agent outlives its events"),
        )
    })
}
