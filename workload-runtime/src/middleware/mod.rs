//! What the HTTP layers call.

mod chain;
mod inbound;
mod outbound;
#[cfg(feature = "http")]
mod response;

pub use crate::scheduler::Scope;
pub use chain::{
    Envelope, in_attempt, internal_attempt, is_in_attempt, is_in_internal_attempt, note_setback,
    wait_downstream,
};
pub use inbound::{
    Destination, Disposition, Head, admit, body_error, check_layer, current_scope,
    is_past_deadline, is_taking_turn, poll_request, reject_body, reject_if_stalled, unstarted,
};
pub use outbound::OutboundCall;
#[cfg(feature = "http")]
pub use response::http_response;
