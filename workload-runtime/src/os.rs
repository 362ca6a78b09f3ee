//! Starting threads, and their OS priority.
//!
//! A new thread inherits its creator's nice value, and an unprivileged thread can never lower it
//! again. So the first thread to nice itself leaves a *starter* thread behind at the old priority,
//! and any niced thread has its threads started there. The starter ends with the last niced worker.

use std::io;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::cpus;
use crate::sync::{MODELLED, thread};

type Body = Box<dyn FnOnce() + Send>;
type Order = (thread::Builder, Body, Sender<io::Result<()>>);

/// Stands in for the OS's consent to a new thread, so that tests can withhold it.
pub type ThreadGate = Arc<dyn Fn() -> io::Result<()> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Spawner {
    pub(crate) gate: Option<ThreadGate>,
}

impl Spawner {
    pub(crate) fn spawn(
        &self,
        name: &str,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        if let Some(gate) = &self.gate {
            gate()?;
        }
        let mut builder = thread::Builder::new().name(name.to_owned());
        if let Some(size) = stack_size {
            builder = builder.stack_size(size);
        }
        let body = move || {
            cpus::unpin();
            body();
        };
        let starter = STARTER.lock().unwrap_or_else(PoisonError::into_inner).upgrade();
        match starter.filter(|starter| nice::get() > Some(starter.nice)) {
            Some(starter) => starter.spawn(builder, Box::new(body)),
            None => builder.spawn(body).map(drop),
        }
    }
}

static STARTER: Mutex<Weak<Starter>> = Mutex::new(Weak::new());

pub(crate) struct Starter {
    orders: Sender<Order>,
    nice: i32,
}

impl Starter {
    fn get_or_start(nice: i32) -> io::Result<Arc<Self>> {
        let mut current = STARTER.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(starter) = current.upgrade() {
            return Ok(starter);
        }
        let (orders, inbox) = mpsc::channel::<Order>();
        std::thread::Builder::new().name("wl-starter".to_owned()).spawn(move || {
            for (builder, body, reply) in inbox {
                let _ = reply.send(builder.spawn(body).map(drop));
            }
        })?;
        let starter = Arc::new(Self { orders, nice });
        *current = Arc::downgrade(&starter);
        Ok(starter)
    }

    fn spawn(&self, builder: thread::Builder, body: Body) -> io::Result<()> {
        let (reply, answer) = mpsc::channel();
        let _ = self.orders.send((builder, body, reply));
        answer.recv().map_err(io::Error::other)?
    }
}

/// Lowers this thread's priority, where the OS allows it. Keep the result while the thread lives.
pub(crate) fn be_nicer(by: u8) -> Option<Arc<Starter>> {
    if by == 0 || MODELLED {
        return None;
    }
    let before = nice::get()?;
    let starter = Starter::get_or_start(before).ok()?;
    nice::set((before + i32::from(by)).min(19))?;
    Some(starter)
}

/// Linux keeps a nice value per thread, and reads process 0 as the calling thread.
#[cfg(any(target_os = "linux", target_os = "android"))]
mod nice {
    pub(super) fn get() -> Option<i32> {
        rustix::process::getpriority_process(None).ok()
    }

    pub(super) fn set(nice: i32) -> Option<()> {
        rustix::process::setpriority_process(None, nice).ok()
    }
}

/// Elsewhere a nice value belongs to the whole process.
#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod nice {
    pub(super) fn get() -> Option<i32> {
        None
    }

    pub(super) fn set(_: i32) -> Option<()> {
        None
    }
}
