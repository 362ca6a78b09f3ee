//! The queue disciplines and the per-call context, through the real scheduler.

mod adaptive_lifo;
mod context;
mod deadlines;
mod fair;
mod overload;
mod priority;
mod retry_after;
mod support;
