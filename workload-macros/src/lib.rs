//! The attributes of `workload`. Depend on that crate, which re-exports them.
//!
//! Each attribute is parsed, validated and expanded. A mistake does not stop the later steps:
//! the item is still emitted with the signature and traits that its users expect, so that one
//! mistake gives one message.

mod expand;
mod mistakes;
mod parse;
mod precedence;
mod validate;

use proc_macro::TokenStream;

use crate::mistakes::Mistakes;
use crate::parse::{Attribute, Item, Options};

/// Declares a pipeline: a bulkhead with its own threads, limit and queue. Goes on a struct or enum.
///
/// ```
/// use workload::pipeline_config;
///
/// #[pipeline_config(lane = CpuIntense, max_concurrent = 2, max_latency = "2s")]
/// struct Reports;
///
/// let reports = workload::manager().pipeline::<Reports>();
/// assert_eq!(reports.spawn(|| 42).wait().unwrap(), 42);
/// ```
///
/// Numbers are constant expressions. Durations are text like `"250ms"` or a constant `Duration`.
/// A number cannot use `Self` or a generic parameter. Text is a literal or a constant `&str`.
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `name` | the identifier | What builders and files call it. |
/// | `description` | none | Shown in dumps and on the dashboard. |
/// | `lane` | the default lane | `BestEffort`, `WillBlock`, `CpuIntense` or `WellBehaved`. |
/// | `default` | off | Takes unmapped requests, and workloads that name no pipeline. |
/// | `core_threads` | 1 | How many of the lane's threads no other pipeline can take. |
/// | `max_concurrent` | the lane's shared part | The number of slots. |
/// | `keep_alive` | 60 s | How long an idle thread stays. |
/// | `queue` | `Fifo` | `Fifo`, `Unqueued`, `Priority`, `Fair` or `AdaptiveLifo`. |
/// | `max_queue_depth` | 1024 | How much work may wait. |
/// | `when_full` | `Reject` | `Reject`, `DropOldest` or `Block`. |
/// | `max_latency` | none | Bounds the wait for a slot, not the run. |
/// | `max_per_tenant` | none | The most slots that one tenant holds. Needs `queue = Fair`. |
/// | `routes`, `keys` | none | The requests that map to it, as in [`macro@workload_mapping`]. |
/// | `timeout` | none | Bounds the run. |
/// | `rate`, `burst` | none, 1 | How many calls start in a span of time, as in `"50/s"`, and how many at once. |
/// | `rate_per_tenant` | none | The same for each tenant. |
/// | `max_cost`, `cost_rate` | none | The most cost that runs at once, and that starts in a span of time. |
/// | `crate` | `::workload` | The path of a renamed dependency. |
#[proc_macro_attribute]
pub fn pipeline_config(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(Attribute::PipelineConfig, options.into(), item.into()).into()
}

