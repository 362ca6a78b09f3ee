//! `map_err` into error types that users cannot write a conversion for.

use std::io;

use http::StatusCode;
use workload::{CallContext, ErrorKind, WorkloadManager, pipeline_config, static_workload};
use workload_tests::block_on;

#[pipeline_config(max_concurrent = 1, queue = Unqueued)]
struct Converted;

#[static_workload(pipeline = Converted, map_err)]
async fn read() -> io::Result<u8> {
    Ok(1)
}

#[static_workload(pipeline = Converted, map_err)]
async fn serve(is_broken: bool) -> Result<u8, StatusCode> {
    assert!(!is_broken);
    Ok(1)
}

#[test]
fn errors_become_io_errors_and_status_codes() {
    let manager = WorkloadManager::builder().build().unwrap();
    let mut holder = Box::pin(manager.pipeline::<Converted>().run(std::future::pending::<()>()));
    assert!(workload_tests::poll_once(&mut holder).is_pending());

    let error = block_on(manager.scope_future(read())).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::ResourceBusy);
    assert_eq!(error.downcast::<workload::Error>().unwrap().kind(), ErrorKind::Rejected);
    assert_eq!(block_on(manager.scope_future(serve(false))), Err(StatusCode::SERVICE_UNAVAILABLE));

    drop(holder);
    let late = CallContext::new().with_deadline(std::time::Instant::now());
    let error = block_on(manager.scope_future(late.scope_future(read()))).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    assert_eq!(block_on(manager.scope_future(serve(true))), Err(StatusCode::INTERNAL_SERVER_ERROR));
}
