//! What a server's middleware needs of the scheduler.

mod admission;
#[cfg(feature = "http")]
mod response;

pub use crate::scheduler::Scope;
pub use admission::{
    Admission, Destination, Head, admit, body_error, check_layer, current_scope, is_past_deadline,
    is_taking_turn, poll_request, reject_body, reject_if_stalled, unstarted,
};
#[cfg(feature = "http")]
pub use response::http_response;
