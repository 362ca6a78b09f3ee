//! Async functions, and functions that return a future.

use std::cell::Cell;
use std::fmt::Display;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::thread::{self, ThreadId};

use futures_util::future::{BoxFuture, LocalBoxFuture};
use futures_util::poll;
use workload::{Error, ErrorKind, elastic_workload, static_workload};

use crate::support::{
    ApiError, Single, assert_holds_a_slot, manager, occupy, stats_of, yield_once,
};

#[tokio::test]
async fn runs_where_it_is_awaited_and_need_not_be_send() {
    #[static_workload]
    async fn local(visits: Rc<Cell<u8>>) -> ThreadId {
        yield_once().await;
        visits.set(1);
        thread::current().id()
    }

    let visits = Rc::new(Cell::new(0));
    let result: Result<ThreadId, Error> = manager().scope_future(local(visits.clone())).await;
    assert_eq!((result.unwrap(), visits.get()), (thread::current().id(), 1));
}

#[tokio::test]
async fn is_send_if_its_body_is() {
    #[elastic_workload]
    async fn longer<'a, T: AsRef<str> + Sync>(a: &'a T, b: &'a T) -> &'a str {
        yield_once().await;
        std::cmp::max_by_key(a.as_ref(), b.as_ref(), |text| text.len())
    }

    let work = async { longer(&String::from("ab"), &String::from("c")).await.map(str::len) };
    let length = tokio::spawn(async { manager().scope_future(work).await });
    assert_eq!(length.await.unwrap().unwrap(), 2);
}

#[tokio::test]
async fn is_submitted_at_its_first_poll_and_frees_its_slot_when_dropped() {
    #[static_workload]
    async fn endless() {
        std::future::pending().await
    }

    let manager = manager();
    let test = async {
        let mut future = Box::pin(endless());
        assert_eq!(stats_of(&manager, "endless").submitted, 0);
        assert!(poll!(&mut future).is_pending());
        assert_eq!(stats_of(&manager, "endless").running, 1);
        drop(future);
        assert_eq!(stats_of(&manager, "endless").running, 0);
    };
    manager.scope_future(test).await;
}

#[tokio::test]
async fn the_written_type_still_guides_coercions_and_question_marks() {
    #[static_workload]
    async fn either(number: bool) -> Box<dyn Display> {
        if number {
            return Box::new(1);
        }
        Box::new("one")
    }
    #[elastic_workload]
    async fn opaque_ok(text: &str) -> Result<impl Display + use<>, Box<dyn std::error::Error>> {
        Ok(text.parse::<u8>()?)
    }

    let test = async {
        assert_eq!(either(true).await.unwrap().to_string(), "1");
        assert_eq!(either(false).await.unwrap().to_string(), "one");
        assert_eq!(opaque_ok("2").await.unwrap().unwrap().to_string(), "2");
        assert!(opaque_ok("x").await.unwrap().is_err());
    };
    manager().scope_future(test).await;
}

#[tokio::test]
async fn every_kind_of_future_holds_its_slot_across_awaits() {
    #[static_workload(pipeline = Single)]
    async fn asynchronous(text: &str) -> usize {
        yield_once().await;
        text.len()
    }
    #[static_workload(pipeline = Single)]
    fn opaque(text: &str) -> impl Future<Output = usize> + Send {
        let work = async move {
            yield_once().await;
            text.len()
        };
        futures_util::FutureExt::fuse(work)
    }
    #[elastic_workload(pipeline = Single)]
    fn pinned(text: &str) -> Pin<Box<dyn Future<Output = usize> + Send + '_>> {
        Box::pin(async move {
            yield_once().await;
            text.len()
        })
    }
    #[static_workload(pipeline = Single)]
    fn aliased(text: &str) -> BoxFuture<'_, usize> {
        Box::pin(async move {
            yield_once().await;
            text.len()
        })
    }

    assert_eq!(assert_holds_a_slot(asynchronous("a")).await.unwrap(), 1);
    assert_eq!(assert_holds_a_slot(opaque("ab")).await.unwrap(), 2);
    assert_eq!(assert_holds_a_slot(pinned("abc")).await.unwrap(), 3);
    assert_eq!(assert_holds_a_slot(aliased("abcd")).await.unwrap(), 4);
}

#[tokio::test]
async fn a_function_that_returns_a_future_makes_it_at_the_call() {
    #[static_workload]
    fn detached(calls: &mut u8) -> impl Future<Output = Result<u8, ApiError>> + use<> {
        *calls += 1;
        let seen = *calls;
        async move { Ok(seen + Ok::<_, Error>(0)?) }
    }
    #[static_workload]
    fn early(calls: &mut u8) -> LocalBoxFuture<'_, &mut u8> {
        if *calls == 0 {
            return Box::pin(std::future::pending());
        }
        Box::pin(std::future::ready(calls))
    }

    let mut calls = 0;
    let future = pin!(detached(&mut calls));
    assert_eq!(calls, 1);
    assert_eq!(manager().scope_future(future).await.unwrap(), Ok(1));
    assert_eq!(*manager().scope_future(early(&mut calls)).await.unwrap(), 1);
}

#[tokio::test]
async fn a_refusal_is_the_outer_error_or_with_map_err_the_functions_own() {
    type ApiResult = Result<u8, ApiError>;

    #[static_workload(pipeline = Single)]
    async fn wrapped(result: ApiResult) -> ApiResult {
        result
    }
    #[static_workload(pipeline = Single, map_err)]
    async fn through_from(result: ApiResult) -> ApiResult {
        result
    }
    #[elastic_workload(pipeline = Single, map_err = kind_of)]
    fn through_path() -> impl Future<Output = Result<u8, ErrorKind>> {
        std::future::ready(Ok(1))
    }
    fn kind_of(error: Error) -> ErrorKind {
        error.kind()
    }

    let manager = manager();
    let test = async {
        assert_eq!(wrapped(Err(ApiError::Own)).await.unwrap(), Err(ApiError::Own));
        assert_eq!(through_from(Err(ApiError::Own)).await, Err(ApiError::Own));
        assert_eq!(through_from(Ok(1)).await, Ok(1));
        assert_eq!(through_path().await, Ok(1));

        let gate = occupy(&manager.pipeline::<Single>());
        assert_eq!(wrapped(Ok(1)).await.unwrap_err().kind(), ErrorKind::Rejected);
        assert_eq!(through_from(Ok(1)).await, Err(ApiError::Refused(ErrorKind::Rejected)));
        assert_eq!(through_path().await, Err(ErrorKind::Rejected));
        gate.open();
    };
    manager.scope_future(test).await;
}
