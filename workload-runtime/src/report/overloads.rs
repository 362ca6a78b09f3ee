//! What a pipeline remembers of its overloads, and of who has used it. Only work changes it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Reason;
use super::top::Top;
use crate::clock::{Clock, Nanos};
use crate::index::{PartitionKey, WorkloadIndex};

/// An overload has ended when nothing has been refused for this long.
pub(super) const CALM: Nanos = 5_000_000_000;
pub(super) const MOST_OVERLOADS: usize = 16;
/// An overload keeps this many of the changes that led to it, and as many of its latest.
const MOST_CHANGES: usize = 8;
/// Callers are remembered for this period and the last.
const PERIOD: Nanos = 60_000_000_000;

/// Whose work it is.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) workload: WorkloadIndex,
    /// When it arrived, and its place in the order of arrival.
    pub(crate) since: Nanos,
    pub(crate) seq: u64,
    pub(crate) tenant: Option<&'a Arc<str>>,
    pub(crate) partition: Option<&'a Arc<str>>,
    pub(crate) partition_key: PartitionKey,
    pub(crate) priority: i32,
}

/// A stretch of time in which a pipeline refused work, with no pause of five seconds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overload {
    /// Its first refusal.
    pub began: SystemTime,
    /// Its last refusal so far.
    pub ended: SystemTime,
    /// Whether that was less than five seconds ago.
    pub is_ongoing: bool,
    /// By reason, such as `queue_full`, the commonest first.
    pub refusals: Vec<(&'static str, u64)>,
    /// The most refused. Only `refused` is counted here.
    pub tenants: Vec<CallerSnapshot>,
    /// The same for partitions.
    pub partitions: Vec<CallerSnapshot>,
    /// When the adaptive layer changed a limit: the last few before it began, and the latest since.
    pub limit_changes: Vec<(SystemTime, AdaptiveChange)>,
}

/// The adaptive layer has changed the limit that some routes share.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdaptiveChange {
    /// The first few of them. Treat their names as untrusted text.
    pub routes: Vec<String>,
    /// How many more there are.
    pub other_routes: usize,
    /// The old limit, if there was one.
    pub from: Option<usize>,
    /// The new limit, if there is one.
    pub to: Option<usize>,
    /// Why, as a sentence for people.
    pub reason: &'static str,
}

/// The latest few, each with its time. They are shared, since a snapshot copies them under the lock.
#[derive(Clone, Default)]
struct Changes(VecDeque<(Nanos, Arc<AdaptiveChange>)>);

impl Changes {
    fn push(&mut self, change: AdaptiveChange, now: Nanos) {
        if self.0.len() == MOST_CHANGES {
            self.0.pop_front();
        }
        self.0.push_back((now, Arc::new(change)));
    }
}

/// One of the busiest or most refused tenants or partitions. Among many, its counts can be too low.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallerSnapshot {
    /// It comes from callers, so treat it as untrusted text.
    pub name: String,
    /// Work that has run.
    pub calls: u64,
    /// The time for which that held slots.
    pub slot_time: Duration,
    /// Work that was refused.
    pub refused: u64,
}

#[derive(Clone, Default)]
pub(crate) struct OverloadLog {
    overloads: VecDeque<Episode>,
    /// This period, then the last.
    periods: [Period; 2],
    /// Those that belong to no overload yet.
    changes: Changes,
}

/// Of tenants, then of partitions.
#[derive(Clone, Default)]
struct Tops([Top; 2]);

#[derive(Clone, Default)]
struct Period {
    number: u64,
    used: Tops,
    refused: Tops,
}

#[derive(Clone, Default)]
struct Episode {
    began: Nanos,
    ended: Nanos,
    counts: [u64; Reason::ALL.len()],
    refused: Tops,
    earlier_changes: Changes,
    changes: Changes,
}

impl Tops {
    #[inline(always)]
    fn add(&mut self, names: [Option<&Arc<str>>; 2], weight: u64) {
        for (top, name) in self.0.iter_mut().zip(names) {
            name.inspect(|name| top.add(name, weight));
        }
    }
}

impl OverloadLog {
    #[inline(always)]
    pub(super) fn used(&mut self, caller: Caller<'_>, time: Nanos, now: Nanos) {
        if caller.tenant.or(caller.partition).is_some() {
            self.used_by_name(caller.tenant, caller.partition, time, now);
        }
    }

    fn used_by_name(
        &mut self,
        tenant: Option<&Arc<str>>,
        partition: Option<&Arc<str>>,
        time: Nanos,
        now: Nanos,
    ) {
        self.period(now).used.add([tenant, partition], time);
    }

