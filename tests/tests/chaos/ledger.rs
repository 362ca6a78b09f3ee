//! An account of every submission, kept apart from the library's own.
//!
//! The library contains panics, so what goes wrong inside work is written down, not asserted.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use workload::{Error, ErrorKind};

#[derive(Default)]
pub struct Ledger {
    opened: AtomicU64,
    closed: AtomicU64,
    pub returned: AtomicU64,
    pub panicked: AtomicU64,
    /// The errors that the hook for unobserved ones should hear of, and has, time-outs aside.
    pub unobserved: (AtomicU64, AtomicU64),
    /// Futures that have timed out, whose destructors may not have panicked.
    excused: AtomicU64,
    pub no_thread: AtomicU64,
    faults: Mutex<Vec<String>>,
}

impl Ledger {
    pub fn opened(&self) -> u64 {
        self.opened.load(Relaxed)
    }

    pub fn is_settled(&self) -> bool {
        let is_closed = self.closed.load(SeqCst) == self.opened.load(SeqCst);
        let (due, heard) = (self.unobserved.0.load(SeqCst), self.unobserved.1.load(SeqCst));
        is_closed && (heard..=heard + self.excused.load(SeqCst)).contains(&due)
    }

    pub fn hear_unobserved(&self, error: &Error) {
        self.unobserved.1.fetch_add(u64::from(error.kind() != ErrorKind::TimedOut), SeqCst);
    }

    pub fn fault(&self, what: String) {
        let mut faults = self.faults.lock().unwrap();
        if faults.len() < 20 {
            faults.push(what);
        }
    }

    pub fn faults(&self) -> Vec<String> {
        self.faults.lock().unwrap().clone()
    }

    pub fn open(&'static self, audience: Audience, may_time_out: bool) -> Arc<Ticket> {
        self.opened.fetch_add(1, SeqCst);
        Arc::new(Ticket { ledger: self, audience, may_time_out, marks: AtomicU8::new(0) })
    }
}

/// Who is to hear of a failure.
#[derive(Clone, Copy, Debug)]
pub enum Audience {
    Handler,
    Hook,
    /// Either may stop listening.
    TaskOwner,
    FutureOwner,
}

pub const STARTED: u8 = 1;
pub const RETURNED: u8 = 1 << 1;
pub const PANICKED: u8 = 1 << 2;
const TOLD_SUCCESS: u8 = 1 << 3;
const TOLD_PANIC: u8 = 1 << 4;
const TOLD_REFUSAL: u8 = 1 << 5;
const TOLD_TIME_OUT: u8 = 1 << 6;

/// The story of one submission. It is checked when the last holder lets go.
pub struct Ticket {
    ledger: &'static Ledger,
    audience: Audience,
    may_time_out: bool,
    marks: AtomicU8,
}

impl Ticket {
    pub fn mark(&self, mark: u8) {
        if self.marks.fetch_or(mark, Relaxed) & mark != 0 {
            self.ledger.fault(format!("{mark:#08b} happened twice"));
        }
    }

    pub fn tell(&self, error: Option<Error>) {
        let kind = error.map(|error| error.kind());
        if kind == Some(ErrorKind::NoThread) {
            self.ledger.no_thread.fetch_add(1, Relaxed);
        }
        self.mark(match kind {
            None => TOLD_SUCCESS,
            Some(ErrorKind::Panicked) => TOLD_PANIC,
            Some(ErrorKind::TimedOut) => TOLD_TIME_OUT,
            Some(_) => TOLD_REFUSAL,
        });
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        const RAN: u8 = STARTED | RETURNED;
        const BROKE: u8 = STARTED | PANICKED;
        use Audience::{FutureOwner, Handler, Hook, TaskOwner};

        let (ledger, marks) = (self.ledger, *self.marks.get_mut());
        match (self.audience, marks & 0b111, marks & !0b111) {
            (Hook, 0 | BROKE, 0) | (TaskOwner, BROKE, 0) => {
                ledger.unobserved.0.fetch_add(1, SeqCst);
            }
            (Handler | TaskOwner, BROKE, TOLD_TIME_OUT) | (FutureOwner, STARTED, TOLD_TIME_OUT)
                if self.may_time_out =>
            {
                ledger.excused.fetch_add(u64::from(marks & PANICKED == 0), SeqCst);
                ledger.unobserved.0.fetch_add(1, SeqCst);
            }
            (Handler | TaskOwner, RAN, TOLD_TIME_OUT) if self.may_time_out => {}
            (Handler | TaskOwner | FutureOwner, 0, TOLD_REFUSAL)
            | (Handler | TaskOwner | FutureOwner, BROKE, TOLD_PANIC)
            | (TaskOwner | FutureOwner, RAN, TOLD_SUCCESS)
            | (Handler | Hook | TaskOwner, RAN, 0)
            | (TaskOwner | FutureOwner, 0, 0)
            | (FutureOwner, STARTED, 0) => {}
            _ => ledger.fault(format!("{marks:#08b} is no outcome for {:?}", self.audience)),
        }
        if marks & RETURNED != 0 {
            ledger.returned.fetch_add(1, Relaxed);
        } else if marks & PANICKED != 0 {
            ledger.panicked.fetch_add(1, Relaxed);
        }
        ledger.closed.fetch_add(1, SeqCst);
    }
}

/// Counts the work that is inside a limit, and not waiting for nested work.
#[derive(Default)]
#[repr(align(64))]
pub struct Gauge {
    inside: AtomicUsize,
    /// The limit is never higher than this during the round.
    pub ceiling: AtomicUsize,
}

pub struct Inside(&'static Gauge);

impl Gauge {
    pub fn enter(&'static self, ledger: &Ledger, limit: &str) -> Inside {
        let (inside, ceiling) = (self.inside.fetch_add(1, SeqCst) + 1, self.ceiling.load(Relaxed));
        if inside > ceiling {
            ledger.fault(format!("{inside} are inside a {limit} limit of {ceiling}"));
        }
        Inside(self)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        self.0.inside.fetch_sub(1, SeqCst);
    }
}
