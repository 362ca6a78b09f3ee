//! One connection: the producer that parses its requests, and the way back for replies.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, Mutex};

use mio::net::TcpStream;
use workload::{ErrorKind, Job, Producer, RequestType};

use crate::requests::Store;

pub const MAX_LINE: usize = 1024;

/// A client that leaves this much unread is cut off.
const MAX_UNSENT: usize = 1 << 20;

pub struct Socket {
    stream: TcpStream,
    unsent: Mutex<Vec<u8>>,
}

impl Socket {
    /// Never blocks. What does not fit goes when the selector finds the socket writable.
    pub fn send(&self, bytes: &[u8]) {
        let mut unsent = self.unsent.lock().unwrap();
        unsent.extend_from_slice(bytes);
        while !unsent.is_empty() {
            match (&self.stream).write(&unsent) {
                Ok(sent) => drop(unsent.drain(..sent)),
                Err(error) if error.kind() == Interrupted => {}
                Err(error) if error.kind() == WouldBlock && unsent.len() <= MAX_UNSENT => return,
                Err(_) => {
                    unsent.clear();
                    self.close();
                }
            }
        }
    }

    /// The selector hears of it, and forgets the connection.
    fn close(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

pub struct Parser {
    pub socket: Arc<Socket>,
    store: Arc<Store>,
    unparsed: Vec<u8>,
}

impl Parser {
    pub fn new(stream: TcpStream, store: Arc<Store>) -> Self {
        let socket = Arc::new(Socket { stream, unsent: Mutex::default() });
        Self { socket, store, unparsed: Vec::new() }
    }

    /// `None` once the socket has no more for now.
    fn next_line(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unparsed.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unparsed.drain(..=end).collect();
                return Some(String::from_utf8_lossy(&line).trim().to_owned());
            }
            let mut buffer = [0; MAX_LINE];
            let room = &mut buffer[self.unparsed.len()..];
            if room.is_empty() {
                self.socket.close();
                return None;
            }
            match (&self.socket.stream).read(room) {
                Ok(count @ 1..) => self.unparsed.extend_from_slice(&room[..count]),
                Err(error) if error.kind() == Interrupted => {}
                Ok(0) | Err(_) => return None,
            }
        }
    }

    fn replier(&self, id: &str) -> impl FnOnce(&str) + Send + use<> {
        let (socket, id) = (Arc::clone(&self.socket), id.to_owned());
        move |text| socket.send(format!("{id} {text}\n").as_bytes())
    }
}

impl Producer for Parser {
    fn produce(&mut self) -> Option<Job> {
        let line = self.next_line()?;
        let mut words = line.splitn(3, ' ');
        let [id, verb, arguments] = [(); 3].map(|()| words.next().unwrap_or_default());

        let (reply, refuse, store) = (self.replier(id), self.replier(id), Arc::clone(&self.store));
        let owned = (verb.to_owned(), arguments.to_owned());
        let work = move || reply(&store.answer(&owned.0, &owned.1));
        Some(Job::for_request(&RequestType::key(verb), work).on_error(move |error| {
            refuse(match error.kind() {
                ErrorKind::NoPipeline => "UNKNOWN VERB",
                ErrorKind::Panicked => "FAILED",
                _ => "BUSY",
            });
        }))
    }
}
