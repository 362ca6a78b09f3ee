//! A store, a backend and replica processes, all on loopback.

use std::process::{Child, Command};
use std::time::Duration;

use axum::BoxError;
use tokio::time::sleep;
use workload_examples::store::{Server, signal};

use crate::backend::{Backend, Change};
use crate::proxy::Proxy;

pub struct Site {
    pub store: Server,
    pub backend: Backend,
    /// That of replica 0, and that of the others.
    pub proxies: Vec<Proxy>,
    replicas: Vec<Child>,
}

/// What the backend has seen in a stretch of time.
pub struct Seen {
    pub began: f64,
    pub most: usize,
    pub mean: f64,
    pub refused: usize,
    pub changes: Vec<Change>,
}

impl Seen {
    pub fn starts(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|it| it.is_start)
    }
}

impl Site {
    /// `limit` is an option of the replicas' workload, in upper case, and its value.
    pub async fn start(
        replicas: usize,
        limit: (&str, &str),
        latency: Duration,
    ) -> Result<Self, BoxError> {
        Self::start_with(replicas, limit, latency, false).await
    }

    pub async fn start_with(
        replicas: usize,
        (option, value): (&str, &str),
        latency: Duration,
        has_proxies: bool,
    ) -> Result<Self, BoxError> {
        let (store, backend) = (Server::start("")?, Backend::start(latency).await?);
        let mut site = Self { store, backend, proxies: Vec::new(), replicas: Vec::new() };
        for _ in 0..2 * usize::from(has_proxies) {
            site.proxies.push(Proxy::start(site.store.port()).await?);
        }
        for number in 0..replicas {
            let port =
                site.proxies.get(number.min(1)).map_or(site.store.port(), |proxy| proxy.port);
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["replica", &site.backend.port.to_string(), &number.to_string()]);
            command.env("WORKLOAD_FLEET_URL", format!("redis://127.0.0.1:{port}"));
            site.replicas
                .push(command.env(format!("WORKLOAD_WORKLOAD_QUERY_{option}"), value).spawn()?);
        }
        // A new store learns for one lease.
        sleep(Duration::from_secs(3)).await;
        if site.backend.replicas() < replicas {
            return Err("not every replica has started within three seconds".into());
        }
        Ok(site)
    }

    pub fn offer(&self, per_second: f64) {
        self.offer_skewed(per_second, 1.0 / self.replicas.len() as f64);
    }

    /// Replica 0 gets `part` of it.
    pub fn offer_skewed(&self, per_second: f64, part: f64) {
        let rest = (1.0 - part) / (self.replicas.len() - 1) as f64;
        for number in 0..self.replicas.len() {
            self.backend.tell(
                number,
                &format!("load {}", per_second * if number == 0 { part } else { rest }),
            );
        }
    }

    pub fn signal(&self, replica: usize, name: &str) {
        signal(&self.replicas[replica], name);
    }

    pub fn shut_down(&self, replica: usize) {
        self.backend.tell(replica, "shut down");
    }

    pub async fn watch(&self, seconds: f64) -> Seen {
        let (began, refused) = (self.backend.now(), self.backend.refused());
        sleep(Duration::from_secs_f64(seconds)).await;
        let changes =
            Vec::from_iter(self.backend.history().into_iter().filter(|it| it.at >= began));
        let slot_time: f64 =
            changes.windows(2).map(|it| it[0].in_use as f64 * (it[1].at - it[0].at)).sum();
        let most = changes.iter().map(|it| it.in_use).max().unwrap_or(0);
        Seen {
            began,
            most,
            mean: slot_time / seconds,
            refused: self.backend.refused() - refused,
            changes,
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.replicas.iter_mut().for_each(|replica| drop((replica.kill(), replica.wait())));
    }
}
