//! A backend on loopback that answers a byte with a byte, and a client with a connection pool.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep_until};

pub const PHASE_LENGTH: Duration = Duration::from_secs(12);
pub const PHASES: [Phase; 4] = [
    Phase { servers: SERVERS, service_ms: 10.0 },
    Phase { servers: SERVERS, service_ms: 30.0 },
    Phase { servers: 4, service_ms: 10.0 },
    Phase { servers: SERVERS, service_ms: 10.0 },
];
const SERVERS: usize = 12;

#[derive(Clone, Copy)]
pub struct Phase {
    pub servers: usize,
    pub service_ms: f64,
}

impl Phase {
    /// In calls a second.
    pub fn capacity(&self) -> f64 {
        self.servers as f64 * 1000.0 / self.service_ms
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} servers, {} ms", self.servers, self.service_ms)
    }
}

struct Servers {
    began: Instant,
    free_at: Mutex<[Instant; SERVERS]>,
}

impl Servers {
    /// Books the server that is free soonest, and returns when the call will end.
    fn book(&self) -> Instant {
        let index = self.began.elapsed().div_duration_f64(PHASE_LENGTH) as usize;
        let phase = PHASES[index.min(PHASES.len() - 1)];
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

/// Starts the backend, which goes through [`PHASES`] from `began`.
pub async fn start(began: Instant) -> io::Result<Client> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let servers = Arc::new(Servers { began, free_at: Mutex::new([began; SERVERS]) });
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
