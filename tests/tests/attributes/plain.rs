//! `fn f() -> T` becomes `fn f() -> Task<T>`.

use std::fmt::Display;
use std::num::ParseIntError;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, ThreadId};

use workload::{ErrorKind, Task, static_workload};
use workload_tests::receive;

use crate::support::{Single, manager, occupy, stats_of};

#[test]
fn runs_on_another_thread_and_is_counted() {
    #[static_workload]
    fn running_thread() -> ThreadId {
        thread::current().id()
    }

    let manager = manager();
    let task: Task<ThreadId> = manager.scope(running_thread);
    assert_ne!(task.wait().unwrap(), thread::current().id());
    assert_eq!(stats_of(&manager, "running_thread").submitted, 1);
}

#[test]
fn is_submitted_at_the_call() {
    #[static_workload]
    fn announce(started: Sender<&'static str>) {
        started.send("started").unwrap();
    }

    let (started, news) = mpsc::channel();
    let manager = manager();
    let _never_awaited: Task<()> = manager.scope(|| announce(started));
    assert_eq!(receive(&news), "started");
}

#[tokio::test]
async fn can_be_awaited() {
    #[static_workload]
    fn double(number: u8) -> u8 {
        2 * number
    }

    assert_eq!(manager().scope_future(async { double(21).await }).await.unwrap(), 42);
}

#[test]
fn return_and_question_mark_leave_the_work() {
    #[static_workload]
    fn parse(text: &'static str) -> Result<Box<dyn Display + Send>, ParseIntError> {
        if text.is_empty() {
            return Ok(Box::new("nothing"));
        }
        Ok(Box::new(text.parse::<u8>()?))
    }

    manager().scope(|| {
        assert_eq!(parse("").wait().unwrap().unwrap().to_string(), "nothing");
        assert_eq!(parse("7").wait().unwrap().unwrap().to_string(), "7");
        assert!(parse("x").wait().unwrap().is_err());
    });
}

#[test]
fn instances_of_a_generic_function_share_one_workload() {
    #[static_workload]
    fn repeat<T, const N: usize>(value: T, suffix: impl Display + Send + 'static) -> String
    where
        T: Display + Send + 'static,
    {
        format!("{value}{suffix}").repeat(N)
    }

    let manager = manager();
    manager.scope(|| {
        assert_eq!(repeat::<_, 2>(1, '!').wait().unwrap(), "1!1!");
        assert_eq!(repeat::<_, 1>("a", 2).wait().unwrap(), "a2");
    });
    assert_eq!(stats_of(&manager, "repeat").submitted, 2);
}

#[test]
fn may_return_impl_trait() {
    #[static_workload]
    fn count_to(text: String) -> Result<(impl Iterator<Item = u8>, String), ParseIntError> {
        Ok((1..=text.parse()?, text))
    }

    let (numbers, _) = manager().scope(|| count_to("3".into()).wait()).unwrap().unwrap();
    assert_eq!(numbers.collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn may_call_itself_under_a_limit_of_one() {
    #[static_workload(pipeline = Single)]
    fn factorial(n: u32) -> u32 {
        if n == 0 { 1 } else { n * factorial(n - 1).wait().unwrap() }
    }

    assert_eq!(manager().scope(|| factorial(5).wait()).unwrap(), 120);
}

#[test]
fn a_refusal_and_a_panic_are_errors_of_the_task() {
    #[static_workload(pipeline = Single)]
    fn explode() -> u8 {
        panic!("on purpose")
    }

    assert_eq!(manager().scope(|| explode().wait()).unwrap_err().kind(), ErrorKind::Panicked);
    let manager = manager();
    let gate = occupy(&manager.pipeline::<Single>());
    assert_eq!(manager.scope(|| explode().wait()).unwrap_err().kind(), ErrorKind::Rejected);
    gate.open();
}

#[test]
fn keeps_other_attributes() {
    /// Documented.
    #[static_workload]
    #[inline]
    #[expect(non_snake_case, clippy::mixed_attributes_style)]
    fn Oddly_named() -> u8 {
        #![expect(unused_variables)]
        let unused = 0;
        1
    }

    assert_eq!(manager().scope(|| Oddly_named().wait()).unwrap(), 1);
}

#[test]
fn may_come_from_a_declarative_macro() {
    macro_rules! declare {
        ($name:ident($argument:ident) -> $output:ty, $pipeline:path, $limit:expr, $route:literal) => {
            #[static_workload(pipeline = $pipeline, max_concurrent = $limit, routes = [$route])]
            fn $name($argument: u8, number: u8) -> $output {
                $argument - number
            }
        };
    }
    declare!(subtract(number) -> u8, crate::support::Roomy, 1 + 2, "/plain/declared");

    let manager = manager();
    assert_eq!(manager.scope(|| subtract(5, 3).wait()).unwrap(), 2);
    assert_eq!(stats_of(&manager, "subtract").limit, 3);
}
