//! Valkey or Redis, through blocking connections on which nothing waits for more than a second.

mod address;

use std::time::{Duration, Instant};

pub(crate) use address::Address;
use address::Topology;
use redis::{
    Client, Connection, ConnectionAddr, ConnectionInfo, ErrorKind, RedisResult, Script,
    ServerErrorKind,
};

const TIMEOUT: Duration = Duration::from_secs(1);
/// A load balancer may have dropped a connection that has been idle, and tell nobody. One that is in use
/// never rests for this long.
const MOST_IDLE: Duration = Duration::from_secs(1);
/// A Cluster may send a call on to its key's node, and that to the one to which the key is moving.
const MOST_REDIRECTS: usize = 2;

pub(crate) struct Store {
    address: Address,
    script: Script,
    /// With the time at which it was last used.
    connection: Option<(Connection, Instant)>,
    /// The node of a Cluster that last had the key.
    owner: Option<ConnectionInfo>,
    connections_made: u64,
}

impl Store {
    /// It connects when it is first used.
    pub(crate) fn new(address: &Address, script: &str) -> Self {
        let (address, script) = (address.clone(), Script::new(script));
        Self { address, script, connection: None, owner: None, connections_made: 0 }
    }

    pub(crate) fn connections_made(&self) -> u64 {
        self.connections_made
    }

    /// Runs the script, which must be safe to repeat.
    pub(crate) fn call(&mut self, key: &str, arguments: &[String]) -> Result<String, String> {
        self.connection.take_if(|(_, used)| used.elapsed() > MOST_IDLE);
        // A server or a proxy may have closed the connection, and a primary may have stepped down.
        let is_old = self.connection.is_some();
        let outcome =
            self.call_once(key, arguments).or_else(|error| match is_old && !error.is_timeout() {
                true => self.call_once(key, arguments),
                false => Err(error),
            });
        outcome.map_err(|error| {
            // The first node may be the one that takes connections and does not answer.
            self.address.nodes.rotate_left(1);
            self.address.without_passwords(error.to_string())
        })
    }

    /// The library's client for a Cluster waits for every node, so one that is frozen would hold up all keys.
    fn call_once(&mut self, key: &str, arguments: &[String]) -> RedisResult<String> {
        let mut owner = self.owner.take();
        let mut connection = match self.connection.take() {
            Some((connection, _)) => connection,
            None => {
                self.connections_made += 1;
                owner.as_ref().map_or_else(|| self.connect(), open)?
            }
        };
        let mut outcome = self.script.key(key).arg(arguments).invoke(&mut connection);
        for _ in 0..MOST_REDIRECTS * usize::from(self.address.is_cluster()) {
            let Err(error) = &outcome else { break };
            let Some(node) = error.redirect_node().and_then(|(to, _)| self.node_at(to)) else {
                break;
            };
            connection = open(owner.insert(node))?;
            outcome = match error.kind() {
                ErrorKind::Server(ServerErrorKind::Ask) => {
                    self.script.load(&mut connection)?;
                    redis::cmd("ASKING").exec(&mut connection)?;
                    self.script.key(key).arg(arguments).invoke(&mut connection)
                }
                _ => self.script.key(key).arg(arguments).invoke(&mut connection),
            };
        }
        let reply = outcome?;
        (self.connection, self.owner) = (Some((connection, Instant::now())), owner);
        Ok(reply)
    }

    /// A Cluster leaves out the host if it does not know how it is reached.
    fn node_at(&self, address: &str) -> Option<ConnectionInfo> {
        let ((host, port), seed) = (address.rsplit_once(':')?, &self.address.nodes[0]);
        let host = match (host.trim_matches(['[', ']']), seed.addr()) {
            ("", ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. }) => host,
            (host, _) => host,
        };
        Some(moved(seed, host.to_owned(), port.parse().ok()?))
    }

    /// Passes on the messages of a channel, for as long as `goes_on`, which it asks every second.
    pub(crate) fn listen(
        &mut self,
        channel: &str,
        hear: impl Fn(String),
        goes_on: impl Fn() -> bool,
    ) -> RedisResult<()> {
        self.address.nodes.rotate_left(1);
        let mut connection = self.connect()?;
        let mut subscription = connection.as_pubsub();
        subscription.subscribe(channel)?;
        while goes_on() {
            match subscription.get_message() {
                Ok(message) => hear(message.get_payload()?),
                Err(error) if error.is_timeout() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The primary, or any node of a Cluster, since each passes on what the others publish.
    fn connect(&mut self) -> RedisResult<Connection> {
        let mut outcome = self.connect_through(&self.address.nodes[0]);
        for _ in 1..self.address.nodes.len() {
            if outcome.is_err() {
                // The one that answers stays in front.
                self.address.nodes.rotate_left(1);
                outcome = self.connect_through(&self.address.nodes[0]).or(outcome);
            }
        }
        outcome
    }

    fn connect_through(&self, node: &ConnectionInfo) -> RedisResult<Connection> {
        let Topology::Sentinel { service, login } = &self.address.topology else {
            return open(node);
        };
        // The library's own client for Sentinel has no time-outs.
        let mut question = redis::cmd("SENTINEL");
        let (host, port) =
            question.arg("get-master-addr-by-name").arg(service).query(&mut open(node)?)?;
        open(&moved(node, host, port).set_redis_settings(login.clone()))
    }
}

/// Another server, with this one's settings.
fn moved(node: &ConnectionInfo, host: String, port: u16) -> ConnectionInfo {
    node.clone().set_addr(match node.addr().clone() {
        ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
            ConnectionAddr::TcpTls { host, port, insecure, tls_params }
        }
        _ => ConnectionAddr::Tcp(host, port),
    })
}

fn open(node: &ConnectionInfo) -> RedisResult<Connection> {
    // That would take a round trip, and a right that older servers cannot grant.
    let login = node.redis_settings().clone().set_skip_set_lib_name();
    let connection = Client::open(node.clone().set_redis_settings(login))?
        .get_connection_with_timeout(TIMEOUT)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    connection.set_write_timeout(Some(TIMEOUT))?;
    Ok(connection)
}
