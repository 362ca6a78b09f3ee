//! A backend on loopback that answers a byte with a byte, and a client with a connection pool.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep_until};

pub const PHASE_LENGTH: Duration = Duration::from_secs(8);
/// It always has room, however slow it gets, so nothing should be refused.
pub const HEALTHY: Case = Case {
    name: "A healthy backend whose latency drifts",
    calls_per_millisecond: 1,
    phases: [phase(160, 10.0), phase(160, 50.0), phase(160, 20.0), phase(160, 80.0)],
};
pub const OVERLOADED: Case = Case {
    name: "An overloaded backend that slows down, shrinks and recovers",
    calls_per_millisecond: 2,
    phases: [phase(12, 10.0), phase(12, 30.0), phase(4, 10.0), phase(12, 10.0)],
};

/// What a backend goes through, and the traffic that it is offered.
#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub calls_per_millisecond: u32,
    pub phases: [Phase; 4],
}

impl Case {
    /// The calls a second that a perfect limit would get through.
    pub fn possible(&self, phase: &Phase) -> f64 {
        1000.0 * (phase.servers as f64 / phase.service_ms).min(self.calls_per_millisecond.into())
    }
}

const fn phase(servers: usize, service_ms: f64) -> Phase {
    Phase { servers, service_ms }
}

#[derive(Clone, Copy)]
pub struct Phase {
    pub servers: usize,
    pub service_ms: f64,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} servers, {} ms", self.servers, self.service_ms)
    }
}

struct Servers {
    began: Instant,
    phases: [Phase; 4],
    free_at: Mutex<Vec<Instant>>,
}

impl Servers {
    /// Books the server that is free soonest, and returns when the call will end.
    fn book(&self) -> Instant {
        let index = self.began.elapsed().div_duration_f64(PHASE_LENGTH) as usize;
        let phase = self.phases[index.min(self.phases.len() - 1)];
        let service = Duration::from_secs_f64(phase.service_ms / 1000.0 * (0.5 + fastrand::f64()));
        let mut free_at = self.free_at.lock().unwrap();
        let soonest = free_at[..phase.servers].iter_mut().min().expect("a phase has servers");
        *soonest = Instant::now().max(*soonest) + service;
        *soonest
    }

    async fn serve(self: Arc<Self>, mut connection: TcpStream) -> io::Result<()> {
        loop {
            let byte = connection.read_u8().await?;
            sleep_until(self.book()).await;
            connection.write_u8(byte).await?;
        }
    }
}

/// Starts the backend, which goes through `phases` from `began`.
pub async fn start(phases: [Phase; 4], began: Instant) -> io::Result<Client> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let most = phases.iter().map(|phase| phase.servers).fold(0, usize::max);
    let servers = Arc::new(Servers { began, phases, free_at: Mutex::new(vec![began; most]) });
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(Arc::clone(&servers).serve(connection));
        }
    });
    Ok(Client { address, idle: Mutex::default() })
}

pub struct Client {
    address: SocketAddr,
    idle: Mutex<Vec<TcpStream>>,
}

impl Client {
    pub async fn call(&self) -> io::Result<()> {
        let idle = self.idle.lock().unwrap().pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => TcpStream::connect(self.address).await?,
        };
        connection.write_u8(0).await?;
        connection.read_u8().await?;
        self.idle.lock().unwrap().push(connection);
        Ok(())
    }
}
