//! Asking users' policies, and removing the ones that misbehave.

use std::cmp::Ordering;
use std::time::Duration;

use smallvec::SmallVec;

use super::pipeline::Pipeline;
use super::{Effect, Entry, Key, Kind, Stage, State, label};
use crate::clock::Nanos;
use crate::contain;
use crate::incident::{Incident, IncidentKind};
use crate::lane::policy::{Contender, RightsSelector, Work};

type Comparator = Box<dyn Fn(&Work<'_>, &Work<'_>) -> Ordering + Send>;
type Qualifier = Box<dyn Fn(&Work<'_>) -> bool + Send>;
type ChildQualifier = Box<dyn Fn(&Contender<'_>) -> bool + Send>;

#[derive(Default)]
pub(crate) struct Policies {
    pub(crate) comparator: Option<Comparator>,
    pub(crate) selector: Option<Box<dyn RightsSelector>>,
    pub(crate) qualifier: Option<Qualifier>,
    pub(crate) child_qualifier: Option<ChildQualifier>,
    /// How the comparator misbehaved. It is removed once no heap operation is under way.
    pub(super) comparator_fault: Option<String>,
}

impl Policies {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.comparator.is_none()
            && self.selector.is_none()
            && self.qualifier.is_none()
            && self.child_qualifier.is_none()
    }

    #[inline]
    pub(super) fn comparator_failed(&self) -> bool {
        self.comparator_fault.is_some()
    }
}

pub(super) fn work<'a>(pipelines: &'a [Pipeline], entry: &'a Entry) -> Work<'a> {
    let label = label(pipelines, entry);
    Work {
        name: &label.name,
        consumer: &label.consumer,
        tenant: entry.call.tenant(),
        priority: entry.priority,
        deadline: entry.call.deadline(),
        sequence: entry.seq,
    }
}

fn contender(pipelines: &[Pipeline], index: u32, now: Nanos) -> Contender<'_> {
    let pipeline = &pipelines[index as usize];
    let thread_time = pipeline.thread_time_until(now);
    Contender {
        pipeline: (index > 0).then(|| pipeline.name()),
        threads: pipeline.threads.now,
        queued: pipeline.queued,
        thread_time: Duration::new(
            (thread_time / 1_000_000_000) as u64,
            (thread_time % 1_000_000_000) as u32,
        ),
    }
}

impl State {
    /// Changes policies, and has all waiting work looked at again. What `change` returns can hold
    /// the old policy, to be dropped with no lock held.
    pub(crate) fn change_policies<R>(&mut self, change: impl FnOnce(&mut Policies) -> R) -> R {
        self.close_inboxes();
        let waiting = self.all_waiting();
        // The heaps are emptied without asking the comparator, which may be at fault.
        let workloads = self.pipelines.iter_mut().flat_map(|pipeline| &mut pipeline.workloads);
        workloads.for_each(|workload| workload.ranking.clear());
        let result = change(&mut self.policies);
        for key in waiting {
            match self.entries[key].stage {
                Stage::Queued if !self.is_for_comparator(key) => continue,
                Stage::Held if self.is_sequel(key) => continue,
                Stage::Queued => self.unfile(key),
                _ => {}
            }
            self.file(key);
        }
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.held = false);
        self.relink_all();
        self.mark_all_dirty();
        result
    }

    /// Whether the qualifiers let the entry start. If not, they are not asked about it again.
    #[inline]
    pub(super) fn qualifies(&mut self, key: Key) -> bool {
        let Policies { qualifier, child_qualifier, .. } = &self.policies;
        (qualifier.is_none() && child_qualifier.is_none())
            || self.entries[key].kind == Kind::Future
            || (self.ask_child_qualifier(self.entries[key].pipeline) && self.ask_qualifier(key))
    }

    fn ask_child_qualifier(&mut self, index: u32) -> bool {
        let Some(qualifier) = self.policies.child_qualifier.as_ref().filter(|_| index > 0) else {
            return true;
        };
        if self.pipelines[index as usize].held {
            return false;
        }
        match contain::pure(|| qualifier(&contender(&self.pipelines, index, self.now))) {
            Ok(allowed) => {
                self.pipelines[index as usize].held = !allowed;
                allowed
            }
            Err(fault) => {
                let removed = self.change_policies(|policies| policies.child_qualifier.take());
                self.dismiss("child qualifier", &fault, removed);
                true
            }
        }
    }

    fn ask_qualifier(&mut self, key: Key) -> bool {
        let Some(qualifier) = &self.policies.qualifier else { return true };
        match contain::pure(|| qualifier(&work(&self.pipelines, &self.entries[key]))) {
            Ok(false) if self.entries[key].is_waiting() => {
                self.unfile(key);
                self.entries[key].stage = Stage::Held;
                self.relink(key);
                false
            }
            Ok(allowed) => allowed,
            Err(fault) => {
                let removed = self.change_policies(|policies| policies.qualifier.take());
                self.dismiss("qualifier", &fault, removed);
                true
            }
        }
    }

    /// The place among the hungry pipelines of the one whose turn it is. With `only`, the selector
    /// is shown that pipeline in their stead.
    pub(super) fn ask_selector(&mut self, only: Option<u32>) -> usize {
        let Some(selector) = &mut self.policies.selector else { return 0 };
        let hungry = self.rights.hungry.iter().copied().filter(|_| only.is_none()).chain(only);
        let contenders: SmallVec<[_; 8]> =
            hungry.map(|index| contender(&self.pipelines, index, self.now)).collect();
        let (answer, count) = (contain::pure(|| selector.select(&contenders)), contenders.len());
        drop(contenders);
        let fault = match answer {
            Ok(place) if place < count => return place,
            Ok(place) => format!("chose index {place} of {count} contenders"),
            Err(fault) => fault,
        };
        let removed = self.policies.selector.take();
        self.dismiss("rights selector", &fault, removed);
        0
    }

    pub(super) fn remove_failed_comparator(&mut self) {
        let Some(fault) = self.policies.comparator_fault.take() else { return };
        let removed = self.change_policies(|policies| policies.comparator.take());
        self.dismiss("queue comparator", &fault, removed);
    }

    pub(super) fn dismiss(&mut self, what: &str, fault: &str, policy: impl Send + 'static) {
        let message = format!("the {what} in lane {} {fault}, and was removed", self.lane);
        let incident = Incident::new(IncidentKind::PolicyRemoved, message);
        self.outbox.push(Effect::Report(Box::new(incident)));
        self.outbox.push(Effect::Discard(Box::new(policy)));
    }
}
