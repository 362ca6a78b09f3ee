//! What an elastic workload's algorithm is told.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use workload::{
    Bounds, LimitAlgorithm, Outcome, Sample, WorkloadManager, elastic_workload, report,
    static_workload,
};

use crate::support::{ApiError, manager, stats_of, yield_once};

/// Passes each sample on, and leaves the limit alone.
struct Recorder(Sender<Sample>);

impl LimitAlgorithm for Recorder {
    fn next_limit(&mut self, sample: &Sample) -> usize {
        self.0.send(*sample).unwrap();
        sample.limit
    }
}

/// Declares `recorder`, for the `algorithm` option, and `next_sample`, private to one test.
macro_rules! recorder {
    () => {
        static SAMPLES: LazyLock<(Sender<Sample>, Mutex<Receiver<Sample>>)> = LazyLock::new(|| {
            let (sender, receiver) = mpsc::channel();
            (sender, Mutex::new(receiver))
        });
        fn recorder() -> impl LimitAlgorithm {
            Recorder(SAMPLES.0.clone())
        }
        fn next_sample() -> Sample {
            workload_tests::receive(&SAMPLES.1.lock().unwrap())
        }
    };
}

type Answer = Result<u8, ApiError>;

/// Flags an `Ok` and an `Err`, to show that it is asked first.
fn is_overload(answer: &Answer) -> bool {
    matches!(answer, Ok(0) | Err(ApiError::Refused(_)))
}

fn cases() -> [(Answer, Outcome); 4] {
    [
        (Ok(0), Outcome::Overload),
        (Err(ApiError::Own), Outcome::Failure),
        (Err(ApiError::Refused(workload::ErrorKind::Expired)), Outcome::Overload),
        (Ok(1), Outcome::Success),
    ]
}

#[test]
fn the_bounds_and_the_first_limit_are_the_options() {
    recorder!();
    #[elastic_workload(
        min_concurrent = 2,
        initial_concurrent = 3,
        max_concurrent = 7,
        target_latency = "1s 250us",
        algorithm = recorder
    )]
    struct Bounded;

    let manager = manager();
    assert_eq!(stats_of(&manager, "Bounded").limit, 3);
    manager.workload::<Bounded>().spawn(|| ()).wait().unwrap();
    assert_eq!(next_sample().bounds, Bounds::new(2, 7, Some(Duration::from_micros(1_000_250))));
}

#[test]
fn a_plain_function_reports_its_result() {
    recorder!();
    #[elastic_workload(overload_if = is_overload, algorithm = recorder)]
    fn judged(answer: Answer) -> Answer {
        let number = answer?;
        Ok(number)
    }

    let manager = manager();
    for (answer, outcome) in cases() {
        let is_ok = answer.is_ok();
        assert_eq!(manager.scope(|| judged(answer).wait()).unwrap().is_ok(), is_ok);
        assert_eq!(next_sample().outcome, outcome);
    }
}

#[tokio::test]
async fn an_async_function_reports_its_result() {
    recorder!();
    #[elastic_workload(map_err, overload_if = is_overload, algorithm = recorder)]
    async fn judged_later(answer: Answer) -> Answer {
        let number = answer?;
        yield_once().await;
        Ok(number)
    }
    #[elastic_workload(overload_if = is_overload, algorithm = recorder)]
    fn judged_future(answer: Answer) -> impl Future<Output = Answer> {
        std::future::ready(answer)
    }

    let manager = manager();
    for (answer, outcome) in cases() {
        let answer = manager.scope_future(judged_later(answer)).await;
        assert_eq!(next_sample().outcome, outcome);
        let _ = manager.scope_future(judged_future(answer)).await.unwrap();
        assert_eq!(next_sample().outcome, outcome);
    }
}

