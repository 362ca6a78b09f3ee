//! Jobs that take their pipeline, limits and `invocation` from the attributes.

use std::sync::mpsc::{Receiver, channel};
use std::thread;

use workload::InvocationType::{Blocking, NonBlocking};
use workload::{
    CallContext, ErrorKind, Job, Lane, RequestType, Settings, WorkloadManager, elastic_workload,
    invoke_non_blocking, pipeline_config, static_workload,
};
use workload_tests::{Gate, eventually, receive};

use crate::support::Mode::{Epc, Pc, Pec, Pic};
use crate::support::{Ran, fed, listed, modes, with_errors};

#[pipeline_config(lane = WillBlock, max_concurrent = 4, max_queue_depth = 0)]
struct Io;

#[static_workload(pipeline = Io, invocation = NonBlocking, keys = ["ping"])]
struct Ping;

#[elastic_workload(pipeline = Io, invocation = Either, routes = ["GET /cache"])]
struct Lookup;

#[static_workload(pipeline = Io, invocation = Blocking, max_concurrent = 1, keys = ["query"])]
struct Query;

#[static_workload(pipeline = Io, keys = ["unsaid"])]
struct Unsaid;

fn manager() -> WorkloadManager {
    workload_tests::checked_builder().default_lane(Lane::WillBlock).build().unwrap()
}

fn probe(request: &RequestType<'_>) -> (Job, Receiver<Ran>) {
    let (report, ran) = channel();
    (Job::for_request(request, move || report.send(Ran::here()).unwrap()), ran)
}

#[test]
fn the_invocation_option_chooses_the_mode() {
    let cases = [
        (RequestType::key("ping"), Pc, Pc),
        (RequestType::http("GET", "/cache/7"), Epc, Pic),
        (RequestType::key("query"), Epc, Pec),
        (RequestType::key("unsaid"), Epc, Pec),
    ];
    for (request, if_it_may_block, if_not) in cases {
        for (may_block, mode) in [(true, if_it_may_block), (false, if_not)] {
            let (job, ran) = probe(&request);
            let strategy = manager().strategy(listed([job]));
            if may_block {
                strategy.produce()
            } else {
                invoke_non_blocking(|| strategy.produce())
            }
            assert_eq!(modes(&strategy), [mode], "{request:?}");
            assert_eq!(receive(&ran).thread == thread::current().id(), mode != Pec, "{request:?}");
        }
    }
}

#[test]
fn the_builder_overrides_the_invocation() {
    let builder =
        workload_tests::checked_builder().workload("Query", |it| it.invocation(NonBlocking));
    let (job, ran) = probe(&RequestType::key("query"));
    let strategy = builder.build().unwrap().strategy(listed([job]));
    strategy.produce();
    assert_eq!((modes(&strategy), ran.try_recv()), (vec![Pc], Ok(Ran::here())));
}

#[test]
fn a_retuned_invocation_reaches_a_strategy_that_exists() {
    let (manager, (feed, producer)) = (manager(), fed());
    let strategy = manager.strategy(producer);
    manager.retune(Settings::new().workload("Query", |it| it.invocation(NonBlocking))).unwrap();
    let (job, ran) = probe(&RequestType::key("query"));
    feed.send(job).unwrap();
    strategy.produce();
    assert_eq!((modes(&strategy), ran.try_recv()), (vec![Pc], Ok(Ran::here())));
}

#[test]
fn a_strategy_keeps_its_default_pipeline_for_jobs_without_a_request() {
    let builder =
        workload_tests::checked_builder().add_pipeline("Next", |it| it).default_pipeline("Io");
    let manager = builder.build().unwrap();
    let jobs = [Job::new(Blocking, || ()), Job::for_request(&RequestType::key("other"), || ())];
    let strategy = manager.strategy(listed(jobs));
    manager.retune(Settings::new().default_pipeline("Next")).unwrap();
    strategy.produce();
    let completed = |name| manager.pipeline_named(name).unwrap().stats().completed;
    eventually(|| ["Io", "Next"].map(completed) == [1, 1]);
}

#[test]
fn a_job_counts_against_its_workloads_limit() {
    let (manager, gate) = (manager(), Gate::new());
    let query = || Job::for_request(&RequestType::key("query"), gate.job());
    let (second, errors) = with_errors(query());
    let (other, ran) = probe(&RequestType::key("unsaid"));
    manager.strategy(listed([query(), second, other])).dispatch();

    assert_eq!(receive(&errors), ErrorKind::Rejected);
    receive(&ran);
    let stats = manager.workload::<Query>().stats();
    assert_eq!((stats.running, stats.rejected), (1, 1));
    gate.open();
    eventually(|| manager.pipeline::<Io>().stats().completed == 2);
}

#[test]
fn a_job_has_its_requests_context() {
    for key in ["ping", "query"] {
        let request = RequestType::key(key).with_context(CallContext::new().with_tenant("a"));
        let (report, seen) = channel();
        let job = Job::for_request(&request, move || report.send(CallContext::current()).unwrap());
        manager().strategy(listed([job])).produce();
        assert_eq!(receive(&seen).tenant(), Some("a"));
    }
}

#[test]
fn a_job_of_another_lane_runs_on_that_lanes_thread() {
    let (report, name) = channel();
    let work = move || report.send(thread::current().name().map(str::to_owned)).unwrap();
    let job = Job::for_request(&RequestType::key("query"), work);
    let strategy = manager().lane(Lane::CpuIntense).strategy(listed([job]));
    strategy.dispatch();
    assert_eq!(receive(&name).as_deref(), Some("wl-will-block"));
    assert_eq!(modes(&strategy), [Pec]);
}

#[test]
fn unmapped_jobs_go_to_the_default_pipeline_or_are_told() {
    let jobs = || [Job::for_request(&RequestType::key("other"), || ()), Job::new(Blocking, || ())];
    for job in jobs() {
        let (job, errors) = with_errors(job);
        manager().strategy(listed([job])).produce();
        assert_eq!(errors.try_recv(), Ok(ErrorKind::NoPipeline));
    }
    let manager = workload_tests::checked_builder().default_pipeline("Io").build().unwrap();
    manager.strategy(listed(jobs())).produce();
    eventually(|| manager.pipeline::<Io>().stats().completed == 2);
}

#[test]
fn an_error_does_not_call_the_lane_a_pipeline() {
    let (report, errors) = channel();
    let job = Job::new(NonBlocking, || std::panic::resume_unwind(Box::new(())));
    let job = job.on_error(move |error| report.send(error).unwrap());
    manager().strategy(listed([job])).produce();
    let error = receive(&errors);
    assert_eq!((error.kind(), error.pipeline()), (ErrorKind::Panicked, None));
}
