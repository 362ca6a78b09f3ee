//! A service that is drawn at random: its routes, and what they use.

use std::sync::Arc;

use fastrand::Rng;

use super::scenario::{Arrivals, Resource, Scenario, Step, Traffic};
use crate::random::{Shape, log_uniform, pick, uniform};

/// Keeps a run short. A bottleneck serves no more requests than this in a second.
const MOST_CAPACITY: f64 = 1000.0;

#[derive(Clone, Debug)]
struct Route {
    id: usize,
    popularity: f64,
    /// Its mean time on the resource, and then on a dependency of unlimited capacity.
    cost: f64,
    wait: f64,
}

/// The routes that use one resource.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub(super) place: usize,
    pub(super) resource: Resource,
    shape: Shape,
    routes: Arc<[Route]>,
}

/// How many times longer than usual a request takes, on its resource and on the dependency.
#[derive(Clone, Copy)]
pub(super) struct Slowdown {
    pub(super) cost: f64,
    pub(super) wait: f64,
}

impl Slowdown {
    pub(super) const NONE: Self = Self { cost: 1.0, wait: 1.0 };
}

impl Group {
    fn draw(place: usize, resource: Resource, ids: &[usize], time: f64, random: &mut Rng) -> Self {
        let (skew, spread) = (uniform(random, 0.0..1.5), log_uniform(random, 1.0..10.0));
        let waits = pick(random, &[0.0, 0.3, 1.0]);
        let route = |(rank, id): (usize, &usize)| Route {
            id: *id,
            popularity: (rank as f64 + 1.0).powf(-skew),
            cost: log_uniform(random, 1.0 / spread..spread),
            wait: if random.f64() < waits { time * log_uniform(random, 0.1..2.0) } else { 0.0 },
        };
        let mut routes = Vec::from_iter(ids.iter().enumerate().map(route));
        let total: f64 = routes.iter().map(|it| it.popularity).sum();
        let cost: f64 = routes.iter().map(|it| it.cost * it.popularity / total).sum();
        for route in &mut routes {
            (route.popularity, route.cost) = (route.popularity / total, route.cost * time / cost);
        }
        Self { place, resource, shape: pick(random, &Shape::ALL), routes: routes.into() }
    }

    /// The same with only one of its routes, which is chosen by popularity.
    pub(super) fn one_route(&self, random: &mut Rng) -> Self {
        let route = Route { popularity: 1.0, ..choose(&self.routes, random).clone() };
        Self { routes: [route].into(), ..self.clone() }
    }

    fn mean(&self, of: impl Fn(&Route) -> f64) -> f64 {
        self.routes.iter().map(|it| it.popularity * of(it)).sum()
    }

    /// Requests a second.
    pub(super) fn capacity(&self) -> f64 {
        self.resource.size() as f64 / self.mean(|it| it.cost)
    }

    /// The mean latency without load.
    pub(super) fn latency(&self, slowdown: Slowdown) -> f64 {
        self.mean(|it| it.cost * slowdown.cost + it.wait * slowdown.wait)
    }

    /// The same for its slowest route.
    pub(super) fn longest_latency(&self, slowdown: Slowdown) -> f64 {
        let latency = |it: &Route| it.cost * slowdown.cost + it.wait * slowdown.wait;
        self.routes.iter().map(latency).fold(0.0, f64::max)
    }

    pub(super) fn traffic(
        &self,
        arrivals: Arrivals,
        slowdown: impl Fn(f64) -> Slowdown + Send + Sync + 'static,
    ) -> Traffic {
        let Self { place, shape, routes, .. } = self.clone();
        let request = move |at, random: &mut Rng| {
            let (route, slowdown) = (choose(&routes, random), slowdown(at));
            let time = route.cost * slowdown.cost * shape.draw(random);
            let mut steps = vec![Step::Use { resource: place, time }];
            if route.wait > 0.0 {
                let wait = Step::Wait(route.wait * slowdown.wait * shape.draw(random));
                steps.insert(route.id % 2, wait);
            }
            (route.id, steps)
        };
        Traffic { arrivals, request: Box::new(request), patience: f64::NAN, judged_by: None }
    }
}

fn choose<'a>(routes: &'a [Route], random: &mut Rng) -> &'a Route {
    let mut left = random.f64();
    let is_hit = |route: &&Route| {
        left -= route.popularity;
        left < 0.0
    };
    routes.iter().find(is_hit).unwrap_or(&routes[0])
}

/// A route that only awaits a dependency of unlimited capacity.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bystander {
    id: usize,
    pub(super) rate: f64,
    pub(super) latency: f64,
    shape: Shape,
}

