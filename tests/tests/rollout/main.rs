//! `observe`, advice, and what a manager remembers of trouble.

mod advice;
mod file;
mod load;
mod memory;
mod observe;
mod threads;
mod traffic;
