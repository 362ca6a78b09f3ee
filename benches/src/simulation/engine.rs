//! The event loop: requests pass through the library's own queue and limit to a backend.

use std::sync::Arc;
use std::time::Duration;

use slab::Slab;
use workload_runtime::limit::{ElasticLimit, Outcome};
use workload_runtime::queue::{Item, Queue};

use super::backend::{Backend, exponential};
use super::record::{Account, BIN, Bin, Course, Record};
use super::scenario::{Phase, Scenario};

/// The default of `max_queue_depth`.
const QUEUE_DEPTH: usize = 1024;

#[derive(Clone, Copy)]
struct Request {
    seq: u64,
    source: usize,
    replica: usize,
    arrived: f64,
    started: f64,
    work: f64,
}

struct Replica {
    limit: ElasticLimit,
    queue: Queue,
    running: usize,
    waiting: usize,
    starts_at: f64,
    /// What its wall clock showed when the simulation began.
    epoch: Duration,
}

/// Times are in seconds since the simulation began.
struct World<'a> {
    scenario: &'a Scenario,
    tenants: &'a [Arc<str>],
    random: fastrand::Rng,
    now: f64,
    phase: Phase,
    backend: Backend,
    replicas: Vec<Replica>,
    requests: Slab<Request>,
    arrivals: u64,
    bin: Bin,
    record: Record,
}

impl Scenario {
    /// Runs the simulation. The same scenario always gives the same record.
    pub fn run(&self) -> Record {
        let tenants: Vec<_> = (0..self.sources.len()).map(|i| i.to_string().into()).collect();
        let mut random = fastrand::Rng::with_seed(self.seed);
        let phase = self.phases[0];
        let epoch = 1.8e9 + 1e6 * random.f64();
        let replica = |index| Replica {
            limit: self.limiter.build(phase.service_time, self.initial),
            queue: Queue::new(self.queue),
            running: 0,
            waiting: 0,
            starts_at: index as f64 * self.stagger * phase.service_time,
            epoch: Duration::from_secs_f64(epoch + self.skew * (2.0 * random.f64() - 1.0)),
        };
        let mut world = World {
            scenario: self,
            tenants: &tenants,
            replicas: (0..self.replicas).map(replica).collect(),
            random,
            now: 0.0,
            phase,
            backend: Backend::new(self.contention),
            requests: Slab::new(),
            arrivals: 0,
            bin: Bin::default(),
            record: Record {
                phases: Vec::new(),
                sources: vec![Account::default(); self.sources.len()],
                replicas: vec![Account::default(); self.replicas],
            },
        };
        world.record.phases = self.phases.iter().map(|&phase| world.run_phase(phase)).collect();
        world.record
    }
}

impl<'a> World<'a> {
    fn run_phase(&mut self, phase: Phase) -> Course {
        self.phase = phase;
        self.backend.resize(phase.servers);
        let capacity = phase.servers as f64 / phase.service_time;
        let rates: Vec<_> =
            self.scenario.sources.iter().map(|s| capacity * s.load / s.cost).collect();
        Course((0..phase.length / BIN).map(|_| self.run_bin(&rates)).collect())
    }

    fn run_bin(&mut self, rates: &[f64]) -> Bin {
        let length = BIN as f64 * self.phase.service_time;
        let (end, rate) = (self.now + length, rates.iter().sum::<f64>());
        let mut arrival = self.now + exponential(&mut self.random) / rate;
        while self.now < end {
            let answer = self.now + self.backend.time_to_next_end();
            let next = answer.min(arrival).min(end);
            self.bin.useful += (next - self.now) * self.backend.busy_servers() as f64;
            self.backend.advance(next - self.now);
            self.now = next;
            if next == answer {
                self.finish();
            } else if next == arrival {
                let mut pick = self.random.f64() * rate;
                let source = rates.iter().position(|rate| {
                    pick -= rate;
                    pick < 0.0
                });
                self.arrive(source.unwrap_or(0));
                arrival += exponential(&mut self.random) / rate;
            }
        }
        Bin { capacity: length * self.phase.servers as f64, ..std::mem::take(&mut self.bin) }
    }

