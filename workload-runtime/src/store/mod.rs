//! Valkey or Redis, through blocking connections on which nothing waits for more than a second.

mod address;

use std::time::Duration;

pub(crate) use address::Address;
use address::Topology;
use redis::cluster::{ClusterClient, ClusterConfig};
use redis::{
    Client, Connection, ConnectionAddr, ConnectionInfo, ConnectionLike, RedisResult, Script,
};

const TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Store {
    address: Address,
    script: Script,
    connection: Option<Box<dyn ConnectionLike + Send>>,
}

impl Store {
    /// It connects when it is first used.
    pub(crate) fn new(address: &Address, script: &str) -> Self {
        Self { address: address.clone(), script: Script::new(script), connection: None }
    }

    /// Runs the script, which must be safe to repeat.
    pub(crate) fn call(&mut self, key: &str, arguments: &[String]) -> Result<String, String> {
        // A server or a proxy may have closed an idle connection, and a primary may have stepped down.
        let is_old = self.connection.is_some();
        let outcome =
            self.call_once(key, arguments).or_else(|error| match is_old && !error.is_timeout() {
                true => self.call_once(key, arguments),
                false => Err(error),
            });
        outcome.map_err(|error| self.address.without_passwords(error.to_string()))
    }

    fn call_once(&mut self, key: &str, arguments: &[String]) -> RedisResult<String> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let reply = self.script.key(key).arg(arguments).invoke(&mut *connection)?;
        self.connection = Some(connection);
        Ok(reply)
    }

    /// Passes on the messages of a channel, for as long as `goes_on`, which it asks every second.
    pub(crate) fn listen(
        &self,
        channel: &str,
        hear: impl Fn(String),
        goes_on: impl Fn() -> bool,
    ) -> RedisResult<()> {
        let mut connection = self.connect_to_one()?;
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

    fn connect(&self) -> RedisResult<Box<dyn ConnectionLike + Send>> {
        let Topology::Cluster = self.address.topology else {
            return Ok(Box::new(self.connect_to_one()?));
        };
        prepare_tls(&self.address.nodes[0]);
        let builder = ClusterClient::builder(self.address.nodes.clone())
            .retries(2)
            .max_retry_wait(50)
            .min_retry_wait(10);
        let client = builder
            .connection_timeout(TIMEOUT)
            .tcp_settings(self.address.nodes[0].tcp_settings().clone());
        let config =
            ClusterConfig::new().set_connection_timeout(TIMEOUT).set_response_timeout(TIMEOUT);
        Ok(Box::new(client.build()?.get_connection_with_config(config)?))
    }

    /// The primary, or any node of a Cluster, since each passes on what the others publish.
    fn connect_to_one(&self) -> RedisResult<Connection> {
        let mut attempts = self.address.nodes.iter().map(|node| match &self.address.topology {
            // The library's own client for Sentinel has no time-outs.
            Topology::Sentinel { service, login } => {
                let mut question = redis::cmd("SENTINEL");
                let (host, port) =
                    question.arg("get-master-addr-by-name").arg(service).query(&mut open(node)?)?;
                let primary = match node.addr().clone() {
                    ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                        ConnectionAddr::TcpTls { host, port, insecure, tls_params }
                    }
                    _ => ConnectionAddr::Tcp(host, port),
                };
                open(&node.clone().set_addr(primary).set_redis_settings(login.clone()))
            }
            Topology::Single | Topology::Cluster => open(node),
        });
        let first = attempts.next().expect("an address has a node");
        first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))
    }
}

fn open(node: &ConnectionInfo) -> RedisResult<Connection> {
    prepare_tls(node);
    let connection = Client::open(node.clone())?.get_connection_with_timeout(TIMEOUT)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    connection.set_write_timeout(Some(TIMEOUT))?;
    Ok(connection)
}

/// rustls panics unless the process has exactly one provider, or a default. A program's own choice stays.
fn prepare_tls(node: &ConnectionInfo) {
    if let ConnectionAddr::TcpTls { .. } = node.addr() {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    }
}
