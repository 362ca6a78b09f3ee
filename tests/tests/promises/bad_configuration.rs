//! Promise 9: bad configuration fails early. What fails at compile time is in `ui/`.

use workload::{Lane, QueueDiscipline, Settings, WorkloadManager};
use workload_tests::one_pipeline;

#[test]
fn start_up_lists_every_problem_with_its_line() {
    let first = line!() + 2;
    let built = WorkloadManager::builder()
        .add_pipeline("zero", |p| p.max_concurrent(0))
        .add_pipeline("wide", |p| p.core_threads(3).max_concurrent(2))
        .add_pipeline("none", |p| p.queue(QueueDiscipline::Unqueued).max_queue_depth(1))
        .add_pipeline("path", |p| p.routes(["no-slash"]))
        .pipeline("wied", |p| p.max_concurrent(1))
        .add_workload("lost", |w| w.pipeline("nowhere"))
        .lane(Lane::BestEffort, |lane| lane.max_running(2))
        .build();
    let problems: Vec<_> = built.unwrap_err().problems().collect();
    let causes = ["zero", "core_threads", "Unqueued", "no-slash", "wide", "nowhere", "max_running"];
    for (line, cause) in (first..).zip(causes) {
        let place = format!("{}:{line}: ", file!());
        let is_it = |problem: &String| problem.starts_with(&place) && problem.contains(cause);
        assert!(problems.iter().any(is_it), "no {cause:?} at {place}{problems:#?}");
    }
    assert_eq!(problems.len(), causes.len(), "{problems:#?}");
}

#[test]
fn a_bad_retuning_changes_nothing() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(2));
    let half_bad = Settings::new().pipeline("p", |p| p.max_concurrent(5)).pipeline("q", |p| p);
    assert_eq!(manager.retune(half_bad).unwrap_err().problems().count(), 1);
    manager.retune(Settings::new()).unwrap();
    assert_eq!(pipeline.stats().limit, 2);
}
