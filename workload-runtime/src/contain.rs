//! The fences around user code.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use crate::sync::per_thread;

/// The message of a caught panic.
pub(crate) type Panic = Arc<str>;

#[inline]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Panic> {
    panic::catch_unwind(AssertUnwindSafe(f)).map_err(message)
}

/// For code whose panic has nobody to go to but the process's panic hook.
#[inline]
pub(crate) fn shield(f: impl FnOnce()) {
    let _ = catch(f);
}

#[inline]
pub(crate) fn discard<T>(value: T) {
    shield(|| drop(value));
}

#[cold]
fn message(payload: Box<dyn Any + Send>) -> Panic {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    let message = text.unwrap_or("a value that is not text").into();
    // The payload's destructor may panic with another such payload, without end.
    if let Err(next) = panic::catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(next);
    }
    message
}

#[derive(Clone, Copy, PartialEq)]
enum Purity {
    NotRequired,
    Required,
    Broken,
}

per_thread! {
    static PURITY: Cell<Purity> = Cell::new(Purity::NotRequired);
}

/// Runs a policy under a lane's lock. The error says how it misbehaved.
pub(crate) fn pure<R>(f: impl FnOnce() -> R) -> Result<R, String> {
    PURITY.with(|purity| purity.set(Purity::Required));
    let result = catch(f);
    match PURITY.with(|purity| purity.replace(Purity::NotRequired)) {
        Purity::Broken => Err("called the manager".to_owned()),
        _ => result.map_err(|message| format!("panicked: {message:?}")),
    }
}

/// Unwinds out of a policy that is about to take one of the manager's locks.
#[inline]
pub(crate) fn forbid_in_policy() {
    if PURITY.try_with(Cell::get).is_ok_and(|purity| purity != Purity::NotRequired) {
        PURITY.with(|purity| purity.set(Purity::Broken));
        panic::resume_unwind(Box::new("a policy called the manager"));
    }
}
