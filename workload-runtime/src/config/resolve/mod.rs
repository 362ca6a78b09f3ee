//! From layers of settings to a plan: `merge` lets the higher layer win, `fill` adds the defaults
//! and checks the result. Both go on after a problem, so that one report has them all.

mod check;
mod defaults;
mod fill;
mod fixed;
mod fleet;
mod merge;

use super::{Plan, Problem, Settings};

/// A layer is settings of one precedence. Within one, two defaults or two targets for a route
/// conflict. `running` is the plan in force, if there is one.
pub(crate) fn resolve<'a>(
    layers: impl IntoIterator<Item = &'a Settings>,
    running: Option<&Plan>,
    problems: &mut Vec<Problem>,
) -> Plan {
    // An option that could not be read would look like one that was removed.
    let is_whole = problems.is_empty();
    let plan = fill::fill(merge::merge(layers, running, problems), running, problems);
    if let Some(running) = running.filter(|_| is_whole) {
        fixed::check(running, &plan, problems);
    }
    plan
}
