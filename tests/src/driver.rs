//! Calls that run until a test ends them, on a manual clock, as closures or as futures.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use workload::{
    Builder, CallContext, Error, ErrorKind, ManualClock, Pipeline, Workload, WorkloadManager,
};

use crate::receive;

/// The two ways in which work takes a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Closure,
    Future,
}

impl Form {
    /// Runs a test once in each form.
    pub fn each(test: impl Fn(Self)) {
        for form in [Self::Closure, Self::Future] {
            println!("as a {form:?}");
            test(form);
        }
    }
}

/// How a call is to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Success,
    Error,
    Busy,
    Panic,
}

pub type Answer = Result<(), Ending>;

/// The body of one call: it says that it has started, and waits to be told how to end.
pub struct Cue {
    signal: Arc<Signaller>,
    ending: Receiver<Ending>,
}

impl Cue {
    pub fn block(self) -> Answer {
        self.signal.send(Signal::Started);
        act(self.ending.recv().unwrap_or(Ending::Success))
    }

    pub async fn pend(self) -> Answer {
        self.signal.send(Signal::Started);
        let told = move |_: &mut Context| self.ending.try_recv().map_or(Poll::Pending, Poll::Ready);
        act(std::future::poll_fn(told).await)
    }
}

fn act(ending: Ending) -> Answer {
    match ending {
        Ending::Success => Ok(()),
        // Unlike `panic!`, this prints nothing.
        Ending::Panic => std::panic::resume_unwind(Box::new("told to")),
        Ending::Error | Ending::Busy => Err(ending),
    }
}

enum Signal {
    Started,
    Woken,
}

/// With the id of its call.
type Addressed = (usize, Signal);

struct Signaller(usize, Sender<Addressed>);

impl Signaller {
    fn send(&self, signal: Signal) {
        let _ = self.1.send((self.0, signal));
    }
}

impl Wake for Signaller {
    fn wake(self: Arc<Self>) {
        self.send(Signal::Woken);
    }
}

struct Call {
    name: &'static str,
    result: Pin<Box<dyn Future<Output = Result<Answer, Error>>>>,
    waker: Waker,
    ending: Sender<Ending>,
}

/// A call that has started and has not been told to end.
#[derive(Clone, Copy, Debug)]
pub struct Running {
    id: usize,
    pub name: &'static str,
    pub since: Instant,
}

/// Drives one pipeline. Each method returns once all that follows from it has happened.
pub struct Driver {
    // First, so that closures are let go before the manager is dropped.
    calls: HashMap<usize, Call>,
    pub form: Form,
    pub manager: WorkloadManager,
    pub pipeline: Pipeline,
    pub clock: ManualClock,
    running: Vec<Running>,
    errors: Vec<(&'static str, Error)>,
    submitted: usize,
    signals: (Sender<Addressed>, Receiver<Addressed>),
}

impl Driver {
    pub fn new(form: Form, builder: Builder, pipeline: &str) -> Self {
        let clock = ManualClock::new();
        let manager = builder.clock(&clock).on_unobserved_error(|_| ()).build().unwrap();
        let pipeline = manager.pipeline_named(pipeline).unwrap();
        let (calls, running, errors) = Default::default();
        let signals = mpsc::channel();
        Self { calls, form, manager, pipeline, clock, running, errors, submitted: 0, signals }
    }

    /// Submits to the pipeline itself.
    pub fn submit(&mut self, name: &'static str, context: CallContext) {
        let pipeline = self.pipeline.with_context(context);
        match self.form {
            Form::Closure => self.submit_by(name, |cue| pipeline.spawn(|| cue.block())),
            Form::Future => self.submit_by(name, |cue| pipeline.run(cue.pend())),
        }
    }

    /// Submits to a workload of the pipeline, which also names the call.
    pub fn submit_to(&mut self, name: &'static str, context: CallContext) {
        self.submit_via(name, &self.manager.workload_named(name).unwrap().with_context(context));
    }

    pub fn submit_via(&mut self, name: &'static str, workload: &Workload) {
        match self.form {
            Form::Closure => self.submit_by(name, |cue| workload.spawn(|| cue.block())),
            Form::Future => self.submit_by(name, |cue| workload.run(cue.pend())),
        }
    }

