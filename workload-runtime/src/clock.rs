//! Time as the scheduler reads it.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant, SystemTime};

/// Nanoseconds since a clock's origin, or a span of them.
pub(crate) type Nanos = u64;

/// Spans and readings stop at about 146 years, so adding one to the other cannot overflow.
pub(crate) const LONGEST: Nanos = 1 << 62;

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min(LONGEST.into()) as Nanos
}

#[inline]
pub(crate) fn seconds(time: Nanos) -> f64 {
    time as f64 * 1e-9
}

/// The clock behind `Instant`, without the arithmetic that nearly doubles the cost of reading it.
#[cfg(target_os = "linux")]
#[derive(Clone)]
struct Stopwatch(Nanos);

#[cfg(target_os = "linux")]
impl Stopwatch {
    fn start() -> Self {
        Self(Self(0).read())
    }

    #[inline]
    fn read(&self) -> Nanos {
        self.read_from(rustix::time::ClockId::Monotonic)
    }

    #[inline]
    fn tick(&self) -> Option<Nanos> {
        Some(self.read_from(rustix::time::ClockId::MonotonicCoarse))
    }

    #[inline]
    fn read_from(&self, clock: rustix::time::ClockId) -> Nanos {
        let time = rustix::time::clock_gettime(clock);
        (time.tv_sec as Nanos * 1_000_000_000 + time.tv_nsec as Nanos).saturating_sub(self.0)
    }
}

#[cfg(not(target_os = "linux"))]
#[derive(Clone)]
struct Stopwatch(Instant);

#[cfg(not(target_os = "linux"))]
impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now())
    }

    #[inline]
    fn read(&self) -> Nanos {
        nanos(self.0.elapsed())
    }

    fn tick(&self) -> Option<Nanos> {
        None
    }
}

#[derive(Clone)]
pub(crate) struct Clock {
    origin: Instant,
    stopwatch: Stopwatch,
    since_epoch: Duration,
    manual: Option<ManualClock>,
}

impl Clock {
    pub(crate) fn new(manual: Option<ManualClock>) -> Self {
        // Started first, so that it never shows less than has passed since `origin`.
        let stopwatch = Stopwatch::start();
        let (origin, since_epoch) = match &manual {
            Some(clock) => (clock.0.origin, Duration::ZERO),
            None => (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
        };
        Self { origin, stopwatch, since_epoch, manual }
    }

    #[inline(always)]
    pub(crate) fn now(&self) -> Nanos {
        match &self.manual {
            Some(clock) => clock.0.elapsed.load(Ordering::SeqCst),
            None => self.stopwatch.read(),
        }
    }

    /// A cheaper reading that moves every few milliseconds, where there is one. A manual clock's is exact.
    #[inline(always)]
    pub(crate) fn tick(&self) -> Option<Nanos> {
        if self.manual.is_some() { Some(self.now()) } else { self.stopwatch.tick() }
    }

    pub(crate) fn instant(&self) -> Instant {
        self.instant_at(self.now())
    }

    pub(crate) fn instant_at(&self, reading: Nanos) -> Instant {
        self.origin + Duration::from_nanos(reading)
    }

    pub(crate) fn reading_at(&self, instant: Instant) -> Nanos {
        nanos(instant.saturating_duration_since(self.origin))
    }

    /// A reading counted from the Unix epoch, so that replicas roughly agree on it.
    pub(crate) fn since_epoch(&self, reading: Nanos) -> Duration {
        self.since_epoch + Duration::from_nanos(reading)
    }

    pub(crate) fn system_time(&self, reading: Nanos) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.since_epoch(reading)
    }

    pub(crate) fn manual(&self) -> Option<&ManualClock> {
        self.manual.as_ref()
    }
}

/// Told when a manual clock has moved.
pub(crate) trait Follower: Send + Sync {
    fn clock_moved(&self);
}

/// A clock for tests that moves only when told to.
///
/// It drives `max_latency`, deadlines, timers, the watchdog, the shutdown time-out and measured
/// latencies. Idle threads still retire in real time.
#[derive(Clone)]
pub struct ManualClock(Arc<Manual>);

struct Manual {
    origin: Instant,
    elapsed: AtomicU64,
    followers: Mutex<Vec<Weak<dyn Follower>>>,
}

impl ManualClock {
    /// A stopped clock.
    pub fn new() -> Self {
        Self(Arc::new(Manual {
            origin: Instant::now(),
            elapsed: AtomicU64::new(0),
            followers: Mutex::default(),
        }))
    }

    /// The instant that the clock shows, for building deadlines.
    pub fn now(&self) -> Instant {
        self.0.origin + Duration::from_nanos(self.0.elapsed.load(Ordering::SeqCst))
    }

    /// Jumps forward. When it returns, work that became due has expired or been submitted.
    pub fn advance(&self, by: Duration) {
        let later = |now: Nanos| Some((now + nanos(by)).min(LONGEST));
        let _ = self.0.elapsed.fetch_update(Ordering::SeqCst, Ordering::SeqCst, later);
        let followers = self.0.followers.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for follower in followers.iter().filter_map(Weak::upgrade) {
            follower.clock_moved();
        }
    }

    pub(crate) fn add_follower(&self, follower: Weak<dyn Follower>) {
        self.0.followers.lock().unwrap_or_else(PoisonError::into_inner).push(follower);
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&(self.now() - self.0.origin)).finish()
    }
}
