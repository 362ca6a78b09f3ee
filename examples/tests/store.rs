//! Fleets on real servers. Each manager is a replica. `.ci/fleet` runs these.
#![cfg(all(feature = "fleet", unix))]

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use workload::{
    Incident, IncidentKind, Permit, Pipeline, PipelineSettings, StoreState, WorkloadManager,
};
use workload_examples::store::{Server, free_port};

const SLOTS: usize = 6;
const KEY: &str = "workload:shop:pipeline:Database:slots";
const PATIENCE: Duration = Duration::from_secs(60);

/// For a state that another process is sure to reach, but has no way to signal.
#[track_caller]
fn eventually(mut is_reached: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_reached() {
        assert!(began.elapsed() < PATIENCE, "the state was never reached");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn take(pipeline: &Pipeline, count: usize) -> Vec<Permit> {
    let all = futures_util::future::try_join_all((0..count).map(|_| pipeline.acquire()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, all).await.unwrap().unwrap() })
}

struct Replica {
    manager: WorkloadManager,
    pipeline: Pipeline,
    incidents: Receiver<Incident>,
}

impl Replica {
    fn of(url: &str) -> Self {
        Self::named(url, "shop")
    }

    fn named(url: &str, name: &str) -> Self {
        let (sender, incidents) = mpsc::channel();
        let builder = WorkloadManager::builder().fleet_url(url).fleet_name(name);
        let builder = builder
            .add_pipeline("Database", |it| it.max_concurrent(SLOTS).fleet(true).fleet_floor(0));
        let manager = builder.on_incident(move |it| drop(sender.send(it.clone()))).build().unwrap();
        Self { pipeline: manager.pipeline_named("Database").unwrap(), manager, incidents }
    }

    fn take(&self, count: usize) -> Vec<Permit> {
        take(&self.pipeline, count)
    }

    fn await_incident(&self, kind: IncidentKind) -> String {
        let mut all = std::iter::repeat_with(|| self.incidents.recv_timeout(PATIENCE).unwrap());
        all.find(|it| it.kind() == kind).unwrap().to_string()
    }

    /// Asks for a slot in vain, until the store has told it that the other replica holds them all.
    fn finds_none(&self) {
        eventually(|| {
            assert!(self.pipeline.try_acquire().is_err());
            let fleet = self.pipeline.stats().fleet.unwrap();
            (fleet.store, fleet.replicas) == (StoreState::Connected, 2)
                && fleet.slots.unwrap().total == SLOTS as f64
        });
    }
}

/// One replica holds all the slots through the fault, and the other gets them only after that.
fn slots_are_shared(url: &str, fault: impl FnOnce(&Replica)) {
    let (first, second) = (Replica::of(url), Replica::of(url));
    let held = first.take(SLOTS);
    fault(&first);
    second.finds_none();
    drop(held);
    assert_eq!(second.take(SLOTS).len(), SLOTS);
}

fn records(server: &Server) -> usize {
    server
        .command::<Vec<String>>(&format!("HKEYS {KEY}"))
        .unwrap()
        .iter()
        .filter(|it| it.starts_with("r:"))
        .count()
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn one_server_keeps_fleets_apart_and_a_shutdown_gives_the_lease_back() {
    let server = Server::start("").unwrap();
    let other_fleet = Replica::named(&server.url(), "other");
    let _unrelated = other_fleet.take(SLOTS);
    slots_are_shared(&server.url(), |_| {});
    eventually(|| records(&server) == 0);

    let replica = Replica::of(&server.url());
    drop(replica.take(2));
    assert_eq!(records(&server), 1);
    assert!(replica.manager.shutdown(PATIENCE).wait().is_clean());
    assert_eq!(records(&server), 0);
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn a_password_is_used_and_never_shown_and_hints_may_be_forbidden() {
    let server =
        Server::start("user default off\nuser shop on >p@ss/word ~workload:* resetchannels +@all")
            .unwrap();
    slots_are_shared(&format!("redis://shop:p%40ss%2Fword@127.0.0.1:{}", server.port()), |_| {});
    let stranger = Replica::of(&format!("redis://shop:hunter2@127.0.0.1:{}", server.port()));
    let message = stranger.await_incident(IncidentKind::StoreLost).to_lowercase();
    assert!(message.contains("wrongpass") && !message.contains("hunter2"), "{message}");
}

#[test]
#[ignore = "needs a store and certificates: run .ci/fleet"]
fn tls() {
    let (folder, port) = (std::env::var("FLEET_CERTIFICATES").unwrap(), free_port().unwrap());
    let files = format!("tls-cert-file {folder}/server.crt\ntls-key-file {folder}/server.key");
    let _server = Server::start(&format!("tls-port {port}\ntls-auth-clients no\n{files}")).unwrap();
    slots_are_shared(&format!("rediss://localhost:{port}"), |_| {});
    // The certificate is for the name alone.
    let mismatched = Replica::of(&format!("rediss://127.0.0.1:{port}"));
    assert!(mismatched.await_incident(IncidentKind::StoreLost).contains("certificate"));
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn a_store_that_is_killed_or_stopped_is_lost_and_regained() {
    let mut server = Server::start("").unwrap();
    slots_are_shared(&server.url(), |holder| {
        server.kill();
        holder.await_incident(IncidentKind::StoreLost);
        server.restart().unwrap();
        holder.await_incident(IncidentKind::StoreRegained);
        server.signal("STOP");
        holder.await_incident(IncidentKind::StoreLost);
        assert_eq!(holder.pipeline.stats().limit, SLOTS);
        server.signal("CONT");
    });
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn keys_scripts_and_connections_may_vanish_at_any_time() {
    let server = Server::start("").unwrap();
    slots_are_shared(&server.url(), |_| {
        for command in [
            &*format!("DEL {KEY}"),
            "SCRIPT FLUSH",
            "CLIENT KILL TYPE normal",
            "CLIENT KILL TYPE pubsub",
            "FLUSHALL",
        ] {
            eventually(|| records(&server) > 0);
            server.command::<()>(command).unwrap();
        }
    });
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn cancelled_calls_leak_nothing() {
    let server = Server::start("").unwrap();
    let replicas = [(); 3].map(|()| Replica::of(&server.url()));
    drop(replicas[0].take(1));
    let mut random = fastrand::Rng::with_seed(1);
    let mut calls = Vec::new();
    for _ in 0..20_000 {
        let mut call =
            Box::pin(replicas[random.usize(..3)].pipeline.run(std::future::pending::<()>()));
        let _ = futures_util::FutureExt::now_or_never(call.as_mut());
        calls.push(call);
        if calls.len() > 12 {
            drop(calls.swap_remove(random.usize(..12)));
        }
    }
    drop(calls);
    assert_eq!(replicas[1].take(SLOTS).len(), SLOTS);
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn sentinel_leads_it_to_the_promoted_replica() {
    let mut primary = Server::start("").unwrap();
    let standby = Server::start(&format!("replicaof 127.0.0.1 {}", primary.port())).unwrap();
    eventually(|| {
        standby.command::<String>("INFO replication").unwrap().contains("master_link_status:up")
    });
    let watch = format!(
        "sentinel monitor limits 127.0.0.1 {} 1\nsentinel down-after-milliseconds limits 2000",
        primary.port()
    );
    let sentinel =
        Server::sentinel(&format!("{watch}\nsentinel failover-timeout limits 3000")).unwrap();
    let url = format!("redis+sentinel://127.0.0.1:1,127.0.0.1:{}/limits", sentinel.port());
    slots_are_shared(&url, |holder| {
        eventually(|| {
            let known: Vec<HashMap<String, String>> =
                sentinel.command("SENTINEL REPLICAS limits").unwrap();
            known.first().is_some_and(|it| it["master-link-status"] == "ok")
        });
        primary.kill();
        holder.await_incident(IncidentKind::StoreLost);
        holder.await_incident(IncidentKind::StoreRegained);
    });
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn a_cluster_redirects_it() {
    let nodes = cluster();
    let seed = nodes.iter().find(|node| !has_key(node, KEY)).unwrap();
    slots_are_shared(&format!("redis+cluster://127.0.0.1:{}", seed.port()), |_| {});
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn a_frozen_node_of_a_cluster_holds_up_only_its_own_keys() {
    let (nodes, names) = (cluster(), Vec::from_iter((0..12).map(|it| format!("p{it}"))));
    let builder = WorkloadManager::builder().on_incident(|_| ()).fleet_name("shop");
    let builder = builder.fleet_url(&format!("redis+cluster://127.0.0.1:{}", nodes[0].port()));
    let limits = |it: PipelineSettings| it.max_concurrent(SLOTS).fleet(true);
    let manager =
        names.iter().fold(builder, |it, name| it.add_pipeline(name, limits)).build().unwrap();
    let is_on_first =
        |name: &&String| has_key(&nodes[0], &format!("workload:shop:pipeline:{name}:slots"));
    let (frozen, healthy): (Vec<_>, Vec<_>) = names.iter().partition(is_on_first);
    assert!(frozen.len() >= 2 && healthy.len() >= 2);
    let state = |name: &&String| {
        let pipeline = manager.pipeline_named(name).unwrap();
        drop(pipeline.try_acquire());
        pipeline.stats().fleet.unwrap().store
    };
    eventually(|| {
        names.iter().map(|it| state(&it)).filter(|it| *it == StoreState::Connected).count() == 12
    });

    nodes[0].signal("STOP");
    eventually(|| frozen.iter().map(state).all(|it| it == StoreState::Lost));
    for name in &healthy {
        assert_eq!(take(&manager.pipeline_named(name).unwrap(), SLOTS).len(), SLOTS);
    }
    nodes[0].signal("CONT");
}

/// Relays connections to a server. Those that are there when it is told to drop them stay open, and go silent.
fn balancer(server: u16) -> (u16, impl Fn()) {
    let (listener, drops) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (port, shared) = (listener.local_addr().unwrap().port(), Arc::clone(&drops));
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { return };
            let before = shared.load(Ordering::SeqCst);
            for [from, to] in [[&client, &server], [&server, &client]] {
                let ([mut from, mut to], drops) =
                    ([from, to].map(|it| it.try_clone().unwrap()), Arc::clone(&shared));
                std::thread::spawn(move || {
                    let mut buffer = [0; 8192];
                    while let Ok(length @ 1..) = from.read(&mut buffer) {
                        if drops.load(Ordering::SeqCst) == before {
                            let _ = to.write_all(&buffer[..length]);
                        }
                    }
                });
            }
        }
    });
    (port, move || _ = drops.fetch_add(1, Ordering::SeqCst))
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn a_link_that_was_dropped_while_idle_does_not_lose_the_store() {
    let server = Server::start("").unwrap();
    let (port, drop_links) = balancer(server.port());
    let replica = Replica::of(&format!("redis://127.0.0.1:{port}"));
    eventually(|| {
        let clients: String = server.command("CLIENT LIST TYPE normal").unwrap();
        clients.lines().any(|it| it.contains("cmd=evalsha") && it.contains("idle=3"))
    });
    drop_links();
    assert_eq!(replica.take(SLOTS).len(), SLOTS);
    assert_eq!(Vec::from_iter(replica.incidents.try_iter().map(|it| it.kind())), []);
}

#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn the_rights_in_the_manual_suffice_and_a_quota_outlives_a_process() {
    let rights =
        include_str!("../../docs/fleet.md").lines().find(|it| it.starts_with("user ")).unwrap();
    let server = Server::start(rights).unwrap();
    let url = format!("redis://workload:PASSWORD@127.0.0.1:{}/2", server.port());
    slots_are_shared(&url, |_| {});
    let calls = [60, 40, 0].map(|count| {
        let limits =
            |it: PipelineSettings| it.rate("100/day").burst(100).max_latency(PATIENCE).fleet(true);
        let manager = WorkloadManager::builder()
            .fleet_url(&url)
            .add_pipeline("Partner", limits)
            .build()
            .unwrap();
        let partner = manager.pipeline_named("Partner").unwrap();
        (0..count).for_each(|_| partner.spawn(|| ()).wait().unwrap());
        eventually(|| partner.stats().fleet.unwrap().store != StoreState::Connecting);
        count < 60 && partner.spawn(|| ()).wait().is_ok()
    });
    assert_eq!(calls, [false; 3]);
    assert_eq!(server.command::<Vec<redis::Value>>("ACL LOG").unwrap(), []);
}

fn has_key(node: &Server, key: &str) -> bool {
    node.command::<bool>(&format!("EXISTS {key}")).is_ok()
}

fn cluster() -> [Server; 3] {
    let nodes = [(); 3].map(|()| {
        let bus = free_port().unwrap();
        (
            Server::start(&format!(
                "cluster-enabled yes\ncluster-require-full-coverage no\ncluster-port {bus}"
            ))
            .unwrap(),
            bus,
        )
    });
    for ((node, _), range) in nodes.iter().zip(["0 5000", "5001 11000", "11001 16383"]) {
        node.command::<()>(&format!("CLUSTER ADDSLOTSRANGE {range}")).unwrap();
        node.command::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[0].0.port(), nodes[0].1))
            .unwrap();
    }
    eventually(|| {
        nodes.iter().all(|(node, _)| {
            node.command::<String>("CLUSTER INFO").unwrap().contains("cluster_state:ok")
        })
    });
    nodes.map(|(node, _)| node)
}

/// Format 1, as the release that brought it wrote it, and a field that a later one might add.
#[test]
#[ignore = "needs a store: run .ci/fleet"]
fn stored_records_open_and_a_later_format_is_left_alone() {
    let server = Server::start("").unwrap();
    let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    let replica = Replica::of(&server.url());
    eventually(|| replica.pipeline.stats().fleet.unwrap().store == StoreState::Connected);
    let mut renew = || {
        let (seconds, micros): (u64, u64) = server.command("TIME").unwrap();
        let now = seconds * 1_000_000 + micros;
        let state = format!("{now} 0 0 0 6 1e+18 4 4 1 0 0 0 0 0");
        let record = format!("{} 17 6 4 4 4 0 0 0 0 0", now + 2_500_000);
        let fields =
            [("format", "1"), ("state", &state), ("r:00c0ffee00c0ffee", &record), ("later", "x")];
        redis::cmd("HSET").arg(KEY).arg(&fields).exec(&mut connection).unwrap();
    };
    let mut held = Vec::new();
    eventually(|| {
        renew();
        held.extend(replica.pipeline.try_acquire());
        assert!(held.len() <= 2);
        held.len() == 2 && replica.pipeline.stats().fleet.unwrap().slots.unwrap().total == 6.0
    });
    assert_eq!(server.command::<String>(&format!("HGET {KEY} later")).unwrap(), "x");

    server.command::<()>(&format!("HSET {KEY} format 2")).unwrap();
    assert!(
        replica
            .await_incident(IncidentKind::StoreLost)
            .contains("a later release has stored format 2")
    );
    assert_eq!(server.command::<String>(&format!("HGET {KEY} format")).unwrap(), "2");
}