    #[inline]
    pub(super) fn refused(&mut self, reason: Reason, caller: Caller<'_>, now: Nanos) {
        if self.overloads.front().is_none_or(|last| now - last.ended >= CALM) {
            self.overloads.truncate(MOST_OVERLOADS - 1);
            let earlier_changes = std::mem::take(&mut self.changes);
            self.overloads.push_front(Episode {
                began: now,
                earlier_changes,
                ..Episode::default()
            });
        }
        let episode = &mut self.overloads[0];
        episode.ended = now;
        episode.counts[reason as usize] += 1;
        if caller.tenant.or(caller.partition).is_some() {
            episode.refused.add([caller.tenant, caller.partition], 1);
            self.period(now).refused.add([caller.tenant, caller.partition], 1);
        }
    }

    pub(super) fn limit_changed(&mut self, change: AdaptiveChange, now: Nanos) {
        match self.overloads.front_mut().filter(|last| now - last.ended < CALM) {
            Some(episode) => episode.changes.push(change, now),
            // An experiment that led to no refusal explains no later overload.
            None if change.to.is_none() => self.changes.0.retain(|it| it.1.routes != change.routes),
            None => self.changes.push(change, now),
        }
    }

    #[inline]
    fn period(&mut self, now: Nanos) -> &mut Period {
        let number = now / PERIOD;
        if self.periods[0].number != number {
            self.periods[1] =
                std::mem::replace(&mut self.periods[0], Period { number, ..Period::default() });
        }
        &mut self.periods[0]
    }

    /// When the latest is over, or will be if nothing more is refused.
    pub(crate) fn calm_from(&self) -> Nanos {
        self.overloads.front().map_or(0, |last| last.ended + CALM)
    }

    /// The latest first.
    pub(crate) fn overloads(&self, clock: &Clock, now: Nanos) -> Vec<Overload> {
        let describe = |episode: &Episode| {
            let counts = Reason::ALL.iter().map(|(name, _)| *name).zip(episode.counts);
            let mut refusals = Vec::from_iter(counts.filter(|(_, count)| *count > 0));
            refusals.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            let [tenants, partitions] =
                episode.refused.0.each_ref().map(|top| merged([(&Top::default(), top)]));
            let [began, ended] = [episode.began, episode.ended].map(|it| clock.system_time(it));
            let changes = episode.earlier_changes.0.iter().chain(&episode.changes.0);
            let dated = |(at, change): &(Nanos, Arc<_>)| {
                (clock.system_time(*at), AdaptiveChange::clone(change))
            };
            Overload {
                limit_changes: changes.map(dated).collect(),
                began,
                ended,
                is_ongoing: now - episode.ended < CALM,
                refusals,
                tenants,
                partitions,
            }
        };
        self.overloads.iter().map(describe).collect()
    }

    /// The tenants and the partitions of the last one to two minutes, each with whether there have been more.
    pub(crate) fn callers(&self, now: Nanos) -> [(Vec<CallerSnapshot>, bool); 2] {
        let recent = self.periods.iter().filter(|period| period.number + 1 >= now / PERIOD);
        [0, 1].map(|kind| {
            let mut tops = recent.clone().map(|it| (&it.used.0[kind], &it.refused.0[kind]));
            (
                merged(tops.clone()),
                tops.any(|(used, refused)| used.has_dropped_any() || refused.has_dropped_any()),
            )
        })
    }
}

/// From pairs of use and refusals. The most refused come first, and then the busiest.
fn merged<'a>(tops: impl IntoIterator<Item = (&'a Top, &'a Top)>) -> Vec<CallerSnapshot> {
    let mut all = Vec::<CallerSnapshot>::new();
    for (used, refused) in tops {
        let both = used
            .counters()
            .iter()
            .map(|it| (it, false))
            .chain(refused.counters().iter().map(|it| (it, true)));
        for (counter, is_refusal) in both {
            let place = all.iter().position(|it| it.name == counter.name).unwrap_or_else(|| {
                all.push(CallerSnapshot {
                    name: counter.name.clone(),
                    ..CallerSnapshot::default()
                });
                all.len() - 1
            });
            if is_refusal {
                all[place].refused += counter.calls;
            } else {
                all[place].calls += counter.calls;
                all[place].slot_time += Duration::from_nanos(counter.weight);
            }
        }
    }
    all.sort_by_key(|it| std::cmp::Reverse((it.refused, it.slot_time, it.calls)));
    all
}
