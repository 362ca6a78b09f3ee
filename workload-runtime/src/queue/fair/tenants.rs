//! The tenants that have work waiting or running.

use std::collections::HashMap;
use std::sync::Arc;

use slab::Slab;
use smallvec::SmallVec;

#[derive(Debug, Default)]
pub(super) struct Tenant {
    name: Option<Arc<str>>,
    pub is_paused: bool,
    /// At most one flow for each workload.
    pub flows: SmallVec<[usize; 2]>,
}

#[derive(Debug, Default)]
pub(super) struct Tenants {
    pub by_id: Slab<Tenant>,
    /// Names are untrusted input, hence the keyed hasher.
    named: HashMap<Arc<str>, usize>,
    anonymous: Option<usize>,
}

impl Tenants {
    pub fn find(&self, name: Option<&Arc<str>>) -> Option<usize> {
        name.map_or(self.anonymous, |name| self.named.get(name).copied())
    }

    pub fn find_or_add(&mut self, name: Option<&Arc<str>>) -> usize {
        let mut add = || self.by_id.insert(Tenant { name: name.cloned(), ..Tenant::default() });
        match name {
            Some(name) => *self.named.entry(Arc::clone(name)).or_insert_with(add),
            None => *self.anonymous.get_or_insert_with(&mut add),
        }
    }

    pub fn forget_if_idle(&mut self, id: usize) {
        if self.by_id[id].flows.is_empty() {
            match self.by_id.remove(id).name {
                Some(name) => drop(self.named.remove(&name)),
                None => self.anonymous = None,
            }
        }
    }
}
