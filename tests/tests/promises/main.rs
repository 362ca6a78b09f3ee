//! The promises, a module each, and the rest of the scheduler's contract.
//! `docs/promises.md` says what each one covers.
//!
//! The rest is tasks, handlers, full queues, refused threads and shutdown. Here, in `model` and in `chaos`,
//! each critical section also checks the scheduler's invariants.
//!
//! Promise 13 is tested in `http`. Random mixes of time-outs, breakers, rates, costs, partitions, nesting and
//! both layers must refuse nothing in front of a healthy backend. Against a host that refuses some calls, the
//! client layer must serve as many as no layer. A longer run:
//! `COMPOSITION_SEEDS=500 CLIENT_SEEDS=100 cargo test --release -p workload-tests --test http`

mod bad_configuration;
mod bystanders;
mod containment;
mod cooperation;
mod exact_limits;
mod expiry;
mod idle;
mod isolation;
mod nesting;
mod one_outcome;
mod slots;
mod submitting;

mod handlers;
mod refused_threads;
mod shutdown;
mod stats;
mod support;
mod tasks;
mod test_managers;
mod when_full;
