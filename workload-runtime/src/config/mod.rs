//! What can be configured.

mod kinds;

pub use kinds::{InvocationType, Lane, QueueDiscipline, WhenFull};
