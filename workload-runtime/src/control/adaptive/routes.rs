//! All routes, and where each belongs.

use super::cutoff::Cutoff;
use super::membership::{Exclusion, Outsider};
use super::route::Route;
use super::{BottleneckKey, RouteKey};

#[derive(Debug, Default)]
struct Entry {
    route: Route,
    bottleneck: Option<BottleneckKey>,
    exclusion: Option<Exclusion>,
    cutoff: Cutoff,
    is_active: bool,
}

#[derive(Debug, Default)]
pub(super) struct Routes {
    entries: Vec<Entry>,
    /// Those that have lately had requests. Only these can show an overload.
    active: Vec<RouteKey>,
}

impl Routes {
    /// Forgets what was known under this key.
    pub fn open(&mut self, key: RouteKey) {
        if self.entries.len() <= key.0 {
            self.entries.resize_with(key.0 + 1, Entry::default);
        }
        let entry = &mut self.entries[key.0];
        *entry = Entry { is_active: entry.is_active, ..Entry::default() };
    }

    pub fn get(&self, key: RouteKey) -> &Route {
        &self.entries[key.0].route
    }

    pub fn get_mut(&mut self, key: RouteKey) -> &mut Route {
        &mut self.entries[key.0].route
    }

    pub fn cutoff(&self, key: RouteKey) -> &Cutoff {
        &self.entries[key.0].cutoff
    }

    pub fn cutoff_mut(&mut self, key: RouteKey) -> &mut Cutoff {
        &mut self.entries[key.0].cutoff
    }

    pub fn bottleneck(&self, key: RouteKey) -> Option<BottleneckKey> {
        self.entries.get(key.0)?.bottleneck
    }

    pub fn set_bottleneck(&mut self, key: RouteKey, bottleneck: Option<BottleneckKey>, now: f64) {
        let entry = &mut self.entries[key.0];
        entry.bottleneck = bottleneck;
        entry.route.set_limited(bottleneck.is_some(), now);
    }

    pub fn exclude(&mut self, key: RouteKey, exclusion: Exclusion) {
        self.entries[key.0].exclusion = Some(exclusion);
    }

    pub fn outsider(&self, key: RouteKey) -> Outsider<'_> {
        let entry = &self.entries[key.0];
        Outsider { route: &entry.route, exclusion: entry.exclusion }
    }

    pub fn activate(&mut self, key: RouteKey) {
        if !std::mem::replace(&mut self.entries[key.0].is_active, true) {
            self.active.push(key);
        }
    }

    /// Gives each active route to `review`, for the last time if it has no requests now.
    pub fn review(&mut self, mut review: impl FnMut(&mut Route)) {
        self.active.retain(|key| {
            let entry = &mut self.entries[key.0];
            review(&mut entry.route);
            entry.is_active = entry.route.in_flight().count() + entry.route.waiting() > 0;
            entry.is_active
        });
    }

    /// The active routes that have no limit, and may need one.
    pub fn unlimited(&self) -> impl Iterator<Item = (RouteKey, &Route)> + Clone {
        let keys = self
            .active
            .iter()
            .filter(|key| self.bottleneck(**key).is_none() && !self.get(**key).waits_downstream());
        keys.map(|key| (*key, self.get(*key)))
    }
}