    fn arrive(&mut self, source: usize) {
        let (index, now) = (self.random.usize(..self.replicas.len()), self.now);
        if now < self.replicas[index].starts_at {
            return;
        }
        self.arrivals += 1;
        let seq = self.arrivals;
        let request =
            Request { seq, source, replica: index, arrived: now, started: now, work: 0.0 };
        let key = self.requests.insert(request) as u32;
        let item = self.item(key);
        if self.replicas[index].waiting == QUEUE_DEPTH {
            match self.replicas[index].queue.victim(&item, nanos(now)) {
                Some(victim) => self.evict(victim),
                None => return self.refuse(key),
            }
        }
        self.replicas[index].queue.push(&item, nanos(now));
        self.replicas[index].waiting += 1;
        self.dispatch(index);
    }

    fn finish(&mut self) {
        let key = self.backend.end_next();
        let item = self.item(key);
        let request = self.requests.remove(key as usize);
        let latency = self.now - request.started;
        let replica = &mut self.replicas[request.replica];
        replica.queue.finished(&item, nanos(request.started), nanos(self.now));
        replica.queue.release_tenant_slot(&item);
        replica.limit.record(
            replica.epoch + Duration::from_nanos(nanos(self.now)),
            Duration::from_nanos(nanos(latency)),
            Outcome::Success,
            replica.running,
            replica.waiting > 0 || replica.running >= replica.limit.limit(),
        );
        replica.running -= 1;

        self.bin.latency += latency;
        self.bin.unloaded_latency += request.work;
        if self.now - request.arrived > self.scenario.patience * self.phase.service_time {
            self.bin.useful -= request.work;
        }
        for account in self.accounts(&request) {
            account.served += 1;
            account.slot_time += latency;
        }
        self.dispatch(request.replica);
    }

    fn dispatch(&mut self, index: usize) {
        let now = nanos(self.now);
        while let Some(key) = self.replicas[index].queue.stale(now) {
            self.evict(key);
        }
        while self.replicas[index].running < self.replicas[index].limit.limit()
            && let Some(key) = self.replicas[index].queue.peek(now, |_| true)
        {
            let item = self.dequeue(key);
            self.replicas[index].queue.started(&item, now, true);
            self.replicas[index].running += 1;
            let request = &mut self.requests[key as usize];
            let mean = self.phase.service_time * self.scenario.sources[request.source].cost;
            request.work = mean * self.scenario.shape.draw(&mut self.random);
            request.started = self.now;
            self.backend.call(key, request.work);
        }
    }

    fn dequeue(&mut self, key: u32) -> Item<'a> {
        let item = self.item(key);
        let replica = &mut self.replicas[self.requests[key as usize].replica];
        replica.queue.remove(&item);
        replica.waiting -= 1;
        item
    }

    fn evict(&mut self, key: u32) {
        self.dequeue(key);
        self.refuse(key);
    }

    fn refuse(&mut self, key: u32) {
        let request = self.requests.remove(key as usize);
        self.accounts(&request).into_iter().for_each(|account| account.refused += 1);
    }

    fn accounts(&mut self, request: &Request) -> [&mut Account; 2] {
        [&mut self.record.sources[request.source], &mut self.record.replicas[request.replica]]
    }

    fn item(&self, key: u32) -> Item<'a> {
        let Request { seq, source, arrived, .. } = self.requests[key as usize];
        let priority = self.scenario.sources[source].priority;
        let (tenant, since) = (Some(&self.tenants[source]), nanos(arrived));
        Item { key, seq, class: 0, workload: 0, weight: 1, priority, tenant, since }
    }
}

fn nanos(seconds: f64) -> u64 {
    (seconds * 1e9) as u64
}
