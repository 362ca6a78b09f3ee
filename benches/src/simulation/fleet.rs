//! Fixed limits and rates over a fleet. Times are in seconds since the run began.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fastrand::Rng;
use slab::Slab;
use workload::{IncidentKind, Outcome, PipelineSettings, WorkloadManager, WorkloadSettings};
use workload_runtime::testing::Call;

use super::network::{Message, Network};
use super::replica::{Replica, Verdict};
use crate::random::exponential;

/// Replicas that call one backend. A run goes on from where the last one ended.
pub struct Fleet {
    /// Its faults can change between runs.
    pub network: Network,
    /// The calls a second that arrive at each replica, at random.
    pub loads: Vec<f64>,
    /// The time of a call.
    pub latency: f64,
    replicas: Vec<Replica>,
    /// For a replica that is stopped: what has come for it since.
    stopped: Vec<Option<Vec<Message>>>,
    random: Rng,
    now: f64,
    /// Each request's replica.
    requests: Slab<usize>,
    ends: BinaryHeap<Reverse<(u64, usize)>>,
    /// Requests that have ended while their replica was stopped.
    unseen_ends: Vec<usize>,
    tally: Tally,
}

/// What the backend and the store have seen during one run.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// The most calls at once.
    pub most_in_use: usize,
    /// Their mean number.
    pub in_use: f64,
    /// When each call started, and from which replica.
    pub starts: Vec<(f64, usize)>,
    /// Requests that arrived.
    pub offered: usize,
    /// Requests that were refused or expired.
    pub refused: usize,
    /// Calls of the script.
    pub store_calls: u64,
    /// The real time that they took.
    pub store_time: Duration,
}

impl Tally {
    /// How many calls a replica has started.
    pub fn started_by(&self, replica: usize) -> usize {
        self.starts.iter().filter(|start| start.1 == replica).count()
    }

    /// The most by which the starts in any span exceed `rate × (span + 10 ms)`.
    pub fn excess_over(&self, rate: f64) -> f64 {
        let (mut least, mut excess) = (f64::MAX, 0.0_f64);
        for (count, (at, _)) in self.starts.iter().enumerate() {
            least = least.min(count as f64 - rate * at);
            excess = excess.max(count as f64 + 1.0 - rate * (at + 0.01) - least);
        }
        excess
    }
}

impl Fleet {
    /// It has run until the store has learnt.
    pub fn new(
        seed: u64,
        replicas: usize,
        limits: impl Fn(WorkloadSettings) -> WorkloadSettings,
    ) -> Self {
        let mut fleet = Self::unstarted(seed, replicas, limits);
        fleet.run(3.0);
        fleet
    }

    /// Each has a `max_latency` of 200 ms, and a clock of its own.
    pub fn unstarted(
        seed: u64,
        replicas: usize,
        limits: impl Fn(WorkloadSettings) -> WorkloadSettings,
    ) -> Self {
        let (mut random, mut network) = (Rng::with_seed(seed), Network::new(seed));
        let queue = |it: PipelineSettings| {
            it.max_concurrent(100_000).max_latency(Duration::from_millis(200))
        };
        let replica = |index| {
            let builder = WorkloadManager::builder().add_pipeline("Backend", queue);
            let builder =
                builder.add_workload("call", |it| limits(it.pipeline("Backend").fleet(true)));
            let mut replica = Replica::of(builder, Duration::from_secs(random.u64(..1000)), true);
            network.join(index, replica.member.as_mut().expect("it is one"), 0.0);
            replica
        };
        let replicas = Vec::from_iter((0..replicas).map(replica));
        let (requests, ends, unseen_ends, tally) = Default::default();
        let (loads, stopped) = (vec![0.0; replicas.len()], vec![None; replicas.len()]);
        Self {
            network,
            loads,
            latency: 0.02,
            replicas,
            stopped,
            random,
            now: 0.0,
            requests,
            ends,
            unseen_ends,
            tally,
        }
    }

    /// Spreads these calls a second evenly.
    pub fn offer(&mut self, per_second: f64) -> &mut Self {
        self.loads.fill(per_second / self.replicas.len() as f64);
        self
    }

    /// A replica's manager.
    pub fn manager(&self, replica: usize) -> &WorkloadManager {
        self.replicas[replica].manager()
    }

    /// The seconds since it began.
    pub fn now(&self) -> f64 {
        self.now
    }