    /// Submits in any other way, with the driver's manager as the current one.
    pub fn submit_by<F>(&mut self, name: &'static str, submit: impl FnOnce(Cue) -> F)
    where
        F: Future<Output = Result<Answer, Error>> + 'static,
    {
        self.submit_each(name, [submit]);
    }

    /// The same for many calls, and quicker than one by one.
    pub fn submit_each<F>(
        &mut self,
        name: &'static str,
        submissions: impl IntoIterator<Item: FnOnce(Cue) -> F>,
    ) where
        F: Future<Output = Result<Answer, Error>> + 'static,
    {
        for submit in submissions {
            self.submitted += 1;
            let signal = Arc::new(Signaller(self.submitted, self.signals.0.clone()));
            let waker = Waker::from(Arc::clone(&signal));
            let (ending, told) = mpsc::channel();
            let result = self.manager.scope(|| submit(Cue { signal, ending: told }));
            let result = Box::pin(self.manager.scope_future(result));
            waker.wake_by_ref();
            self.calls.insert(self.submitted, Call { name, result, waker, ending });
        }
        self.settle();
    }

    pub fn advance(&mut self, by: Duration) {
        self.clock.advance(by);
        self.settle();
    }

    pub fn end(&mut self, calls: &[Running], ending: Ending) {
        for Running { id, .. } in calls {
            self.running.retain(|running| running.id != *id);
            self.calls[id].ending.send(ending).unwrap();
            self.calls[id].waker.wake_by_ref();
        }
        self.settle();
    }

    /// Drops running futures, as a time-out around each would.
    pub fn abandon(&mut self, calls: &[Running]) {
        assert_eq!(self.form, Form::Future, "a closure cannot be stopped");
        for Running { id, .. } in calls {
            self.running.retain(|running| running.id != *id);
            self.calls.remove(id);
        }
        self.settle();
    }

    /// Ends the call that has run longest, and returns its name.
    pub fn finish_one(&mut self) -> &'static str {
        let call = self.running[0];
        self.end(&[call], Ending::Success);
        call.name
    }

    /// Ends calls one by one until none runs, and returns their names in that order.
    pub fn drain(&mut self) -> Vec<&'static str> {
        std::iter::from_fn(|| (!self.running.is_empty()).then(|| self.finish_one())).collect()
    }

    /// In the order in which they started. Calls that started together are in order of submission.
    pub fn running(&self) -> Vec<Running> {
        self.running.clone()
    }

    pub fn running_names(&self) -> Vec<&'static str> {
        self.running.iter().map(|call| call.name).collect()
    }

    /// How many calls run or wait.
    pub fn outstanding(&self) -> usize {
        self.calls.len()
    }

    /// The calls that have failed since this was last asked.
    pub fn take_errors(&mut self) -> Vec<(&'static str, Error)> {
        std::mem::take(&mut self.errors)
    }

    pub fn take_failures(&mut self) -> Vec<(&'static str, ErrorKind)> {
        self.take_errors().into_iter().map(|(name, error)| (name, error.kind())).collect()
    }

    /// Waits until every start and every outcome that the pipeline has counted has been seen here.
    fn settle(&mut self) {
        let known = self.running();
        loop {
            while let Ok(signal) = self.signals.1.try_recv() {
                self.handle(signal);
            }
            let stats = self.pipeline.stats();
            if (self.running.len(), self.calls.len())
                == (stats.running, stats.running + stats.queued)
            {
                let is_known = |call: &&Running| known.iter().any(|it| it.id == call.id);
                let new = self.running.iter().take_while(is_known).count();
                return self.running[new..].sort_by_key(|call| call.id);
            }
            self.handle(receive(&self.signals.1));
        }
    }

    fn handle(&mut self, (id, signal): Addressed) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let name = call.name;
        match signal {
            Signal::Started => self.running.push(Running { id, name, since: self.clock.now() }),
            Signal::Woken => {
                let polled = call.result.as_mut().poll(&mut Context::from_waker(&call.waker));
                if let Poll::Ready(result) = polled {
                    self.errors.extend(result.err().map(|error| (name, error)));
                    self.calls.remove(&id);
                    self.running.retain(|running| running.id != id);
                }
            }
        }
    }
}
