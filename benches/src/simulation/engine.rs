//! The event loop: requests pass through the replicas' managers to a backend.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fastrand::Rng;
use slab::Slab;
use workload::Outcome;

use super::backend::Backend;
use super::network::Network;
use super::record::{Account, Bin, Record};
use super::replica::{Replica, Verdict};
use super::scenario::{Conditions, Health, Scenario};
use crate::random::exponential;

/// How long a cache hit, a preflight or a quick error takes.
const INSTANT: f64 = 0.005;
const LEAVES_AFTER: f64 = 0.5;
/// When callers give up on a backend that hangs.
const TIMEOUT: f64 = 10.0;

#[derive(Clone, Copy)]
struct Request {
    source: usize,
    replica: usize,
    arrived: f64,
    started: f64,
    /// Its time in an idle backend at the usual speed.
    size: f64,
    is_preflight: bool,
    is_hit: bool,
    leaves: bool,
    /// How it ends if its timer comes before the backend's answer. `None` is a dropped future.
    at_timer: Option<Outcome>,
}

/// A call in the backend.
struct Call {
    /// Unless its caller will have left.
    request: Option<usize>,
    arrived: f64,
    began_at_uptime: f64,
    work: f64,
}

/// Times are in service times since the run began.
struct World<'a> {
    scenario: &'a Scenario,
    /// Is drawn from only at arrivals, so that the traffic does not depend on the limit.
    random: Rng,
    now: f64,
    /// The time without stalls, which no limit could shorten.
    uptime: f64,
    tick: usize,
    backend: Backend,
    replicas: Vec<Replica>,
    network: Option<Network>,
    requests: Slab<Request>,
    calls: Slab<Call>,
    /// By time. Positive floats sort as their bits do.
    timers: BinaryHeap<Reverse<(u64, usize)>>,
    record: Record,
}

impl Scenario {
    /// Runs the simulation. The same scenario always gives the same record.
    pub fn run(&self) -> Record {
        let mut random = Rng::with_seed(self.seed);
        let epoch = 1.8e9 + 1e6 * random.f64();
        let replica =
            |_| Replica::new(self, Duration::from_secs_f64(epoch + self.skew * random.f64()));
        let mut world = World {
            scenario: self,
            replicas: (0..self.replicas).map(replica).collect(),
            random,
            now: 0.0,
            uptime: 0.0,
            tick: 0,
            backend: Backend::new(self.contention),
            network: self.is_fleet.then(|| Network::new(self.seed)),
            requests: Slab::new(),
            calls: Slab::new(),
            timers: BinaryHeap::new(),
            record: Record {
                bins: vec![Bin::default(); self.timeline.len()],
                sources: vec![Account::default(); self.sources.len()],
                replicas: vec![Account::default(); self.replicas],
            },
        };
        for (index, replica) in world.replicas.iter_mut().enumerate() {
            if let Some((network, member)) = world.network.as_mut().zip(replica.member.as_mut()) {
                network.join(index, member, 0.0);
            }
        }
        (0..self.timeline.len()).for_each(|tick| world.run_tick(tick));
        world.record
    }
}

