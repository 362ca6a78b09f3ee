//! An open-loop HTTP load generator, for loopback only.
//!
//! Requests go out on schedule whether or not earlier ones have been answered, as they do from
//! independent users. A client that waits for each answer slows down with the server, and so never
//! overloads it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use hdrhistogram::Histogram;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::runtime::Runtime;

/// One kind of request, arriving at random instants at a mean rate.
#[derive(Clone)]
pub struct Traffic {
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Bytes,
    per_second: f64,
    retries: u32,
    /// The rate is multiplied by this, of the seconds since the start. It is at most `MOST_FACTOR`.
    factor: Arc<dyn Fn(f64) -> f64 + Send + Sync>,
}

const MOST_FACTOR: f64 = 4.0;

impl Traffic {
    /// Requests without headers or a body.
    pub fn new(method: Method, path: &str, per_second: f64) -> Self {
        assert!(path.starts_with('/'), "a path starts with a slash, but {path:?} does not");
        assert!(per_second.is_normal() && per_second > 0.0, "the rate must be above zero");
        let (headers, body) = Default::default();
        Self {
            method,
            path: path.to_owned(),
            headers,
            body,
            per_second,
            retries: 0,
            factor: Arc::new(|_| 1.0),
        }
    }

    /// Adds a header, whose name is in lower case.
    #[must_use]
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        let value = HeaderValue::from_str(value).expect("a header's value is printable text");
        self.headers.append(HeaderName::from_static(name), value);
        self
    }

    /// Sets the body.
    #[must_use]
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// A user who is not served tries again up to so many times, each within a second. The last try counts.
    #[must_use]
    pub fn retrying(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Multiplies the rate by a function of the seconds since the start, whose values are from 0 to 4.
    #[must_use]
    pub fn varying(self, factor: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Self {
        Self { factor: Arc::new(factor), ..self }
    }

    fn request(&self, port: u16) -> Request<Full<Bytes>> {
        let uri = format!("http://127.0.0.1:{port}{}", self.path);
        let mut request = Request::new(Full::new(self.body.clone()));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = uri.parse().expect("the path is valid in a URI");
        *request.headers_mut() = self.headers.clone();
        request
    }

    /// The gaps of a Poisson process are exponential. Leaving some arrivals out makes its rate vary.
    fn next_after(
        &self,
        mut at: Duration,
        until: Duration,
        random: &mut fastrand::Rng,
    ) -> Duration {
        loop {
            at +=
                Duration::from_secs_f64(-(1.0 - random.f64()).ln() / self.per_second / MOST_FACTOR);
            if at >= until || random.f64() * MOST_FACTOR < (self.factor)(at.as_secs_f64()) {
                return at;
            }
        }
    }
}

/// What became of one kind of traffic.
#[derive(Clone, Debug)]
pub struct Tally {
    /// Answered in time with a 2xx.
    pub served: u64,
    /// Answered in time with a 503, or with gRPC's `UNAVAILABLE`.
    pub refused: u64,
    /// Given up at the time-out.
    pub timed_out: u64,
    /// Answered with any other status, or lost to a connection error.
    pub failed: u64,
    served_micros: Histogram<u64>,
}

#[derive(Clone, Copy)]
enum Fate {
    Served(Duration),
    Refused,
    TimedOut,
    Failed,
}

impl Tally {
    /// How many requests were sent.
    pub fn sent(&self) -> u64 {
        self.served + self.refused + self.timed_out + self.failed
    }

    /// A percentile of the served requests' latency, from sending to the end of the body.
    pub fn latency(&self, percentile: f64) -> Option<Duration> {
        let micros = self.served_micros.value_at_percentile(percentile);
        (self.served > 0).then(|| Duration::from_micros(micros))
    }

    /// Adds the counts and latencies of another.
    pub fn absorb(&mut self, other: &Self) {
        self.served += other.served;
        self.refused += other.refused;
        self.timed_out += other.timed_out;
        self.failed += other.failed;
        self.served_micros += &other.served_micros;
    }

    fn count(&mut self, fate: Fate) {
        match fate {
            Fate::Served(latency) => {
                self.served += 1;
                self.served_micros += latency.as_micros() as u64;
            }
            Fate::Refused => self.refused += 1,
            Fate::TimedOut => self.timed_out += 1,
            Fate::Failed => self.failed += 1,
        }
    }
}

impl Default for Tally {
    fn default() -> Self {
        let served_micros = Histogram::new(3).expect("three digits are within its range");
        Self { served: 0, refused: 0, timed_out: 0, failed: 0, served_micros }
    }
}

/// The fate of each request of a run.
pub struct Log(Vec<Entry>);

struct Entry {
    kind: usize,
    /// Since the start.
    sent: Duration,
    ended: Duration,
    fate: Fate,
}

impl Log {
    /// Of one kind of traffic, sent in these seconds since the start.
    pub fn tally(&self, kind: usize, seconds: Range<f64>) -> Tally {
        let mut tally = Tally::default();
        let is_chosen = |it: &&Entry| it.kind == kind && seconds.contains(&it.sent.as_secs_f64());
        self.0.iter().filter(is_chosen).for_each(|it| tally.count(it.fate));
        tally
    }

    /// How many of one kind were served in these seconds, whenever they were sent.
    pub fn served(&self, kind: usize, seconds: &Range<f64>) -> usize {
        let is_chosen = |it: &&Entry| it.kind == kind && seconds.contains(&it.ended.as_secs_f64());
        self.0.iter().filter(is_chosen).filter(|it| matches!(it.fate, Fate::Served(_))).count()
    }

    /// The most requests that were waiting for an answer at once.
    pub fn most_in_flight(&self) -> i64 {
        let mut changes =
            Vec::from_iter(self.0.iter().flat_map(|it| [(it.sent, 1), (it.ended, -1)]));
        changes.sort();
        let add = |(now, most): (i64, i64), (_, change)| (now + change, most.max(now + change));
        changes.into_iter().fold((0, 0), add).1
    }
}

/// The version of HTTP, without TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// A connection for each request in flight.
    Http1,
    /// A few connections, as from a tier of proxies.
    Http2,
}

