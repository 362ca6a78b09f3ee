//! The selector: a producer whose jobs are the connections' strategies.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use mio::event::Event;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use workload::{
    AdaptiveExecutionStrategy, Job, Pipeline, Producer, ShutdownReport, WorkloadManager,
};

use crate::connection::{Parser, Socket};
use crate::requests::{Requests, Store};

const LISTENER: Token = Token(0);
const STOP: Token = Token(1);

pub struct Server {
    pub address: SocketAddr,
    pub selector: AdaptiveExecutionStrategy,
    manager: WorkloadManager,
    store: Arc<Store>,
    waker: Waker,
}

impl Server {
    /// Serves on the loopback interface, with no thread but the lane's.
    pub fn start(manager: &WorkloadManager, port: u16) -> io::Result<Self> {
        let mut listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port).into())?;
        let (address, poll) = (listener.local_addr()?, Poll::new()?);
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let waker = Waker::new(poll.registry(), STOP)?;
        let (pipeline, store) = (manager.pipeline::<Requests>(), Arc::default());
        let selector = Selector {
            poll,
            listener,
            events: Events::with_capacity(256),
            unhandled: Vec::new(),
            connections: HashMap::new(),
            last_token: STOP,
            pipeline: pipeline.clone(),
            store: Arc::clone(&store),
        };
        let selector = pipeline.strategy(selector).named("selector");
        selector.dispatch();
        Ok(Self { address, selector, manager: manager.clone(), store, waker })
    }

    pub fn stop(self) -> io::Result<ShutdownReport> {
        self.selector.stop();
        // No strategy can interrupt a producer that is blocked.
        self.waker.wake()?;
        self.store.close();
        Ok(self.manager.shutdown(Duration::from_secs(30)).wait())
    }
}

struct Selector {
    poll: Poll,
    listener: TcpListener,
    events: Events,
    unhandled: Vec<Event>,
    connections: HashMap<Token, (Arc<Socket>, AdaptiveExecutionStrategy)>,
    last_token: Token,
    pipeline: Pipeline,
    store: Arc<Store>,
}

impl Producer for Selector {
    fn produce(&mut self) -> Option<Job> {
        loop {
            match self.unhandled.pop() {
                None => self.select(),
                Some(event) if event.token() == STOP => return None,
                Some(event) if event.token() == LISTENER => self.accept_all(),
                Some(event) => {
                    if let Some(job) = self.job_for(&event) {
                        return Some(job);
                    }
                }
            }
        }
    }
}

impl Selector {
    fn select(&mut self) {
        match self.poll.poll(&mut self.events, None) {
            Ok(()) => self.unhandled.extend(self.events.iter().cloned()),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Interrupted, "{error}"),
        }
    }

    fn accept_all(&mut self) {
        loop {
            match self.listener.accept().and_then(|(stream, _)| self.add(stream)) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => return eprintln!("a connection was not accepted: {error}"),
            }
        }
    }

    fn add(&mut self, mut stream: TcpStream) -> io::Result<()> {
        self.last_token.0 += 1;
        stream.set_nodelay(true)?;
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut stream, self.last_token, interest)?;
        let parser = Parser::new(stream, Arc::clone(&self.store));
        let socket = Arc::clone(&parser.socket);
        let strategy = self.pipeline.strategy(parser).named("connection");
        self.connections.insert(self.last_token, (socket, strategy));
        Ok(())
    }

    fn job_for(&mut self, event: &Event) -> Option<Job> {
        let (socket, strategy) = self.connections.get(&event.token())?;
        if event.is_writable() {
            socket.send(&[]);
        }
        let job = event.is_readable().then(|| Job::chain(strategy));
        // The socket stays open until the requests that it has brought are answered.
        if event.is_read_closed() || event.is_error() {
            self.connections.remove(&event.token());
        }
        job
    }
}
