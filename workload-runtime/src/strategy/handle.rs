//! A strategy as its user holds it.

use std::fmt;
use std::sync::Arc;

use super::counts::AllStrategyCounts;
use super::job::{Chained, Job, Producer, Work};
use super::production::{Placement, Production};
use crate::error::Label;
use crate::report::snapshot::StrategyCounts;
use crate::scheduler::ProducerThread;

/// Runs a producer's jobs on the thread that produced them, whenever that cannot starve production.
///
/// Each job is handled by the first row that fits:
///
/// | When | Mode | What happens |
/// |---|---|---|
/// | the job is `NonBlocking` | PC | the producing thread runs it and goes on |
/// | this thread may block, a slot is free, and another thread can take over | EPC | production is handed over, and this thread runs the job |
/// | the job is `Either` | PIC | the producing thread runs it in non-blocking mode and goes on |
/// | otherwise | PEC | it goes to the pipeline's queue |
///
/// A clone is a handle on the same strategy. Production that is under way or asked for goes on
/// after the last handle is gone. It ends when the manager begins to shut down.
///
/// A hand-over never overtakes queued work. A job inherits no `CallContext` from the producing thread.
/// One from `Job::new` has the `with_context` of the handle that the strategy was built from.
///
/// A strategy keeps the default pipeline that it was built with, so build a new one after retuning
/// `default`. Its jobs that carry a request follow the mappings in force.
///
/// # Faults
///
/// | Fault | Result |
/// |---|---|
/// | A job is refused, expires or panics | Its `on_error` handler is called, or else the hook for unobserved errors. Production goes on. |
/// | The queue is full and `when_full = Block` | A producer that may block waits for room. In non-blocking mode the job is refused. |
/// | The producer panics | An incident is reported, and it rests until it is asked again. After two panics in a row, a request made meanwhile waits 100 ms. |
/// | The OS refuses a thread for production | `NoThread` goes to the hook for unobserved errors, and it is tried again every 100 ms. |
#[derive(Clone)]
pub struct AdaptiveExecutionStrategy(pub(super) Arc<Production>);

impl AdaptiveExecutionStrategy {
    pub(crate) fn new(
        placement: Placement,
        counters: &Arc<AllStrategyCounts>,
        producer: impl Producer,
    ) -> Self {
        Self(Arc::new(Production::new(placement, counters, Box::new(producer))))
    }

    /// Sets its name in dumps, metrics and incidents, which is `"strategy"` at first. Strategies
    /// with the same name and pipeline are shown as one.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        self.0.counter.rename(name);
        self
    }

    /// Produces on this thread, until the producer runs dry or another thread has taken over.
    ///
    /// If another thread is producing, it returns at once, and that thread calls the producer at
    /// least once more.
    pub fn produce(&self) {
        self.0.produce(&mut ProducerThread::of_caller());
    }

    /// Has a thread of the lane produce. The producer is called at least once after this, however
    /// full the pipeline's queue is.
    pub fn dispatch(&self) {
        self.0.turn().request();
        self.0.summon();
    }

    /// Stops calling the producer. A call under way is not interrupted, and its job is handled.
    pub fn stop(&self) {
        self.0.set_stopped(true);
    }

    /// Undoes [`stop`](Self::stop). Production that it cut short, or that was asked for since, goes
    /// on on a thread of the lane. A new strategy is started already.
    pub fn start(&self) {
        self.0.set_stopped(false);
        self.0.summon();
    }

    /// How many jobs it has handled in each mode.
    pub fn counts(&self) -> StrategyCounts {
        self.0.counter.counts()
    }
}

impl Job {
    /// An `Either` job that has another strategy produce. Being production, it takes no slot, and
    /// is never refused.
    ///
    /// A server chains its selector to one strategy per connection:
    ///
    /// | The lane has | The inner strategy | Its blocking jobs |
    /// |---|---|---|
    /// | a spare thread | produces on the thread that selected, while another takes over the selector | run there too (EPC), given a slot and one more thread |
    /// | none | produces on the selector's thread, in non-blocking mode | go to the queue (PEC) |
    ///
    /// So with every slot blocked, quick requests are still read and answered, including one that a blocked
    /// request waits for. An inner producer must not block, and in the second case the selector waits until
    /// it rests.
    pub fn chain(inner: &AdaptiveExecutionStrategy) -> Self {
        Self { work: Work::Chained(Arc::<Production>::clone(&inner.0)), on_error: None }
    }
}

impl Chained for Production {
    fn label(&self) -> Arc<Label> {
        Production::label(self)
    }
}

impl fmt::Debug for AdaptiveExecutionStrategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdaptiveExecutionStrategy")
            .field("name", &self.0.label().name)
            .field("counts", &self.counts())
            .finish_non_exhaustive()
    }
}