/// Clients of one server. It has a runtime of its own, so use and drop it outside async code.
pub struct Generator {
    port: u16,
    timeout: Duration,
    clients: Vec<Client<HttpConnector, Full<Bytes>>>,
    runtime: Runtime,
    seed: AtomicU64,
}

impl Generator {
    /// Clients of `127.0.0.1:port`, which hang up when an answer takes longer than `timeout`.
    pub fn new(port: u16, timeout: Duration) -> io::Result<Self> {
        Self::speaking(Protocol::Http1, port, timeout)
    }

    /// The same, in either protocol.
    pub fn speaking(protocol: Protocol, port: u16, timeout: Duration) -> io::Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("load").enable_all().build()?;
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let mut builder = Client::builder(TokioExecutor::new());
        builder.http2_only(protocol == Protocol::Http2);
        let count = if protocol == Protocol::Http2 { 16 } else { 1 };
        let clients = (0..count).map(|_| builder.build(connector.clone())).collect();
        Ok(Self { port, timeout, clients, runtime, seed: AtomicU64::new(1) })
    }

    /// Sends all the traffic for this long, and blocks until each request has met its fate.
    /// The schedule is seeded, so equal calls on two generators send at the same instants.
    pub fn offer<const N: usize>(&self, traffic: &[Traffic; N], duration: Duration) -> [Tally; N] {
        let log = self.record(traffic, duration);
        std::array::from_fn(|kind| log.tally(kind, 0.0..f64::INFINITY))
    }

    /// The same, but it keeps each request's time.
    pub fn record(&self, traffic: &[Traffic], duration: Duration) -> Log {
        let mut random = fastrand::Rng::with_seed(self.seed.fetch_add(1, Ordering::Relaxed));
        let first = |kind: &Traffic| kind.next_after(Duration::ZERO, duration, &mut random);
        let mut next = Vec::from_iter(traffic.iter().map(first));
        let (report, fates) = mpsc::channel();
        let (start, mut clients) = (Instant::now(), self.clients.iter().cycle());
        while let Some((kind, &at)) =
            next.iter().enumerate().min_by_key(|it| it.1).filter(|it| *it.1 < duration)
        {
            // Tokio's timer would round each arrival to a millisecond.
            thread::sleep(at.saturating_sub(start.elapsed()));
            next[kind] = traffic[kind].next_after(at, duration, &mut random);
            let client = clients.next().expect("there is at least one");
            let tries = Vec::from_iter(
                (0..=traffic[kind].retries).map(|_| self.send(client.clone(), &traffic[kind])),
            );
            let report = report.clone();
            self.runtime.spawn(async move {
                let fate = until_served(tries).await;
                report.send(Entry { kind, sent: at, ended: start.elapsed(), fate })
            });
        }
        drop(report);
        Log(fates.iter().collect())
    }

    fn send(
        &self,
        client: Client<HttpConnector, Full<Bytes>>,
        traffic: &Traffic,
    ) -> impl Future<Output = Fate> + use<> {
        let request = traffic.request(self.port);
        let exchange = async move {
            let response = client.request(request).await.ok()?;
            let status = match response.headers().get("grpc-status").map(HeaderValue::as_bytes) {
                None | Some(b"0") => response.status(),
                Some(b"14") => StatusCode::SERVICE_UNAVAILABLE,
                Some(_) => StatusCode::INTERNAL_SERVER_ERROR,
            };
            response.into_body().collect().await.ok().map(|_| status)
        };
        let timeout = self.timeout;
        async move {
            let sent = Instant::now();
            match (tokio::time::timeout(timeout, exchange).await, sent.elapsed()) {
                (Err(_), _) => Fate::TimedOut,
                // On a busy machine the timer can be later than the answer.
                (_, latency) if latency > timeout => Fate::TimedOut,
                (Ok(Some(status)), latency) if status.is_success() => Fate::Served(latency),
                (Ok(Some(StatusCode::SERVICE_UNAVAILABLE)), _) => Fate::Refused,
                (Ok(_), _) => Fate::Failed,
            }
        }
    }
}

async fn until_served(tries: Vec<impl Future<Output = Fate>>) -> Fate {
    let mut fate = None;
    for attempt in tries {
        match fate {
            Some(Fate::Served(_)) => break,
            Some(_) => tokio::time::sleep(Duration::from_millis(fastrand::u64(100..1000))).await,
            None => {}
        }
        fate = Some(attempt.await);
    }
    fate.expect("there is a first try")
}
