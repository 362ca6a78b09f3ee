//! Numbers from measurements, as a configuration file.

mod estimate;
mod proposal;
mod warnings;

use std::fmt;

use crate::config::Plan;
use crate::report::snapshot::Snapshot;

/// What a manager proposes. As text it is a configuration file, with the reason beside each value, and
/// the warnings as comments. The wording may change.
#[derive(Clone, Debug)]
pub struct Advice {
    tables: Vec<String>,
    warnings: Vec<String>,
}

impl Advice {
    pub(crate) fn new(snapshot: &Snapshot, plan: &Plan) -> Self {
        let (mut tables, mut warnings) = (Vec::new(), Vec::new());
        for item in plan.pipelines.iter() {
            // The built-in pipeline is last, and is missing while it is hidden.
            let lane = &snapshot.lanes[item.target.lane().index()];
            let Some(pipeline) = lane.pipelines.get(item.target.pipeline.index.get()) else {
                continue;
            };
            tables.push(proposal::table(item, plan, pipeline));
            warnings.extend(warnings::of_pipeline(plan.pipeline(item.target), pipeline));
        }
        warnings.extend(warnings::of_routing(snapshot, plan));
        Self { tables, warnings }
    }

    /// What looks wrong in the configuration, one line of text each.
    pub fn warnings(&self) -> impl ExactSizeIterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Proposed from what this process has measured.")?;
        self.warnings().try_for_each(|warning| writeln!(f, "# Warning: {warning}"))?;
        self.tables.iter().try_for_each(|table| write!(f, "\n{table}"))
    }
}
