//! A request's part in a chain of services: its rank under overload, and what has become of its calls.
//!
//! A request gets a random *ticket* where it enters the chain, and all its calls carry that. An overloaded service
//! admits the lowest tickets. So services that never talk to each other still refuse the same requests.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rustc_hash::FxBuildHasher;

/// Tickets are below this.
pub const TICKETS: u32 = 1_000_000;

/// Tells the services that are called apart. It is a hash, so a few are taken for each other.
#[derive(Clone, Copy, Debug)]
pub struct ServiceKey(u64);

impl ServiceKey {
    pub(crate) fn of(service: impl Hash) -> Self {
        Self(FxBuildHasher.hash_one(service))
    }

    /// Its place among so many.
    pub fn place(self, places: usize) -> usize {
        self.0 as usize % places
    }

    fn bit(self) -> u64 {
        1 << self.place(u64::BITS as usize)
    }
}

/// Within a priority, the first is served first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// This service has served the same request before. That work is lost if it refuses now.
    Begun,
    /// It has cost this service nothing yet.
    #[default]
    New,
    /// It is a further attempt, or is made for one.
    Retry,
}

/// What decides between requests under overload. The least is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) priority: Reverse<i32>,
    pub(crate) progress: Progress,
    pub(crate) ticket: u32,
}

/// Who may repeat a call that has failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retrier {
    /// It has failed in this service, so its caller is next to the failure.
    #[default]
    Caller,
    /// It has failed in a service that this one calls.
    ThisService,
    /// It has been repeated already, or has failed further away.
    Nobody,
}

/// What has gone wrong with the calls of an attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setback {
    /// Whether one was refused for overload, here or further on in the chain.
    pub is_refusal: bool,
    /// The strictest of them.
    pub retrier: Retrier,
    /// The longest pause that has been asked for.
    pub wait: Duration,
}

/// One try at serving a request, or at a call that may be repeated. The work in it inherits it with its context.
#[derive(Debug, Default)]
pub struct Attempt {
    ticket: u32,
    progress: Progress,
    /// Whether its request is from one of our own services, whose other calls must meet the same fate.
    is_internal: bool,
    /// `None` if it is that itself.
    outermost: Option<Arc<Attempt>>,
    setback: Mutex<Setback>,
    // Only the outermost attempt uses the rest.
    /// A bit for each service that has served a call.
    served_by: AtomicU64,
    /// Its [`DownstreamWait`]s, and where it counts while it has any.
    waits: AtomicUsize,
    route: OnceLock<Arc<DownstreamWaits>>,
}

/// How many of a route's requests wait for a service that finds its own limits.
#[derive(Debug, Default)]
pub(crate) struct DownstreamWaits {
    /// Two threads of one request may leave it below zero for a moment.
    requests: AtomicIsize,
    has_had_any: AtomicBool,
}

impl DownstreamWaits {
    pub(crate) fn requests(&self) -> usize {
        self.requests.load(Relaxed).max(0).unsigned_abs()
    }

    pub(crate) fn has_had_any(&self) -> bool {
        self.has_had_any.load(Relaxed)
    }
}

/// Lasts as long as a call to such a service.
pub struct DownstreamWait(Arc<Attempt>);

impl Drop for DownstreamWait {
    fn drop(&mut self) {
        let outermost = self.0.outermost();
        if let (1, Some(route)) = (outermost.waits.fetch_sub(1, Relaxed), outermost.route.get()) {
            route.requests.fetch_sub(1, Relaxed);
        }
    }
}

impl Attempt {
    /// Of a request that enters a chain here.
    pub fn at_edge() -> Arc<Self> {
        Arc::new(Self { ticket: new_ticket(), ..Self::default() })
    }

    /// Of a request from one of our own services. If that has sent no ticket, it gets one here.
    pub(crate) fn internal(
        outer: Option<&Arc<Self>>,
        ticket: Option<u32>,
        progress: Progress,
    ) -> Arc<Self> {
        let (ticket, outermost) =
            (ticket.unwrap_or_else(new_ticket), outer.map(Self::share_outermost));
        Arc::new(Self { ticket, progress, is_internal: true, outermost, ..Self::default() })
    }

    /// Of a call that may be repeated, inside the attempt of its caller.
    pub(crate) fn inside(outer: &Arc<Self>, is_retry: bool) -> Arc<Self> {
        let progress = if is_retry { Progress::Retry } else { outer.progress };
        let (ticket, outermost) = (outer.ticket, Some(outer.share_outermost()));
        Arc::new(Self {
            ticket,
            progress,
            is_internal: outer.is_internal,
            outermost,
            ..Self::default()
        })
    }

    fn share_outermost(self: &Arc<Self>) -> Arc<Self> {
        Arc::clone(self.outermost.as_ref().unwrap_or(self))
    }

    pub(crate) fn ticket(&self) -> u32 {
        self.ticket
    }

    #[inline]
    pub(crate) fn progress(&self) -> Progress {
        self.progress
    }

    pub(crate) fn is_internal(&self) -> bool {
        self.is_internal
    }

    pub(crate) fn rank(&self, priority: i32) -> Rank {
        Rank { priority: Reverse(priority), progress: self.progress, ticket: self.ticket }
    }

    fn outermost(&self) -> &Self {
        self.outermost.as_deref().unwrap_or(self)
    }

    /// That of a call to this service. One service in 64 is taken for another, which only favours the call.
    pub(crate) fn progress_at(&self, service: ServiceKey) -> Progress {
        match self.progress {
            Progress::New if self.outermost().served_by.load(Relaxed) & service.bit() != 0 => {
                Progress::Begun
            }
            own => own,
        }
    }

    pub(crate) fn served_by(&self, service: ServiceKey) {
        self.outermost().served_by.fetch_or(service.bit(), Relaxed);
    }

    /// It starts in this route.
    pub(crate) fn count_in(&self, route: &Arc<DownstreamWaits>) {
        self.outermost().route.get_or_init(|| Arc::clone(route));
    }

    /// `None` if it is in no route.
    pub(crate) fn wait_downstream(self: &Arc<Self>) -> Option<DownstreamWait> {
        let (route, waits) = (self.outermost().route.get()?, &self.outermost().waits);
        if waits.fetch_add(1, Relaxed) == 0 {
            route.requests.fetch_add(1, Relaxed);
            route.has_had_any.store(true, Relaxed);
        }
        Some(DownstreamWait(Arc::clone(self)))
    }

    /// Adds to what has gone wrong.
    pub fn note(&self, Setback { is_refusal, retrier, wait }: Setback) {
        let mut known = self.setback.lock().unwrap_or_else(PoisonError::into_inner);
        known.is_refusal |= is_refusal;
        (known.retrier, known.wait) = (known.retrier.max(retrier), known.wait.max(wait));
    }

    /// All that has been noted.
    pub fn setback(&self) -> Setback {
        *self.setback.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn new_ticket() -> u32 {
    fastrand::u32(..TICKETS)
}
