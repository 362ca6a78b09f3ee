//! A Valkey or Redis server as a child process, on loopback, which ends when it is dropped.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use tempfile::TempDir;

/// A running server.
#[derive(Debug)]
pub struct Server {
    process: Child,
    port: u16,
    arguments: Vec<String>,
    folder: TempDir,
}

fn program() -> io::Result<PathBuf> {
    let folders = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let mut candidates = ["valkey-server", "redis-server"]
        .into_iter()
        .flat_map(|name| folders.iter().map(move |it| it.join(name)));
    candidates.find(|path| path.is_file()).ok_or_else(|| {
        io::Error::other(
            "neither valkey-server nor redis-server is on the PATH; install one, \
             with `apt install redis-server` or `brew install valkey`",
        )
    })
}

/// A port that was free a moment ago.
pub fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// Sends a signal, such as `STOP`, to a child process.
pub fn signal(child: &Child, name: &str) {
    let command = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &command]).status().is_ok_and(|it| it.success()));
}

impl Server {
    /// With these further lines of configuration.
    pub fn start(lines: &str) -> io::Result<Self> {
        Self::start_with(lines, &[])
    }

    /// A Sentinel, with these further lines.
    pub fn sentinel(lines: &str) -> io::Result<Self> {
        Self::start_with(&format!("sentinel announce-ip 127.0.0.1\n{lines}"), &["--sentinel"])
    }

    fn start_with(lines: &str, flags: &[&str]) -> io::Result<Self> {
        let (folder, port) = (TempDir::new()?, free_port()?);
        let storage = if flags.is_empty() { "save \"\"\nrepl-diskless-sync-delay 0" } else { "" };
        fs::write(
            folder.path().join("conf"),
            format!("bind 127.0.0.1\nport {port}\n{storage}\n{lines}\n"),
        )?;
        let arguments = Vec::from_iter(["conf"].iter().chain(flags).map(|it| it.to_string()));
        Ok(Self { process: spawn(&folder, &arguments, port)?, port, arguments, folder })
    }

    /// Where it listens.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its address, without any password.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs a command whose words are separated by spaces, on a server that needs no password.
    pub fn command<T: redis::FromRedisValue>(&self, words: &str) -> redis::RedisResult<T> {
        let mut connection = redis::Client::open(self.url())?.get_connection()?;
        redis::Cmd::new().arg(Vec::from_iter(words.split(' '))).query(&mut connection)
    }

    /// Sends it a signal.
    pub fn signal(&self, name: &str) {
        signal(&self.process, name);
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }

    /// Starts it anew, with an empty memory.
    pub fn restart(&mut self) -> io::Result<()> {
        self.kill();
        self.process = spawn(&self.folder, &self.arguments, self.port)?;
        Ok(())
    }
}

fn spawn(folder: &TempDir, arguments: &[String], port: u16) -> io::Result<Child> {
    let log = folder.path().join("log");
    let mut command = Command::new(program()?);
    command
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(fs::File::create(&log)?);
    let (mut child, began) = (command.spawn()?, Instant::now());
    while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
        if child.try_wait()?.is_some() || began.elapsed() > Duration::from_secs(60) {
            let _ = (child.kill(), child.wait());
            return Err(io::Error::other(format!(
                "the store did not start:\n{}",
                fs::read_to_string(log)?
            )));
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(child)
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
