//! The address of a store: one server, a group of Sentinels, or a Cluster.

use redis::io::tcp::TcpSettings;
use redis::{ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};

const FORMS: &str = "must look like redis://host:6379, redis+sentinel://host1,host2/service or \
    redis+cluster://host1,host2, with rediss for TLS, and any password percent-encoded in \
    user:password@ before the first host";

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
        Self::read(url).ok_or(FORMS)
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
