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

use workload_options::Key;

use crate::config::{Edit, EditedFile, PipelineId, Plan};
use crate::report::Profile;
use crate::report::snapshot::Snapshot;

/// What a manager proposes. As text it is the settings of the manager's configuration file, with the proposed values in
/// them, each with its reason. What it has to say of each pipeline, and the warnings, come first as comments. The wording
/// may change.
///
/// That text is for pages and logs, so it lacks the file's own comments and a fleet's `url`. [`Advice::whole_file`] has them.
#[derive(Clone)]
pub struct Advice {
    notes: Vec<String>,
    warnings: Vec<String>,
    file: EditedFile,
}

const TITLE: &str = "# Proposed from what this process has measured.";
const LEFT_OUT: &str = "# Any comments of your file are left out. Advice::whole_file keeps them.";
const NOTE: &str = "# Advice: ";
const WARNING: &str = "# Warning: ";

impl Advice {
    /// `write` gives the configuration file with these edits in it.
    pub(crate) fn new(
        snapshot: &Snapshot,
        plan: &Plan,
        profile: impl Fn(PipelineId) -> Profile,
        write: impl FnOnce(&[Edit<'_>], &mut Vec<String>) -> EditedFile,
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
            let limits = plan.pipeline(item.target);
            warnings.extend(warnings::of_threads(limits, pipeline));
            if !proposal.edits.iter().any(|it| it.sets(Key::MaxLatency)) {
                warnings.extend(warnings::of_queue(limits, pipeline, &profile));
            }
            warnings.extend(proposal.edits.iter().flat_map(warnings::of_edit));
            edits.extend(proposal.edits);
        }
        warnings.extend(warnings::of_routing(snapshot, plan));
        if snapshot.failed_reload.is_some() {
            warnings.insert(0, "the file was refused at the last reload, so this lacks its latest edits; mend it first".into());
        }
        let file = write(&edits, &mut warnings);
        Self { notes, warnings, file }
    }

    /// What looks wrong in the configuration, one line of text each.
    pub fn warnings(&self) -> impl ExactSizeIterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }

    /// The configuration file as it was last loaded, with the proposed values in it. Write it over that file, and reload.
    ///
    /// It has all that the file has, comments and passwords too, so keep it out of logs.
    pub fn whole_file(&self) -> String {
        let text = &self.file.whole;
        // The remarks of earlier advice end at an empty line.
        let is_earlier_advice = text.starts_with(TITLE);
        let is_remark =
            |line: &str| [TITLE, LEFT_OUT, NOTE, WARNING].iter().any(|it| line.starts_with(it));
        let lines = text.split_inclusive('\n').skip_while(|it| is_earlier_advice && is_remark(it));
        let file = String::from_iter(lines.skip_while(|it| it.trim().is_empty()));
        format!("{TITLE}\n{}\n{file}", self.remarks())
    }

    fn remarks(&self) -> String {
        let warnings = self.warnings().map(|it| format!("{WARNING}{it}\n"));
        warnings.chain(self.notes.iter().map(|it| format!("{NOTE}{it}\n"))).collect()
    }
}

impl fmt::Debug for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Advice").field(&self.to_string()).finish()
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{TITLE}\n{LEFT_OUT}\n{}\n{}", self.remarks(), self.file.shown.trim_start())
    }
}
