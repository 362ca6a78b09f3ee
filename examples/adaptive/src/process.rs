//! The server's own process, so that each run starts afresh and its memory can be read.
//!
//! It has the first core, and the clients have the last.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{self, Child, Command, Stdio};
use std::{env, fs, thread};

use crate::servers::{self, Framework, Protection};
use crate::shop::Hashing;

pub struct Server {
    child: Child,
    pub port: u16,
}

/// Threads that start later inherit it.
fn pin_to(id: usize) {
    core_affinity::set_for_current(core_affinity::CoreId { id });
}

/// Returns the core that is left for servers.
pub fn pin_clients() -> usize {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    cores.last().inspect(|core| pin_to(core.id));
    cores.first().map_or(0, |core| core.id)
}

impl Server {
    pub fn start(
        core: usize,
        framework: Framework,
        protection: Protection,
        hashing: Hashing,
    ) -> Result<Self, Box<dyn Error>> {
        let framework = Framework::ALL.iter().position(|it| *it == framework).unwrap_or(0);
        let mut numbers = vec![core, framework, hashing.mebibytes as usize];
        match protection {
            Protection::None => {}
            Protection::OneLine => numbers.push(1),
            Protection::Semaphores(permits) => numbers.extend(permits),
        }
        let mut child = Command::new(env::current_exe()?)
            .arg("serve")
            .args(numbers.iter().map(usize::to_string))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut line = String::new();
        BufReader::new(child.stdout.take().expect("it is piped")).read_line(&mut line)?;
        let port = line.trim().parse().map_err(|_| "the server did not start")?;
        Ok(Self { child, port })
    }

    /// In MiB. Only Linux tells it.
    pub fn peak_memory(&self) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kibibytes = status.split("VmHWM:").nth(1)?.split_whitespace().next()?;
        Some(kibibytes.parse::<f64>().ok()? / 1024.0)
    }

    /// Of all its threads, in user and kernel mode. Only Linux tells it.
    pub fn cpu_seconds(&self) -> Option<f64> {
        const TICKS_IN_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).ok()?;
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        Some(times.map(|it| it.parse::<f64>().ok()).sum::<Option<f64>>()? / TICKS_IN_SECOND)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The other side of `Server::start`.
pub fn serve(words: &[String]) -> Result<(), Box<dyn Error>> {
    let numbers: Vec<usize> = words.iter().map(|it| it.parse()).collect::<Result<_, _>>()?;
    let [core, framework, mebibytes, ref rest @ ..] = numbers[..] else {
        return Err("`serve` is only for this program's own use".into());
    };
    let protection = match *rest {
        [] => Protection::None,
        [database, cpu, carrier] => Protection::Semaphores([database, cpu, carrier]),
        _ => Protection::OneLine,
    };
    pin_to(core);
    // It must not outlive its parent.
    thread::spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        process::exit(0)
    });
    servers::serve(Framework::ALL[framework], protection, Hashing { mebibytes: mebibytes as u32 })
}
