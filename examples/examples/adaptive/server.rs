//! A server on loopback, with the first core to itself. The clients have the last.

use std::io;
use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::Duration;

use axum::serve::ListenerExt;
use core_affinity::CoreId;
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};
use workload_examples::load::{Generator, Log, Protocol, Traffic};

use crate::setups::Setup;
use crate::shapes::Shape;

const CLIENT_TIMEOUT: Duration = Duration::from_millis(250);

static CORES: LazyLock<Vec<CoreId>> =
    LazyLock::new(|| core_affinity::get_core_ids().unwrap_or_default());

/// Threads that this one starts inherit that.
pub fn pin_clients() {
    CORES.last().map(|core| core_affinity::set_for_current(*core));
}

#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub shape: Shape,
    pub protocol: Protocol,
    /// The executor's, which share the server's core.
    pub threads: usize,
}

impl Site {
    /// Returns the server and its port.
    pub fn start(self, setup: Setup) -> io::Result<(Runtime, u16)> {
        let pin = || _ = CORES.first().map(|core| core_affinity::set_for_current(*core));
        let mut server = Builder::new_multi_thread();
        let server =
            server.worker_threads(self.threads).on_thread_start(pin).enable_all().build()?;
        let listener = server.block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            socket.listen(4096)
        })?;
        let port = listener.local_addr()?.port();
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        server.spawn(axum::serve(listener, setup.protect(self.shape.app())).into_future());
        Ok((server, port))
    }

    /// Offers the traffic to a new server.
    pub fn run(self, setup: Setup, traffic: &[Traffic], seconds: f64) -> io::Result<Log> {
        let (_server, port) = self.start(setup)?;
        let clients = Generator::speaking(self.protocol, port, CLIENT_TIMEOUT)?;
        Ok(clients.record(traffic, Duration::from_secs_f64(seconds)))
    }
}
