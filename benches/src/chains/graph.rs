//! Services that call each other, drawn at random. Times are in seconds.

use fastrand::Rng;

use crate::random::{Shape, log_uniform, pick, uniform};

/// Keeps a run short. The target serves no more calls than this in a second, over all its replicas.
const MOST_CAPACITY: f64 = 600.0;
/// Nor does a replica of it serve fewer than this.
const LEAST_CAPACITY: f64 = 40.0;

/// Each replica has a pool of `size` workers. The first service is the edge.
#[derive(Clone, Debug)]
pub(super) struct Service {
    pub(super) tier: usize,
    pub(super) replicas: usize,
    pub(super) size: usize,
    pub(super) shape: Shape,
    /// Whether work that has reached the pool goes on after its caller has left.
    pub(super) is_remote: bool,
    time: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Route {
    pub(super) service: usize,
    pub(super) time: f64,
    /// Otherwise it awaits something of unlimited capacity.
    pub(super) uses_pool: bool,
    /// The routes that it then calls: one stage after another, and within a stage all at once.
    pub(super) stages: Vec<Vec<usize>>,
}

#[derive(Clone, Debug)]
pub(super) struct Graph {
    pub(super) services: Vec<Service>,
    pub(super) routes: Vec<Route>,
    /// The service that runs out of capacity.
    pub(super) target: usize,
    /// A route of the edge that shares the target's clients, but none of its routes or workers.
    pub(super) bystander: usize,
    /// The options of the clients' workloads.
    pub(super) has_breakers: bool,
    pub(super) is_elastic: bool,
}

/// The route of the edge that makes the calls.
pub(super) const PAGE: usize = 0;

impl Graph {
    /// The target is in the last tier if it `is_last`, and else in any.
    pub(super) fn draw(is_last: bool, random: &mut Rng) -> Self {
        let (has_breakers, is_elastic) = (random.bool(), random.u8(..3) == 0);
        let (services, routes) = Default::default();
        let mut graph =
            Self { services, routes, target: 0, bystander: 0, has_breakers, is_elastic };
        let tiers = random.usize(2..=4);
        for tier in 0..tiers {
            let service = graph.add_service(tier, random);
            let route = graph.add_route(service, random);
            graph.routes[..route].last_mut().into_iter().for_each(|it| it.stages.push(vec![route]));
        }
        let calls = random.usize(1..=8);
        while graph.visits(PAGE, |_| 1.0) < calls as f64 + 1.0 {
            let mut larger = graph.clone();
            larger.add_call(tiers, random);
            graph = if larger.visits(PAGE, |_| 1.0) <= 9.0 { larger } else { graph };
        }
        graph.target = if is_last { tiers - 1 } else { random.usize(..graph.services.len()) };
        graph.size_pools(random);
        graph.add_bystander(random);
        graph
    }

    fn add_service(&mut self, tier: usize, random: &mut Rng) -> usize {
        let (replicas, shape, is_remote) =
            (random.usize(1..=10), pick(random, &Shape::ALL), random.bool());
        let time = log_uniform(random, 0.005..0.08);
        self.services.push(Service { tier, replicas, size: 0, shape, is_remote, time });
        self.services.len() - 1
    }

    fn add_route(&mut self, service: usize, random: &mut Rng) -> usize {
        let time = self.services[service].time * log_uniform(random, 0.5..2.0);
        self.routes.push(Route { service, time, uses_pool: true, stages: Vec::new() });
        self.routes.len() - 1
    }

    /// To a route that is called already, another of the same service, or another service.
    fn add_call(&mut self, tiers: usize, random: &mut Rng) {
        let tier = |route: &usize| self.services[self.routes[*route].service].tier;
        let callers = Vec::from_iter((0..self.routes.len()).filter(|it| tier(it) + 1 < tiers));
        let caller = pick(random, &callers);
        let (next, deeper) =
            (tier(&caller) + 1, (0..self.routes.len()).filter(|it| tier(it) > tier(&caller)));
        let known = pick(random, &Vec::from_iter(deeper));
        let service = match random.u8(..10) {
            0..6 => None,
            6..8 => Some(self.routes[known].service),
            _ => Some(self.add_service(next, random)),
        };
        let called = service.map_or(known, |it| self.add_route(it, random));
        let stages = &mut self.routes[caller].stages;
        match random.usize(..=stages.len()) {
            stage if stage < stages.len() && random.bool() => stages[stage].push(called),
            stage => stages.insert(stage, vec![called]),
        }
    }

