//! `observe`, advice, and what a manager remembers of trouble.

mod advice;
mod memory;
mod observe;
mod traffic;
