//! Lanes: schedulables, control while running, policies, listeners and threads.

mod comparator;
mod control;
mod diagnosis;
mod faulty_policies;
mod listeners;
#[cfg(target_os = "linux")]
mod priorities;
mod qualifiers;
mod random;
mod schedulables;
mod selectors;
mod support;
mod threads;
mod timers;
