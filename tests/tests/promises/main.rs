//! The ten promises, a module each, and the rest of the scheduler's contract.
//! `docs/promises.md` says what each one covers.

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
