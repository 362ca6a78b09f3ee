//! The address of a store: one server, a group of Sentinels, or a Cluster.

use redis::io::tcp::TcpSettings;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};

const FORMS: &str = "must look like redis://host:6379, redis+sentinel://host1,host2/service or \
    redis+cluster://host1,host2, with rediss for TLS, and any password percent-encoded in \
    user:password@ before the first host";
const OPTIONS: &str = "has an option after ? or # that would be ignored; write rediss:// for TLS \
    and /3 for a database, trust a certificate through SSL_CERT_FILE, and percent-encode any password";
const NO_PROVIDER: &str = "uses TLS, but rustls has no provider of cryptography; add rustls to your \
    dependencies, and if both its ring and aws_lc_rs features are on, install one before the manager is built";

/// The store's client makes this call, which panics unless the process has a provider or rustls's features
/// name exactly one. Nothing else tells of those features.
#[allow(deprecated)]
fn has_tls_provider() -> bool {
    std::panic::catch_unwind(rustls::ClientConfig::builder).is_ok()
}

#[derive(Clone)]
pub(super) enum Topology {
    Single,
    Cluster,
    /// `login` is for the servers that the Sentinels name.
    Sentinel {
        service: String,
        login: RedisConnectionInfo,
    },
}

/// It has no `Debug`, since it may hold passwords.
#[derive(Clone)]
pub(crate) struct Address {
    pub(super) topology: Topology,
    pub(super) nodes: Vec<ConnectionInfo>,
}

impl Address {
    /// The error is the rest of a sentence about the URL, and never quotes it.
    pub(crate) fn parse(url: &str) -> Result<Self, &'static str> {
        let address = Self::read(url).ok_or(FORMS)?;
        let is_known = |pair: &str| match (&address.topology, address.nodes[0].addr()) {
            (Topology::Sentinel { .. }, _) => pair.starts_with("sentinel_password="),
            (_, ConnectionAddr::Unix(_)) => {
                ["db=", "user=", "pass=", "protocol="].iter().any(|it| pair.starts_with(it))
            }
            _ => pair.starts_with("protocol="),
        };
        let query = url.split_once('?').map_or("", |(_, query)| query);
        if url.contains('#') || !query.split('&').all(|pair| pair.is_empty() || is_known(pair)) {
            return Err(OPTIONS);
        }
        if matches!(address.nodes[0].addr(), ConnectionAddr::TcpTls { .. }) && !has_tls_provider() {
            return Err(NO_PROVIDER);
        }
        Ok(address)
    }

    fn read(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (scheme, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        let node = |url: String| {
            let settings = TcpSettings::default().set_nodelay(true);
            Some(url.into_connection_info().ok()?.set_tcp_settings(settings))
        };
        if kind.is_empty() {
            return Some(Self { topology: Topology::Single, nodes: vec![node(url.to_owned())?] });
        }
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let nodes = |login: &str, port: u16| {
            let has_port = |host: &str| host.contains(':') && !host.ends_with(']');
            let with_port = |host: &str| {
                if has_port(host) { host.to_owned() } else { format!("{host}:{port}") }
            };
            hosts
                .split(',')
                .map(|it| node(format!("{scheme}://{login}@{}", with_port(it.trim()))))
                .collect::<Option<_>>()
        };
        match kind {
            "cluster" if path.is_empty() && query.is_empty() => {
                Some(Self { topology: Topology::Cluster, nodes: nodes(login, 6379)? })
            }
            "sentinel" => {
                let (service, database) = path.split_once('/').unwrap_or((path, ""));
                let password =
                    query.strip_prefix("sentinel_password=").or(query.is_empty().then_some(""))?;
                let login =
                    node(format!("{scheme}://{login}@server/{database}"))?.redis_settings().clone();
                let service = Some(service.to_owned()).filter(|it| !it.is_empty())?;
                Some(Self {
                    topology: Topology::Sentinel { service, login },
                    nodes: nodes(&format!(":{password}"), 26379)?,
                })
            }
            _ => None,
        }
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.topology, Topology::Cluster)
    }

    /// Some servers repeat a command's arguments in their errors.
    pub(super) fn without_passwords(&self, text: String) -> String {
        let of_servers = match &self.topology {
            Topology::Sentinel { login, .. } => Some(login),
            _ => None,
        };
        let logins = self.nodes.iter().map(ConnectionInfo::redis_settings).chain(of_servers);
        let passwords =
            logins.filter_map(RedisConnectionInfo::password).filter(|it| !it.is_empty());
        passwords.fold(text, |text, password| text.replace(password, "***"))
    }
}