#[test]
fn without_overload_if_only_an_err_is_a_failure() {
    recorder!();
    #[elastic_workload(algorithm = recorder)]
    fn fallible<T: Send + 'static>(result: Result<T, ()>) -> Result<T, ()> {
        result
    }
    #[elastic_workload(algorithm = recorder)]
    fn infallible() -> Option<u8> {
        None
    }

    manager().scope(|| {
        assert_eq!(fallible(Err::<u8, _>(())).wait().unwrap(), Err(()));
        assert_eq!(next_sample().outcome, Outcome::Failure);
        assert_eq!(fallible(Ok(1)).wait().unwrap(), Ok(1));
        assert_eq!(next_sample().outcome, Outcome::Success);
        assert_eq!(infallible().wait().unwrap(), None);
        assert_eq!(next_sample().outcome, Outcome::Success);
    });
}

#[test]
fn overload_if_may_be_associated_and_judge_any_type() {
    recorder!();
    struct Client;
    impl Client {
        #[elastic_workload(overload_if = Self::is_busy, algorithm = recorder)]
        fn status(text: &'static str) -> String {
            text.to_owned()
        }

        fn is_busy(status: &str) -> bool {
            status == "503"
        }
    }

    let manager = manager();
    for (status, outcome) in [("503", Outcome::Overload), ("200", Outcome::Success)] {
        assert_eq!(manager.scope(|| Client::status(status).wait()).unwrap(), status);
        assert_eq!(next_sample().outcome, outcome);
    }
}

#[tokio::test]
async fn a_static_function_that_is_made_elastic_reports_its_result() {
    recorder!();
    #[static_workload]
    fn converted(result: Result<(), ()>) -> Result<(), ()> {
        result
    }
    #[static_workload]
    async fn converted_later(result: Result<(), ()>) -> Result<(), ()> {
        result
    }

    let manager = WorkloadManager::builder()
        .workload("converted", |it| it.elastic().algorithm(recorder))
        .workload("converted_later", |it| it.elastic().algorithm(recorder))
        .build()
        .unwrap();
    for (result, outcome) in [(Err(()), Outcome::Failure), (Ok(()), Outcome::Success)] {
        assert_eq!(manager.scope(|| converted(result)).await.unwrap(), result);
        assert_eq!(next_sample().outcome, outcome);
        assert_eq!(manager.scope_future(converted_later(result)).await.unwrap(), result);
        assert_eq!(next_sample().outcome, outcome);
    }
}

#[tokio::test]
async fn what_a_function_reports_outranks_its_result() {
    recorder!();
    #[elastic_workload(overload_if = is_overload, algorithm = recorder)]
    fn outspoken(outcome: Outcome, answer: Answer) -> Answer {
        report(outcome);
        answer
    }
    #[elastic_workload(overload_if = is_overload, algorithm = recorder)]
    async fn outspoken_later(outcome: Outcome, answer: Answer) -> Answer {
        report(outcome);
        yield_once().await;
        answer
    }

    let manager = manager();
    for outcome in [Outcome::Overload, Outcome::Success] {
        for (answer, _) in cases() {
            let answer = manager.scope(|| outspoken(outcome, answer)).await.unwrap();
            assert_eq!(next_sample().outcome, outcome);
            let _ = manager.scope_future(outspoken_later(outcome, answer)).await.unwrap();
            assert_eq!(next_sample().outcome, outcome);
        }
    }
}

#[test]
fn judging_a_future_does_not_double_its_size() {
    #[static_workload]
    async fn bulky() -> Result<u8, ()> {
        let buffer = [0; 8192];
        yield_once().await;
        Ok(std::hint::black_box(&buffer)[0])
    }

    assert!(size_of_val(&bulky()) < 2 * 8192);
}

#[tokio::test]
async fn judging_asks_nothing_of_the_result_type() {
    #[static_workload]
    fn opaque() -> impl ToString + Send {
        7
    }
    #[static_workload]
    async fn borrowing<'a, T: Sync>(
        all: &'a [T],
        _: &str,
    ) -> Result<impl Iterator<Item = &'a T>, &'a T> {
        yield_once().await;
        Ok(all.iter())
    }

    let calls = manager().scope_future(async {
        assert_eq!(opaque().await.unwrap().to_string(), "7");
        let (all, text) = (vec![1, 2], String::new());
        assert_eq!(borrowing(&all, &text).await.unwrap().unwrap().count(), 2);
    });
    tokio::spawn(calls).await.unwrap();
}
