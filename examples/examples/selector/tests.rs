//! The server, over sockets.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use workload::{Lane, WorkloadManager};

use crate::connection::MAX_LINE;
use crate::requests::{QUEUE, Requests, SLOTS};
use crate::server::Server;

const PATIENCE: Duration = Duration::from_secs(60);

/// The one in the `tests` crate would make every example wait for that crate's build.
#[track_caller]
fn eventually(mut reached: impl FnMut() -> bool) {
    let give_up = Instant::now() + PATIENCE;
    while !reached() {
        assert!(Instant::now() < give_up, "the server never got there");
        std::thread::yield_now();
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(server: &Server) -> Self {
        let stream = TcpStream::connect(server.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    fn send(&mut self, line: &str) {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Sorted, since they may come in any order.
    fn replies(&mut self, count: usize) -> Vec<String> {
        let mut replies: Vec<_> = (&mut self.0).lines().take(count).map(Result::unwrap).collect();
        replies.sort();
        replies
    }

    fn ask(&mut self, line: &str) -> String {
        self.send(line);
        self.replies(1).concat()
    }
}

fn start() -> (WorkloadManager, Server) {
    let manager = WorkloadManager::builder().build().unwrap();
    let server = Server::start(&manager, 0).unwrap();
    (manager, server)
}

#[test]
fn with_every_slot_blocked_quick_requests_are_answered() {
    for has_spare_threads in [true, false] {
        let (manager, server) = start();
        let (pipeline, lane) = (manager.pipeline::<Requests>(), manager.lane(Lane::WillBlock));
        if !has_spare_threads {
            lane.set_max_running(SLOTS + 1);
        }
        let mut client = Client::connect(&server);
        for id in 0..SLOTS + QUEUE {
            client.send(&format!("{id} WAIT k"));
            eventually(|| pipeline.stats().submitted > id as u64);
            eventually(|| pipeline.stats().running == SLOTS.min(id + 1));
        }
        let before = server.selector.counts();

        assert_eq!(client.ask("a WAIT k"), "a BUSY");
        assert_eq!(client.ask("b PING"), "b PONG");
        assert_eq!(Client::connect(&server).ask("c PING"), "c PONG");
        let after = server.selector.counts();
        assert_eq!(after.epc > before.epc, has_spare_threads);
        assert_eq!(after.pic > before.pic, !has_spare_threads);

        client.send("d SET k hello");
        let waits = (0..SLOTS + QUEUE).map(|id| format!("{id} VALUE hello"));
        let expected: Vec<_> = waits.chain(["d OK".to_owned()]).collect();
        assert_eq!(client.replies(expected.len()), expected);
        assert!(server.stop().unwrap().is_clean());
    }
}

#[test]
fn each_pipelined_request_of_each_client_is_answered_once() {
    let (_manager, server) = start();
    let converse = || {
        let mut client = Client::connect(&server);
        (1000..2000).for_each(|id| client.send(&format!("{id} PING")));
        client.0.get_ref().shutdown(Shutdown::Write).unwrap();
        let expected: Vec<_> = (1000..2000).map(|id| format!("{id} PONG")).collect();
        assert_eq!(client.replies(usize::MAX), expected);
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(converse))));
    assert!(server.stop().unwrap().is_clean());
}

#[test]
fn bad_requests_are_told_and_an_endless_line_is_cut_off() {
    let (manager, server) = start();
    let mut client = Client::connect(&server);
    assert_eq!(client.ask("1 JUMP"), "1 UNKNOWN VERB");
    assert_eq!(client.ask("2 SET k"), "2 BAD ARGUMENTS");
    client.0.get_mut().write_all(&[b'x'; MAX_LINE]).unwrap();
    assert!(client.replies(1).is_empty());
    eventually(|| manager.dump().contains(r#""connection" in "Requests": 0 live"#));
    assert!(server.stop().unwrap().is_clean());
}
