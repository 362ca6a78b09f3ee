//! A backend that takes a fixed time for each call, and counts its callers.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

/// A call has begun or ended. Times are in seconds since the backend started.
#[derive(Clone, Copy)]
pub struct Change {
    pub at: f64,
    pub replica: usize,
    pub is_start: bool,
    pub in_use: usize,
}

#[derive(Default)]
struct State {
    history: Vec<Change>,
    refused: usize,
    replicas: HashMap<usize, mpsc::UnboundedSender<String>>,
}

#[derive(Clone)]
pub struct Backend {
    pub port: u16,
    began: Instant,
    latency: Duration,
    state: Arc<Mutex<State>>,
}

impl Backend {
    pub async fn start(latency: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let backend = Self { port, began: Instant::now(), latency, state: Arc::default() };
        let server = backend.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(stream));
            }
        });
        Ok(backend)
    }

    async fn serve(self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let ((reader, mut writer), mut replica) = (stream.into_split(), 0);
        let ((sender, mut to_send), mut lines) =
            (mpsc::unbounded_channel::<String>(), BufReader::new(reader).lines());
        loop {
            tokio::select! {
                Some(line) = to_send.recv() => writer.write_all(line.as_bytes()).await?,
                line = lines.next_line() => match line?.unwrap_or_default().split_once(' ') {
                    Some(("replica", number)) => {
                        replica = number.parse().map_err(io::Error::other)?;
                        self.state.lock().unwrap().replicas.insert(replica, sender.clone());
                    }
                    Some(("call", id)) => {
                        self.count(replica, true);
                        let (this, answer) = (self.clone(), format!("done {id}"));
                        tokio::spawn(async move {
                            // The timer rounds up to the next millisecond.
                            tokio::time::sleep(this.latency - Duration::from_millis(1)).await;
                            this.count(replica, false);
                            this.tell(replica, &answer);
                        });
                    }
                    Some(("refused", _)) => self.state.lock().unwrap().refused += 1,
                    _ => return Ok(()),
                },
            }
        }
    }

    fn count(&self, replica: usize, is_start: bool) {
        let history = &mut self.state.lock().unwrap().history;
        let before = history.last().map_or(0, |last| last.in_use);
        let in_use = if is_start { before + 1 } else { before - 1 };
        history.push(Change { at: self.now(), replica, is_start, in_use });
    }

    pub fn tell(&self, replica: usize, line: &str) {
        let _may_be_gone = self.state.lock().unwrap().replicas[&replica].send(format!("{line}\n"));
    }

    pub fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    pub fn replicas(&self) -> usize {
        self.state.lock().unwrap().replicas.len()
    }

    /// How many calls the replicas have refused.
    pub fn refused(&self) -> usize {
        self.state.lock().unwrap().refused
    }

    pub fn history(&self) -> Vec<Change> {
        self.state.lock().unwrap().history.clone()
    }
}
