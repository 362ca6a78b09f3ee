//! From layers of settings to a plan: `merge` lets the higher layer win, `fill` adds the defaults
//! and checks the result. Both go on after a problem, so that one report has them all.

mod fill;
mod merge;

use super::{Plan, Problem, Settings};

/// Settings of one precedence. Within a layer, two defaults or two targets for a route conflict.
pub(crate) type Layer = Settings;

pub(crate) fn resolve<'a>(
    layers: impl IntoIterator<Item = &'a Layer>,
    problems: &mut Vec<Problem>,
) -> Plan {
    let merged = merge::merge(layers, problems);
    fill::fill(merged, problems)
}
