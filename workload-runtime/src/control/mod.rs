//! What finds a limit. Plain data that is told the time.

pub(crate) mod adaptive;
