//! A manager's state, as data, as text and as advice.

use std::time::Duration;

use super::WorkloadManager;
use crate::config::{Edit, EditedFile, Pattern};
use crate::control::advice::Advice;
use crate::index::WorkloadIndex;
use crate::report::snapshot::{MappingSnapshot, Snapshot};
use crate::scheduler::view;

impl WorkloadManager {
    /// Everything that the dashboard shows. Its time grows with the number of pipelines and workloads.
    pub fn snapshot(&self) -> Snapshot {
        let (live, scheduler) = (self.catalog().live.load_full(), &self.scheduler);
        let lanes = live.plan.lanes.iter().map(|plan| view::snapshot(scheduler, plan)).collect();
        let mappings = live.router.mappings().filter_map(|(mapping, is_hit)| {
            let (Pattern::Route(pattern) | Pattern::Key(pattern)) = &mapping.pattern;
            let target = mapping.target?;
            Some(MappingSnapshot {
                pattern: pattern.clone(),
                is_key: matches!(mapping.pattern, Pattern::Key(_)),
                pipeline: live.plan.pipeline(target).label.clone(),
                workload: (target.workload != WorkloadIndex::DIRECT)
                    .then(|| live.plan.workload(target).label.clone()),
                is_hit,
            })
        });
        let (now, changes) = (scheduler.clock.now(), self.catalog().history.changes());
        Snapshot {
            id: scheduler.id,
            taken: scheduler.clock.system_time(now),
            uptime: Duration::from_nanos(now - scheduler.started),
            lanes,
            mappings: mappings.collect(),
            unmapped_requests: live.router.unmapped_requests(),
            strategies: self.catalog().strategies.snapshot(),
            changes: changes.all,
            failed_reload: changes.failed_reload,
            default_pipeline: live
                .plan
                .default_pipeline
                .map(|it| live.plan.pipeline(it).label.clone()),
        }
    }

    /// A readable tree of lanes, pipelines, workloads and strategies, with the work that has been running and
    /// waiting longest. It is for people: its form may change.
    pub fn dump(&self) -> String {
        let mut text = String::new();
        super::dump::write_all(&mut text, &self.snapshot()).expect("a `String` takes any text");
        text
    }

    /// Numbers for each pipeline, from what has been measured since start-up, and what looks wrong.
    ///
    /// It tries them on a sample of each pipeline's calls, which takes some milliseconds for each.
    pub fn advice(&self) -> Advice {
        let (snapshot, live) = (self.snapshot(), self.catalog().live.load_full());
        let profile = |id| view::profile(&self.scheduler, id);
        Advice::new(&snapshot, &live.plan, profile, |edits, warnings| {
            self.file_with(edits, warnings)
        })
    }

    fn file_with(&self, edits: &[Edit<'_>], warnings: &mut Vec<String>) -> EditedFile {
        let layers = self.catalog().layers.lock();
        let is_retuned = |edit: &Edit<'_>| {
            edit.origins().any(|origin| layers.retuned.iter().any(|it| it.has_origin(origin)))
        };
        if edits.iter().any(is_retuned) {
            warnings.push("what retune has set outranks the file; call undo_retuning, or the advice will not hold".into());
        }
        #[cfg(feature = "config")]
        if let Some(file) = layers.source.clone() {
            drop(layers);
            return file.edited(edits, warnings);
        }
        EditedFile::of_edits(edits)
    }
}