    /// Has so many calls arrive at a replica now.
    pub fn call(&mut self, replica: usize, count: usize) -> &mut Self {
        (0..count).for_each(|_| self.arrive(replica));
        self
    }

    /// Brings a replica up to the present, before and after a test uses its manager.
    pub fn wake(&mut self, replica: usize) {
        self.tell(replica, |_| {});
    }

    /// Has a copy of a replica's earlier call reach the store now.
    pub fn repeat(&mut self, replica: usize, call: Call) {
        self.network.repeat(replica, call, self.now);
    }

    /// The incidents that a replica has reported.
    pub fn incidents(&self, replica: usize) -> Vec<IncidentKind> {
        self.replicas[replica].incidents()
    }

    /// As `SIGSTOP`, or for good as `kill -9`.
    pub fn stop(&mut self, replica: usize) {
        self.stopped[replica] = Some(Vec::new());
    }

    /// As `SIGCONT`. Its requests run first, and only then the thread that keeps its leases.
    pub fn resume(&mut self, replica: usize) {
        let messages = self.stopped[replica].take().expect("it is stopped");
        self.replicas[replica].advance_to(self.now);
        for request in std::mem::take(&mut self.unseen_ends) {
            self.end(request);
        }
        for message in messages {
            self.hear(replica, message);
        }
    }

    /// Runs for this many seconds.
    pub fn run(&mut self, seconds: f64) -> Tally {
        let (until, load) = (self.now + seconds, self.network.load);
        let sums =
            Vec::from_iter(self.loads.iter().scan(0.0, |sum, load| Some((*sum += load, *sum).1)));
        let rate = sums[sums.len() - 1];
        let mut arrival = self.now + exponential(&mut self.random) / rate;
        while self.now < until {
            let end = self.ends.peek().map_or(f64::MAX, |Reverse((at, _))| f64::from_bits(*at));
            let next = end.min(arrival).min(self.network.next_at()).min(until);
            self.tally.in_use += self.ends.len() as f64 * (next - self.now) / seconds;
            self.now = next;
            if next == end {
                let Reverse((_, request)) = self.ends.pop().expect("it has just been seen");
                self.end(request);
            } else if next == arrival {
                arrival += exponential(&mut self.random) / rate;
                let pick = self.random.f64() * rate;
                self.arrive(sums.partition_point(|sum| *sum <= pick));
            } else if let Some((replica, message)) =
                (next < until).then(|| self.network.deliver(next)).flatten()
            {
                self.hear(replica, message);
            }
        }
        let (store_calls, store_time) =
            (self.network.load.0 - load.0, self.network.load.1 - load.1);
        Tally { store_calls, store_time, ..std::mem::take(&mut self.tally) }
    }

    fn arrive(&mut self, replica: usize) {
        if self.stopped[replica].is_none() {
            self.tally.offered += 1;
            let request = self.requests.insert(replica);
            self.tell(replica, |it| it.submit(request, 0));
        }
    }

    fn end(&mut self, request: usize) {
        match self.requests[request] {
            replica if self.stopped[replica].is_some() => self.unseen_ends.push(request),
            replica => {
                self.requests.remove(request);
                self.tell(replica, |it| it.end(request, Some(Outcome::Success)));
            }
        }
    }

    fn hear(&mut self, replica: usize, message: Message) {
        match &mut self.stopped[replica] {
            Some(unheard) => unheard.push(message),
            None => {
                self.tell(replica, |it| message.give_to(it.member.as_mut().expect("it is one")))
            }
        }
    }

    fn tell(&mut self, index: usize, act: impl FnOnce(&mut Replica)) {
        self.replicas[index].advance_to(self.now);
        act(&mut self.replicas[index]);
        self.follow(index);
        self.network.step(
            index,
            self.replicas[index].member.as_mut().expect("it is one"),
            self.now,
        );
        self.follow(index);
        if let Some(wait) = self.replicas[index].time_to_next_alarm() {
            self.network.wake_by(index, self.now + wait.as_secs_f64() + 1e-6);
        }
    }

    fn follow(&mut self, index: usize) {
        while let Some(verdict) = self.replicas[index].next_verdict() {
            match verdict {
                Verdict::Started(request) => {
                    self.ends.push(Reverse(((self.now + self.latency).to_bits(), request)));
                    self.tally.starts.push((self.now, index));
                    self.tally.most_in_use = self.tally.most_in_use.max(self.ends.len());
                }
                Verdict::Refused(request) => {
                    self.requests.remove(request);
                    self.tally.refused += 1;
                }
            }
        }
    }
}
