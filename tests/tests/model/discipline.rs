//! What each queue discipline may choose. `Fair` and `AdaptiveLifo` go by measured times, so the
//! model allows each choice that their rules could make.

use workload::QueueDiscipline::{AdaptiveLifo, Fair, Priority};

use crate::reference::Model;
use crate::step::{Id, Request, State};

/// `Priority` lets the oldest work go first only after it has been passed this often.
const PASSES: usize = 31;

impl Model {
    /// Which of `able`, oldest first and not empty, may start next.
    pub fn may_start(&self, able: &[Id]) -> Vec<Id> {
        let request = |id: Id| &self.works[id].request;
        let ends_of_lines = |line: fn(&Request) -> (usize, bool, u8), newest_too: bool| {
            let is_end = |id: &Id| {
                let mut same = able.iter().filter(|it| line(request(**it)) == line(request(*id)));
                same.next() == Some(id) || (newest_too && same.next_back() == Some(id))
            };
            able.iter().copied().filter(is_end).collect()
        };
        match self.queue {
            Priority => {
                let best = able.iter().min_by_key(|id| -request(**id).priority);
                best.into_iter()
                    .chain(able.first().filter(|_| self.starts > PASSES))
                    .copied()
                    .collect()
            }
            Fair => ends_of_lines(|it| (it.workload, it.is_closure, it.tenant), false),
            AdaptiveLifo => ends_of_lines(|it| (it.workload, it.is_closure, 0), self.now > 0),
            _ => vec![able[0]],
        }
    }

    /// Who may make way for the newcomer in a full queue. `None` is nobody.
    pub fn may_make_way(&self, newcomer: Id) -> Vec<Option<Id>> {
        let mut waiting = self.ids(State::Waiting);
        waiting.retain(|id| *id != newcomer);
        let request = |id: Id| &self.works[id].request;
        let flow = |id: Id| -> Vec<Id> {
            let key = |id| (request(id).workload, request(id).tenant);
            waiting.iter().copied().filter(|other| key(*other) == key(id)).collect()
        };
        let longest = waiting.iter().map(|id| flow(*id).len()).max().unwrap_or(0);
        match self.queue {
            Priority => {
                let last = waiting.iter().copied().max_by_key(|id| -request(*id).priority);
                vec![last.filter(|id| request(*id).priority < request(newcomer).priority)]
            }
            Fair if longest > flow(newcomer).len() => {
                let flows = waiting.iter().map(|id| flow(*id));
                flows.filter(|flow| flow.len() == longest).map(|mut flow| flow.pop()).collect()
            }
            AdaptiveLifo if self.now > 0 => {
                let class = |id| (request(id).workload, request(id).is_closure);
                let oldest_like = |id| waiting.iter().copied().find(|it| class(*it) == class(id));
                [None].into_iter().chain(waiting.iter().map(|id| oldest_like(*id))).collect()
            }
            _ => vec![None],
        }
    }

    /// Who `DropOldest` drops: the oldest work that the discipline does not prefer to the newcomer.
    pub fn oldest_peer(&self, newcomer: Id) -> Option<Id> {
        let new = &self.works[newcomer].request;
        let mut others = self.ids(State::Waiting).into_iter().filter(|id| *id != newcomer);
        let request = |id: &Id| &self.works[*id].request;
        match self.queue {
            Priority => others
                .filter(|id| request(id).priority <= new.priority)
                .min_by_key(|id| -request(id).priority),
            Fair => others.find(|id| {
                (request(id).workload, request(id).tenant) == (new.workload, new.tenant)
            }),
            _ => others.next(),
        }
    }

    /// Whether waiting work may be refused as stale.
    pub fn may_shed(&self, id: Id) -> bool {
        self.queue == AdaptiveLifo && self.works[id].since < self.now
    }
}
