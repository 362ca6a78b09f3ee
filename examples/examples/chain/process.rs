//! A tier's own process. It prints its port, and serves until its input closes.

use std::io::{self, BufRead, BufReader, Read};
use std::net::Ipv4Addr;
use std::process::{Child, ChildStdout, Command, Stdio};

use axum::serve::ListenerExt;
use axum::{BoxError, Router};

use crate::stock::{RECORD, Record};

pub struct Tier {
    child: Child,
    output: BufReader<ChildStdout>,
    pub port: u16,
}

impl Tier {
    /// `next` is the port that it calls.
    pub fn start(name: &str, protection: &str, next: u16) -> Result<Self, BoxError> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", name, protection, &next.to_string()]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut output, mut line) =
            (BufReader::new(child.stdout.take().expect("it is piped")), String::new());
        output.read_line(&mut line)?;
        Ok(Self {
            child,
            output,
            port: line.trim().parse().map_err(|_| format!("{name} did not start"))?,
        })
    }

    pub fn stop(mut self) -> Result<Record, BoxError> {
        self.child.wait()?;
        let text = io::read_to_string(self.output)?;
        let mut numbers = text.split_whitespace();
        let latest_start = numbers.next().ok_or("a tier has crashed")?.parse()?;
        Ok(Record { latest_start, calls: numbers.map(str::parse).collect::<Result<_, _>>()? })
    }
}

/// The other side of `Tier`.
pub fn serve(app: impl FnOnce() -> Router) -> Result<(), BoxError> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    println!("{}", listener.local_addr()?.port());
    runtime
        .spawn(axum::serve(listener.tap_io(|it| drop(it.set_nodelay(true))), app()).into_future());
    io::stdin().read_to_end(&mut Vec::new())?;
    let Record { calls, latest_start } = &*RECORD.lock().expect("nothing panics under it");
    println!("{latest_start} {}", Vec::from_iter(calls.iter().map(u32::to_string)).join(" "));
    Ok(())
}
