//! Elastic limits, through annotated functions and the real scheduler, on a manual clock.

mod algorithms;
mod backend;
mod bounds;
mod latency;
mod outcomes;
mod overload;