    /// The others stay under two thirds full, even at five times what the target can serve.
    fn size_pools(&mut self, random: &mut Rng) {
        let calls = self.visits(PAGE, |it| f64::from(it.service == self.target));
        let (time, replicas) =
            (self.work(PAGE, self.target) / calls, self.services[self.target].replicas as f64);
        let capacity = log_uniform(random, LEAST_CAPACITY..MOST_CAPACITY / replicas);
        let size = log_uniform(random, 2.0..25.0).min(0.1 * capacity).floor();
        for route in self.routes.iter_mut().filter(|it| it.service == self.target) {
            route.time *= size / capacity / time;
        }
        let target = self.target;
        self.services[target].size = size as usize;
        for service in (0..self.services.len()).filter(|it| *it != target) {
            let busy = 5.0 * self.capacity() * self.work(PAGE, service)
                / self.services[service].replicas as f64;
            self.services[service].size = (busy * uniform(random, 1.5..3.0)) as usize + 4;
        }
    }

    /// It goes the shortest way to the target.
    fn add_bystander(&mut self, random: &mut Rng) {
        let mut way = vec![PAGE];
        while self.routes[way[way.len() - 1]].service != self.target {
            let mut called = self.routes[way[way.len() - 1]].stages.iter().flatten();
            way.extend(called.find(|it| self.work(**it, self.target) > 0.0));
        }
        let mut called = None;
        for like in way.into_iter().rev() {
            let route = self.add_route(self.routes[like].service, random);
            self.routes[route].uses_pool = false;
            self.routes[route].stages.extend(called.replace(route).map(|it| vec![it]));
        }
        self.bystander = self.routes.len() - 1;
    }

    /// A sum over a route and all that it leads to.
    pub(super) fn visits(&self, route: usize, of: impl Fn(&Route) -> f64 + Copy) -> f64 {
        let route = &self.routes[route];
        of(route) + route.stages.iter().flatten().map(|it| self.visits(*it, of)).sum::<f64>()
    }

    /// The time that one request takes of a service's workers.
    pub(super) fn work(&self, route: usize, service: usize) -> f64 {
        self.visits(route, |it| if it.service == service && it.uses_pool { it.time } else { 0.0 })
    }

    /// The requests a second for this route that fill the target.
    pub(super) fn capacity_for(&self, route: usize) -> f64 {
        let Service { replicas, size, .. } = self.services[self.target];
        (replicas * size) as f64 / self.work(route, self.target)
    }

    pub(super) fn capacity(&self) -> f64 {
        self.capacity_for(PAGE)
    }

    /// Without load, and if each call took its mean time.
    pub(super) fn latency(&self, route: usize) -> f64 {
        let longest =
            |stage: &Vec<usize>| stage.iter().map(|it| self.latency(*it)).fold(0.0, f64::max);
        self.routes[route].time + self.routes[route].stages.iter().map(longest).sum::<f64>()
    }

    /// The same, when the target's work takes so many times longer.
    pub(super) fn slowed(&self, times: f64) -> Self {
        let mut slowed = self.clone();
        slowed
            .routes
            .iter_mut()
            .filter(|it| it.service == self.target && it.uses_pool)
            .for_each(|it| it.time *= times);
        slowed
    }

    /// The first of the target's, which other callers use too.
    pub(super) fn target_route(&self) -> usize {
        self.routes.iter().position(|it| it.service == self.target).expect("it has one")
    }

    pub(super) fn describe(&self) -> String {
        let Service { tier, replicas, size, shape, .. } = self.services[self.target];
        let (all, own) = (
            self.visits(PAGE, |_| 1.0) - 1.0,
            self.visits(PAGE, |it| f64::from(it.service == self.target)),
        );
        let clients = if self.is_elastic { ", elastic clients" } else { "" };
        format!(
            "{own} of {all} calls to tier {tier}, {replicas} x {size} {shape:?}, {:.0} pages a second{clients}",
            self.capacity()
        )
    }
}
