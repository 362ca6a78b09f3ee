//! A server on loopback, and a client that writes its own bytes and hangs up when dropped.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use axum::Router;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use workload_tests::PATIENCE;

pub struct Server {
    pub address: SocketAddr,
    pub runtime: Runtime,
}

pub fn listen() -> (Runtime, TcpListener) {
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
    (runtime, listener)
}

impl Server {
    pub fn start(app: Router) -> Self {
        let (runtime, listener) = listen();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, app).into_future());
        Self { address, runtime }
    }

    /// `request` is `"METHOD /path"`, and then a line for each header.
    pub fn send(&self, request: &str) -> Call {
        let mut lines = request.lines();
        let start = lines.next().unwrap();
        let headers: String = lines.map(|line| format!("{line}\r\n")).collect();
        let head = format!("{start} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n{headers}\r\n");
        let mut socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(head.as_bytes()).unwrap();
        Call(BufReader::new(socket))
    }

    pub fn ask(&self, request: &str) -> Answer {
        self.send(request).answer()
    }

    pub fn status(&self, request: &str) -> u16 {
        self.ask(request).status
    }
}

/// A request that has been sent.
pub struct Call(BufReader<TcpStream>);

/// A response of which the head has been read.
pub struct Answer {
    pub status: u16,
    pub head: String,
    rest: BufReader<TcpStream>,
}

impl Call {
    pub fn answer(mut self) -> Answer {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "the server hung up: {head:?}");
        }
        Answer { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head, rest: self.0 }
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// As it is on the wire: a stream's chunks keep their framing.
    pub fn body(mut self) -> String {
        let mut body = String::new();
        self.rest.read_to_string(&mut body).unwrap();
        body
    }
}