/// Runs a function in a pipeline, under a fixed limit. On a type, declares a workload.
///
/// ```
/// use workload::{pipeline_config, static_workload};
///
/// #[pipeline_config(lane = CpuIntense)]
/// struct Reports;
///
/// #[static_workload(pipeline = Reports, max_concurrent = 1)]
/// fn render(id: u64) -> String {
///     format!("report {id}")
/// }
///
/// assert_eq!(render(7).wait().unwrap(), "report 7"); // or `.await`
/// ```
///
/// | Written | Becomes | Runs |
/// |---|---|---|
/// | `fn f(a: A) -> T` | `fn f(a: A) -> Task<T>` | On a lane thread, so arguments are `Send + 'static`. |
/// | `async fn f(a: &A) -> T` | `async fn f(a: &A) -> Result<T, Error>` | Where it is awaited, so not in a `CpuIntense` pipeline. |
/// | `async fn f() -> Result<T, E>` with `map_err` | unchanged | The same. A refusal becomes an `E`. |
/// | `fn f() -> Result<T, E>` with `map_err` | `fn f() -> Task<T, E>` | On a lane thread. A refusal becomes an `E`. |
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `pipeline` | the default pipeline | A type with [`macro@pipeline_config`] on it. |
/// | `lane` | none | Declares a pipeline for this workload alone. The attribute then takes its options too. |
/// | `name` | the identifier | What builders and files call it. |
/// | `max_concurrent` | the pipeline's | The most slots that the workload holds. |
/// | `priority` | 0 | Higher goes first in a `Priority` queue. |
/// | `weight` | 1 | Its share of slot time in a `Fair` queue. |
/// | `invocation` | `Blocking` | `Blocking`, `NonBlocking` or `Either`. Read by strategies. |
/// | `routes`, `keys` | none | The requests that map to it, as in [`macro@workload_mapping`]. |
/// | `timeout`, `rate`, `burst`, `max_cost`, `cost_rate` | none | As on a pipeline, for this workload's work. |
/// | `cost` | 1 | An integer from the arguments, as in `cost = body.len()`. |
/// | `partition` | none | Text from the arguments. Each value has its own limit, rate and breaker. |
/// | `breaker`, `breaker_open_for` | off, 5 s | Fails calls at once for a while, when half of the recent ones have failed. |
/// | `breaker_min_calls`, `breaker_failure_percent` | 20, 50 | How many calls it must have seen, and how many of a hundred must have failed. |
/// | `breaker_slow` | none | A call that runs longer counts as failed, and still returns its result. |
/// | `overload_if` | none | The path of a `fn(&T) -> bool`. Only the results that it flags count against the breaker. |
/// | `retry` | 0 | The most further attempts, for an async function that returns a `Result`. Its arguments must be references or `Clone`. |
/// | `retry_if` | what a breaker counts | The path of a `fn(&T) -> bool`. Only the results that it flags are repeated. |
/// | `retry_budget` | 10 | The most retries, as a percentage of recent calls. |
/// | `map_err`, `map_err = path` | off | Converts a refusal with `From`, or with that function. |
/// | `clone_self` | off | Runs a plain method that takes `&self` or `self: &Arc<Self>` on a clone. |
/// | `crate` | `::workload` | The path of a renamed dependency. |
///
/// # Signatures
///
/// - A function that returns `impl Future`, `Pin<Box<dyn Future>>`, `BoxFuture` or `LocalBoxFuture`
///   counts as async. Its body still runs at the call, and only the future that it returns holds the
///   slot. An attribute cannot see through any other alias, so write the type out.
/// - A plain function's arguments, unused ones too, are dropped when the work ends.
/// - All instances of a generic function are one workload.
/// - A closure that is returned as `impl Fn(..)` needs the types of its parameters written out.
/// - With `retry`, the result cannot borrow from a `&mut` argument. A future that the function returns
///   must be able to keep its arguments.
///
/// # With other attributes
///
/// An attribute that wraps the body, such as `#[tracing::instrument]`, covers only the work if it stands
/// above this one. Below it, it covers the call: the submission of a plain function, or the wait and the
/// work of an async one.
///
/// `#[track_caller]` is a compile error, because the body runs later, away from its caller. Pass
/// `Location::caller()` as an argument instead.
///
/// # The breaker in detail
///
/// - It looks at the last 100 calls, or at `breaker_min_calls` if that is more. It counts those of the last
///   60 s, and failures in a row however slowly they come.
/// - It closes if its three trials succeed, or if none has failed for a minute.
/// - Calls that a trial makes under the same breaker pass with it.
/// - Each trial whose caller leaves early makes room for one more, so that callers who need several calls
///   at once can close it.
/// - A call is cut short when its caller leaves, when it fails at its caller's deadline, or by gRPC's
///   `CANCELLED`. It has failed if that came after 2.5 times the usual run time. Until a call has succeeded,
///   the usual run time is taken to be 100 ms.
///
/// # Retries in detail
///
/// - Under `retry_if`, a time-out is repeated only if `map_err` makes it an error that is flagged.
/// - No attempt starts unless the workload's mean run time fits before the deadline.
/// - Each partition has its own budget. A quiet one has five retries in hand, and regains one in 10 s.
/// - `stats()` counts `retries`, and `retries_denied` by the budget.
///
/// # Compile errors
///
/// These are reported at the token that is wrong:
///
/// - an unknown, repeated or malformed option, duration or route;
/// - a limit of zero, or limits out of order, such as `core_threads` above `max_concurrent`;
/// - an option that could have no effect, such as `max_queue_depth = 8` with `queue = Unqueued`, or
///   `overload_if` without an elastic limit, a breaker or `retry`;
/// - a `pipeline` that is not one, or the wrong kind of item;
/// - a borrowed argument or receiver on a plain function, or an async function in a `CpuIntense` pipeline.
#[proc_macro_attribute]
pub fn static_workload(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(Attribute::StaticWorkload, options.into(), item.into()).into()
}

