//! The configuration that is in force.

use crate::config::Plan;
use crate::routing::Router;

pub(crate) struct Live {
    pub(crate) plan: Plan,
    pub(crate) router: Router,
}
