//! The declared pipelines or workloads, and finding one by name.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use super::problem::{fold, suggest};
use super::{Form, Lane, Options, Origin, Purpose};
use crate::index::{PipelineIndex, WorkloadIndex};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PipelineId {
    pub(crate) lane: Lane,
    pub(crate) index: PipelineIndex,
}

/// Where work goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Target {
    pub(crate) pipeline: PipelineId,
    pub(crate) workload: WorkloadIndex,
}

impl Target {
    pub(crate) fn own_queue(lane: Lane) -> Self {
        let pipeline = PipelineId { lane, index: PipelineIndex::OWN_QUEUE };
        Self { pipeline, workload: WorkloadIndex::DIRECT }
    }

    #[inline]
    pub(crate) fn lane(self) -> Lane {
        self.pipeline.lane
    }
}

/// A pipeline or workload as it was declared.
#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) name: String,
    pub(crate) id: String,
    pub(crate) form: Form,
    pub(crate) purpose: Purpose,
    pub(crate) origin: Origin,
    pub(crate) options: Options,
    pub(crate) target: Target,
}

impl Item {
    /// Whether it comes from no attribute. An attribute's id is a path that starts with a crate.
    pub(crate) fn is_added(&self) -> bool {
        self.id == self.name && self.purpose != Purpose::Adaptive
    }

    /// The id, the name, and the ends of the id, such as `Type::method`, but never the bare
    /// identifier.
    fn aliases(&self) -> impl Iterator<Item = &str> {
        let ends = self.id.rmatch_indices("::").skip(1).map(|(at, _)| &self.id[at + 2..]);
        [&*self.id, &*self.name].into_iter().chain(ends)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Spelling {
    Exact,
    /// In any letter case and punctuation.
    Loose,
}

impl Spelling {
    fn key(self, name: &str) -> String {
        match self {
            Self::Exact => name.to_owned(),
            Self::Loose => fold(name),
        }
    }
}

/// The items of one kind, in order of declaration.
#[derive(Clone)]
pub(crate) struct Items {
    kind: &'static str,
    list: Vec<Item>,
    /// For each spelling, the places of the items that have an alias.
    by_alias: [HashMap<String, Vec<usize>>; 2],
}

impl Items {
    pub(crate) fn new(kind: &'static str) -> Self {
        Self { kind, list: Vec::new(), by_alias: Default::default() }
    }

    /// "pipeline" or "workload".
    pub(crate) fn kind(&self) -> &'static str {
        self.kind
    }

    /// Returns the item's place.
    pub(crate) fn push(&mut self, item: Item) -> usize {
        let place = self.list.len();
        for spelling in [Spelling::Exact, Spelling::Loose] {
            for alias in item.aliases() {
                let index = &mut self.by_alias[spelling as usize];
                let places = index.entry(spelling.key(alias)).or_default();
                if places.last() != Some(&place) {
                    places.push(place);
                }
            }
        }
        self.list.push(item);
        place
    }

    /// The places of the items for which `name` is an alias.
    pub(crate) fn known_as(&self, name: &str, spelling: Spelling) -> &[usize] {
        self.by_alias[spelling as usize].get(&spelling.key(name)).map_or(&[], Vec::as_slice)
    }

    /// The places of the items with this very name.
    pub(crate) fn namesakes(&self, name: &str, spelling: Spelling) -> impl Iterator<Item = usize> {
        let key = spelling.key(name);
        let places = self.known_as(name, spelling).iter().copied();
        places.filter(move |&place| spelling.key(&self[place].name) == key)
    }

    /// The place of the one item with this alias.
    pub(crate) fn find(&self, name: &str, spelling: Spelling) -> Result<usize, NotFound> {
        let (all, key) = (self.known_as(name, spelling), spelling.key(name));
        // A whole path wins, or an id that is the end of another could never be named.
        let has_the_id = |place: &usize| spelling.key(&self[*place].id) == key;
        let by_id: Vec<_> = all.iter().copied().filter(has_the_id).collect();
        let is_path = by_id.iter().any(|&place| self[place].id.contains("::"));
        match if is_path { &by_id } else { all } {
            [place] => Ok(*place),
            meant => Err(NotFound { name: name.to_owned(), meant: meant.to_vec() }),
        }
    }

    /// Looking for the nearest name reads every item, so a caller with many mistakes to report
    /// asks for `advice` on the first few only.
    pub(crate) fn explain(&self, NotFound { name, meant }: NotFound, advice: bool) -> String {
        let kind = self.kind;
        if meant.is_empty() {
            let own = self.iter().filter(|item| item.purpose != Purpose::Adaptive);
            let nearest = || format!("; {}", suggest(&name, own.map(|item| &*item.name)));
            return format!(
                "no {kind} is named {name:?}{}",
                advice.then(nearest).unwrap_or_default()
            );
        }
        let describe = |&place: &usize| format!("{:?} ({})", self[place].id, self[place].origin);
        let ids = meant.iter().map(describe).collect::<Vec<_>>().join(", ");
        format!("the {kind} name {name:?} is ambiguous; use one of the ids {ids}")
    }
}

/// A name that fits no item, or several.
pub(crate) struct NotFound {
    name: String,
    meant: Vec<usize>,
}

impl Deref for Items {
    type Target = [Item];

    fn deref(&self) -> &[Item] {
        &self.list
    }
}

/// For options and targets. Names and ids must stay as they were indexed.
impl DerefMut for Items {
    fn deref_mut(&mut self) -> &mut [Item] {
        &mut self.list
    }
}
