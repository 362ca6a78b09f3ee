//! Numbers from measurements, as a configuration file.
//!
//! `capacity` says what floods have shown, `numbers` chooses, `replay` tries the choice on ordinary traffic, and
//! `proposal` puts the result into words. `subject` knows which options that takes.

mod capacity;
mod numbers;
mod proposal;
mod replay;
mod subject;
mod warnings;

use std::fmt;

use crate::config::{Edit, PipelineId, Plan};
use crate::report::Profile;
use crate::report::snapshot::Snapshot;

/// What a manager proposes. As text it is the manager's configuration file with the proposed values in it, each with
/// its reason. What it has to say of each pipeline, and the warnings, come first as comments. The wording may change.
#[derive(Clone, Debug)]
pub struct Advice {
    notes: Vec<String>,
    warnings: Vec<String>,
    file: String,
}

const TITLE: &str = "# Proposed from what this process has measured.";
const NOTE: &str = "# Advice: ";
const WARNING: &str = "# Warning: ";

impl Advice {
    /// `write` gives the configuration file with these edits in it.
    pub(crate) fn new(
        snapshot: &Snapshot,
        plan: &Plan,
        profile: impl Fn(PipelineId) -> Profile,
        write: impl FnOnce(&[Edit<'_>], &mut Vec<String>) -> String,
    ) -> Self {
        let (mut edits, mut notes, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for item in plan.pipelines.iter() {
            // The built-in pipeline is last, and is missing while it is hidden.
            let lane = &snapshot.lanes[item.target.lane().index()];
            let Some(pipeline) = lane.pipelines.get(item.target.pipeline.index.get()) else {
                continue;
            };
            let profile = profile(item.target.pipeline);
            let proposal = proposal::of(item, plan, pipeline, &profile);
            notes.extend(proposal.notes.iter().map(|it| format!("{:?}: {it}", pipeline.name)));
            warnings.extend(warnings::of_pipeline(plan.pipeline(item.target), pipeline, &profile));
            warnings.extend(proposal.edits.iter().flat_map(warnings::of_edit));
            edits.extend(proposal.edits);
        }
        warnings.extend(warnings::of_routing(snapshot, plan));
        let file = write(&edits, &mut warnings);
        // The file may be advice that was taken earlier.
        let is_stale = |line: &&str| {
            line.trim().is_empty() || [TITLE, NOTE, WARNING].iter().any(|it| line.starts_with(it))
        };
        let file = file.split_inclusive('\n').skip_while(is_stale).collect();
        Self { notes, warnings, file }
    }

    /// What looks wrong in the configuration, one line of text each.
    pub fn warnings(&self) -> impl ExactSizeIterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{TITLE}")?;
        self.warnings().try_for_each(|warning| writeln!(f, "{WARNING}{warning}"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{NOTE}{note}"))?;
        write!(f, "\n{}", self.file)
    }
}