impl Bystander {
    /// `factor` multiplies the rate, and `slowdown` the latency.
    pub(super) fn traffic(
        self,
        factor: impl Fn(f64) -> f64 + Send + Sync + 'static,
        slowdown: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Traffic {
        let request = move |at, random: &mut Rng| {
            (self.id, vec![Step::Wait(self.latency * slowdown(at) * self.shape.draw(random))])
        };
        let arrivals = Arrivals::Open(Box::new(move |at| self.rate * factor(at)));
        Traffic { arrivals, request: Box::new(request), patience: f64::NAN, judged_by: None }
    }
}

pub(super) struct Service {
    /// One or two, each with a resource of its own.
    pub(super) groups: Vec<Group>,
    /// Each is busier than the groups.
    pub(super) bystanders: Vec<Bystander>,
    pub(super) long_polls: Option<Bystander>,
    routes: usize,
}

impl Service {
    pub(super) fn draw(random: &mut Rng) -> Self {
        let time = log_uniform(random, 0.002..30.0);
        let ids = Vec::from_iter(0..log_uniform(random, 1.0..201.0) as usize);
        let is_split = ids.len() > 1 && random.bool();
        let (first, second) = ids.split_at(if is_split { random.usize(1..ids.len()) } else { 0 });
        let mut groups = Vec::<Group>::new();
        for ids in [first, second].into_iter().filter(|ids| !ids.is_empty()) {
            let factor = if groups.is_empty() { 1.0 } else { log_uniform(random, 0.2..5.0) };
            // A connection is held until the executor gets round to its request. So beside a busy
            // executor, only a far slower resource keeps its capacity.
            let is_beside_executor =
                groups.first().is_some_and(|it| it.resource == Resource::Executor);
            let time =
                (time * factor * if is_beside_executor { 100.0 } else { 1.0 }).clamp(0.002, 30.0);
            let resource = draw_resource(time, groups.first(), random);
            groups.push(Group::draw(groups.len(), resource, ids, time, random));
        }
        let capacity: f64 = groups.iter().map(Group::capacity).sum();
        let mut routes = ids.len();
        let mut bystander = |rate, latency, shape| {
            routes += 1;
            Bystander { id: routes - 1, rate, latency, shape }
        };
        let busier = |_| {
            let latency = (time * log_uniform(random, 0.02..5.0)).clamp(0.002, 30.0);
            bystander(capacity * uniform(random, 0.8..2.0), latency, pick(random, &Shape::ALL))
        };
        let bystanders = Vec::from_iter((0..ids.len() % 3).map(busier));
        let long_polls = random.bool().then(|| {
            let (held, latency) = (log_uniform(random, 2.0..500.0), uniform(random, 20.0..60.0));
            let shape = pick(random, &[Shape::Constant, Shape::Exponential]);
            bystander((held / latency).min(capacity), latency, shape)
        });
        Self { groups, bystanders, long_polls, routes }
    }

    /// With no traffic yet.
    pub(super) fn scenario(&self, kind: String) -> Scenario {
        let describe = |it: &Group| {
            let (routes, time) = (it.routes.len(), it.latency(Slowdown::NONE));
            format!("{routes} routes of {time:.3} s, {:?}, on {:?}", it.shape, it.resource)
        };
        let groups = Vec::from_iter(self.groups.iter().map(describe)).join(" and ");
        let others = self.bystanders.iter().chain(&self.long_polls);
        let others = String::from_iter(others.map(|it| format!(", {:.3} s beside", it.latency)));
        Scenario {
            name: format!("{kind}: {groups}{others}"),
            routes: self.routes,
            resources: self.groups.iter().map(|it| it.resource).collect(),
            traffic: Vec::new(),
            window: 0.0..0.0,
            expectations: Vec::new(),
            retries: 0,
            stalls: None,
            replicas: 1,
        }
    }
}

fn draw_resource(time: f64, first: Option<&Group>, random: &mut Rng) -> Resource {
    let mut size =
        |most: f64| log_uniform(random, 2.0..most.min(MOST_CAPACITY * time) + 1.0) as usize;
    let mut choices = vec![Resource::Pool(size(64.0)), Resource::Remote(size(64.0))];
    if !first.is_some_and(|it| matches!(it.resource, Resource::Blocking(_))) {
        choices.push(Resource::Blocking(size(16.0)));
    }
    // Longer work on the executor is an incident, not a bottleneck.
    if first.is_none() && time < 0.03 {
        choices.push(Resource::Executor);
    }
    pick(random, &choices)
}