/// Runs a function in a pipeline, under a limit that tunes itself. On a type, declares a workload.
///
/// ```
/// use std::io;
/// use workload::{elastic_workload, pipeline_config};
///
/// #[pipeline_config(lane = WillBlock, max_concurrent = 200)]
/// struct Partners;
///
/// #[elastic_workload(pipeline = Partners, overload_if = timed_out)]
/// fn quote(sku: String) -> io::Result<usize> {
///     Ok(sku.len())
/// }
///
/// fn timed_out(result: &io::Result<usize>) -> bool {
///     result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
/// }
///
/// assert_eq!(quote("A-1".into()).wait().unwrap().unwrap(), 3);
/// ```
///
/// It has the forms and options of [`macro@static_workload`], and these:
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `min_concurrent` | 1 | The lowest limit. `max_concurrent` is the highest. |
/// | `initial_concurrent` | 20, within the bounds | The first limit. |
/// | `target_latency` | none | The run time to stay under, even at a cost in throughput. |
/// | `overload_if` | none | The path of a `fn(&T) -> bool`. A result that it flags counts as overload. |
/// | `algorithm` | the built-in one | The path of a `fn() -> impl LimitAlgorithm`. |
///
/// Any other `Err` counts as a failure, which never raises the limit.
/// That also holds for a static function that the configuration makes elastic. In a generic function, it
/// holds only if the return type is written as a `Result`. A call of `workload::report` in the function
/// outranks its result and `overload_if`.
///
/// # How outcomes move the limit
///
/// | The work | The limit |
/// |---|---|
/// | Succeeds | Follows its run time. Time in the queue does not count. |
/// | Returns an `Err`, or is dropped, in the usual time | Stays. |
/// | The same after 2.5 times the usual latency, or after 0.25 s if nothing has ever succeeded | Falls by a fifth while most calls end so. |
/// | Panics, or is flagged by `overload_if` | Falls by a fifth each time such outcomes run above one in ten. |
///
/// While all goes well, the limit sees only a sample of calls that run alone, once over 128 start in a
/// tick of the kernel's clock.
#[proc_macro_attribute]
pub fn elastic_workload(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(Attribute::ElasticWorkload, options.into(), item.into()).into()
}

/// Maps routes and keys to a pipeline or a workload, and leaves its item as it is.
///
/// ```
/// use workload::{RequestType, pipeline_config, workload_mapping};
///
/// #[pipeline_config]
/// struct Reports;
///
/// #[workload_mapping(pipeline = Reports, routes = ["POST /api/reports"], keys = ["nightly"])]
/// struct ReportTraffic;
///
/// let request = RequestType::http("POST", "/api/reports/7");
/// assert_eq!(workload::manager().submit(&request, || 42).wait().unwrap(), 42);
/// ```
///
/// | Option | Meaning |
/// |---|---|
/// | `pipeline` or `workload` | The type that declares the target. |
/// | `routes` | Each is `"/path"` or `"METHOD /path"`, and covers everything below it. `{name}` matches one segment. A path that starts with `=` covers nothing below it. |
/// | `keys` | Each matches exactly. |
/// | `crate` | The path of a renamed dependency. |
#[proc_macro_attribute]
pub fn workload_mapping(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(Attribute::WorkloadMapping, options.into(), item.into()).into()
}

fn apply(
    attribute: Attribute,
    options: proc_macro2::TokenStream,
    tokens: proc_macro2::TokenStream,
) -> proc_macro2::TokenStream {
    let mut mistakes = Mistakes::default();
    let options = Options::parse(attribute, options, &mut mistakes);
    let mut output = match Item::parse(attribute, tokens.clone()) {
        Ok(item) => {
            // What is wrong with half-understood options may be only an echo of the first mistake.
            if mistakes.is_empty() {
                validate::validate(&options, &item, &mut mistakes);
            }
            expand::expand(&options, item, mistakes.is_empty())
        }
        Err(error) => {
            mistakes.push(error);
            tokens
        }
    };
    output.extend(mistakes.into_compile_errors());
    output
}
