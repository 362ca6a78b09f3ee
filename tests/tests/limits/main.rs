//! Time-outs, rates, costs, breakers and partitions, and slots in hand.

mod breakers;
mod costs;
mod partitions;
mod permits;
mod process;
mod rates;
mod retries;
mod retuned;
mod support;
mod timeouts;