impl World<'_> {
    fn conditions(&self) -> Conditions {
        self.scenario.timeline[self.tick]
    }

    fn run_tick(&mut self, tick: usize) {
        self.tick = tick;
        let Conditions { servers, health, rate, .. } = self.conditions();
        self.backend.resize(servers);
        let rates: Vec<_> = self.scenario.sources.iter().map(|s| rate * s.load / s.cost).collect();
        let (end, rate) = ((tick + 1) as f64, rates.iter().sum::<f64>());
        let works = health != Health::Stalled;
        let mut arrival = self.now + exponential(&mut self.random) / rate;
        while self.now < end {
            let answer = if works { self.now + self.backend.time_to_next_end() } else { f64::MAX };
            let timer = self.timers.peek().map_or(f64::MAX, |Reverse((at, _))| f64::from_bits(*at));
            let message = self.network.as_ref().map_or(f64::MAX, Network::next_at);
            let message = (message / self.scenario.service_time).max(self.now);
            let next = answer.min(timer).min(arrival).min(message).min(end);
            if works {
                let (elapsed, bin) = (next - self.now, &mut self.record.bins[tick]);
                bin.capacity += elapsed * servers as f64;
                bin.useful += elapsed * self.backend.busy_servers() as f64;
                self.backend.advance(elapsed);
                self.uptime += elapsed;
            }
            self.now = next;
            if next == answer {
                self.answer();
            } else if next == timer {
                let Reverse((_, key)) = self.timers.pop().expect("it has just been seen");
                self.end(key, self.requests[key].at_timer);
            } else if next == message {
                let seconds = self.now * self.scenario.service_time;
                if let Some((index, message)) =
                    self.network.as_mut().and_then(|it| it.deliver(seconds))
                {
                    self.tell(index, |replica| {
                        message.give_to(replica.member.as_mut().expect("it has joined"))
                    });
                }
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
    }

    fn arrive(&mut self, source: usize) {
        let (scenario, conditions) = (self.scenario, self.conditions());
        self.record.bins[self.tick].arrived += 1.0;
        let request = Request {
            source,
            replica: self.random.usize(..self.replicas.len()),
            arrived: self.now,
            started: self.now,
            size: scenario.sources[source].cost * scenario.shape.draw(&mut self.random),
            is_preflight: scenario.has_preflights,
            is_hit: self.random.f64() < conditions.hit_rate,
            leaves: self.random.f64() < conditions.leavers,
            at_timer: None,
        };
        self.submit(request);
    }

    fn submit(&mut self, request: Request) {
        let key = self.requests.insert(request);
        self.tell(request.replica, |replica| replica.submit(key, request.source));
    }

    /// Acts on a replica at the present time, and follows what its manager does.
    fn tell(&mut self, index: usize, act: impl FnOnce(&mut Replica)) {
        let (seconds, replica) = (self.now * self.scenario.service_time, &mut self.replicas[index]);
        replica.advance_to(seconds);
        act(replica);
        if let Some((network, member)) = self.network.as_mut().zip(replica.member.as_mut()) {
            network.step(index, member, seconds);
        }
        while let Some(verdict) = self.replicas[index].next_verdict() {
            match verdict {
                Verdict::Started(key) => self.start(key),
                Verdict::Refused(key) => self.refuse(key),
            }
        }
    }

    fn start(&mut self, key: usize) {
        let Conditions { health, slowness, .. } = self.conditions();
        let request = &mut self.requests[key];
        request.started = self.now;
        let timer = match health {
            _ if request.is_preflight || request.is_hit => Some((INSTANT, Some(Outcome::Success))),
            Health::Hanging => Some((TIMEOUT, Some(Outcome::Failure))),
            Health::Refusing => Some((INSTANT, Some(Outcome::Overload))),
            Health::Failing => Some((INSTANT, Some(Outcome::Failure))),
            Health::Up | Health::Stalled => {
                let work = request.size * slowness;
                let leaves = request.leaves && work > LEAVES_AFTER;
                let (request, arrived) = ((!leaves).then_some(key), request.arrived);
                let call = Call { request, arrived, began_at_uptime: self.uptime, work };
                self.backend.call(self.calls.insert(call), work);
                leaves.then_some((LEAVES_AFTER, None))
            }
        };
        if let Some((after, outcome)) = timer {
            request.at_timer = outcome;
            self.timers.push(Reverse(((self.now + after).to_bits(), key)));
        }
    }

    fn answer(&mut self) {
        let call = self.calls.remove(self.backend.end_next());
        let bin = &mut self.record.bins[self.tick];
        bin.latency += self.uptime - call.began_at_uptime;
        bin.unloaded_latency += call.work;
        if self.now - call.arrived > self.scenario.patience {
            bin.useful -= call.work;
        }
        if let Some(key) = call.request {
            self.end(key, Some(Outcome::Success));
        }
    }

    fn end(&mut self, key: usize, outcome: Option<Outcome>) {
        let request = self.requests.remove(key);
        self.tell(request.replica, |replica| replica.end(key, outcome));
        if request.is_preflight {
            return self.submit(Request { is_preflight: false, ..request });
        }
        let slot_time = self.now - request.started;
        for account in self.accounts(&request) {
            account.served += 1;
            account.slot_time += slot_time;
        }
    }

    fn refuse(&mut self, key: usize) {
        let request = self.requests.remove(key);
        self.record.bins[request.arrived as usize].refused += 1.0;
        self.accounts(&request).into_iter().for_each(|account| account.refused += 1);
    }

    fn accounts(&mut self, request: &Request) -> [&mut Account; 2] {
        [&mut self.record.sources[request.source], &mut self.record.replicas[request.replica]]
    }
}
