//! One set-up under load: its server on loopback, its clients, and what they saw.

use std::io;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use workload_examples::load::{Generator, Tally, Traffic};

pub const CLIENT_TIMEOUT: Duration = Duration::from_millis(250);
const WARM_UP: Duration = Duration::from_secs(1);
const TURN: Duration = Duration::from_secs(2);
const ROUNDS: usize = 3;

pub struct Trial {
    pub name: &'static str,
    pub tallies: [Tally; 2],
    /// To the last answer of each turn, so that emptying a queue is no free goodput.
    pub elapsed: Duration,
    clients: Generator,
    _server: Runtime,
}

impl Trial {
    pub fn start(name: &'static str, app: Router) -> io::Result<Self> {
        let server = Runtime::new()?;
        let listener = server.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let clients = Generator::new(listener.local_addr()?.port(), CLIENT_TIMEOUT)?;
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        server.spawn(axum::serve(listener, app).into_future());
        let (tallies, elapsed) = Default::default();
        Ok(Self { name, tallies, elapsed, clients, _server: server })
    }
}

/// Taking turns spreads any drift of the machine over all the set-ups.
pub fn take_turns(trials: &mut [Trial], traffic: &[Traffic; 2]) {
    for trial in &*trials {
        trial.clients.offer(traffic, WARM_UP);
    }
    for _ in 0..ROUNDS {
        for trial in &mut *trials {
            let began = Instant::now();
            let turn = trial.clients.offer(traffic, TURN);
            trial.elapsed += began.elapsed();
            trial.tallies.iter_mut().zip(&turn).for_each(|(total, turn)| total.absorb(turn));
        }
    }
}
