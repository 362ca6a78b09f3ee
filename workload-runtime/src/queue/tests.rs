use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Discipline, Item, Queue};
use crate::config::QueueDiscipline::{self, AdaptiveLifo, Fair, Fifo, Priority};

const MS: u64 = 1_000_000;

fn item<'a>(seq: u64) -> Item<'a> {
    let key = seq as u32;
    Item { key, seq, class: 0, workload: 0, weight: 1, priority: 0, tenant: None, since: 0 }
}

/// A queue, and the items that it should hold.
struct Rig<'a> {
    queue: Queue,
    waiting: BTreeMap<u32, Item<'a>>,
}

impl<'a> Rig<'a> {
    fn new(discipline: QueueDiscipline) -> Self {
        Self { queue: Queue::new(discipline), waiting: BTreeMap::new() }
    }

    fn push(&mut self, item: Item<'a>) {
        self.queue.push(&item, item.since);
        self.waiting.insert(item.key, item);
    }

    fn remove(&mut self, key: u32) -> Item<'a> {
        let item = self.waiting.remove(&key).expect("the queue named an item that is not waiting");
        self.queue.remove(&item);
        item
    }

    fn start_if(&mut self, now: u64, can_start: impl Fn(u32) -> bool) -> Option<Item<'a>> {
        let key = self.queue.peek(now, can_start)?;
        let item = self.remove(key);
        self.queue.started(&item, now);
        Some(item)
    }

    fn start(&mut self, now: u64) -> Option<Item<'a>> {
        self.start_if(now, |_| true)
    }

    fn finish(&mut self, item: &Item, started: u64, now: u64) {
        self.queue.finished(item, started, now);
    }
}

fn names(count: usize) -> Vec<Arc<str>> {
    (0..count).map(|index| index.to_string().into()).collect()
}

#[test]
fn every_discipline_agrees_with_a_model_under_random_operations() {
    let tenants = names(5);
    for (seed, discipline) in (0..24).zip([Fifo, Priority, Fair, AdaptiveLifo].into_iter().cycle())
    {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new(discipline);
        let (mut running, mut withdrawn) = (Vec::<Item>::new(), Vec::new());
        let mut paused = Vec::new();
        // One nanosecond a step: too little time for ageing or congestion.
        for now in 0..2000 {
            // A pause is forgotten with its tenant.
            let is_busy = |it: &&Arc<str>| {
                (rig.waiting.values().chain(&running)).any(|i| i.tenant == Some(*it))
            };
            paused.retain(is_busy);
            match random.u8(..20) {
                0..7 => {
                    let class = random.u32(..6);
                    rig.push(Item {
                        class,
                        workload: class / 2,
                        weight: random.u32(..4),
                        priority: random.i32(-2..3),
                        tenant: tenants.get(random.usize(..6)),
                        since: now,
                        ..item(now)
                    });
                }
                7..9 => {
                    let key = random.choice(rig.waiting.keys().copied());
                    withdrawn.extend(key.map(|key| rig.remove(key)));
                }
                9 => withdrawn.pop().into_iter().for_each(|item| rig.push(item)),
                10 if discipline == Fair => {
                    let busy = rig.waiting.values().filter_map(|item| item.tenant);
                    match random.choice(Vec::from_iter(busy)).filter(|_| random.u8(..4) > 0) {
                        Some(tenant) => {
                            let is_paused = random.bool();
                            rig.queue.set_paused(tenant, is_paused);
                            paused.retain(|other| *other != tenant);
                            paused.extend(is_paused.then_some(tenant));
                        }
                        None => {
                            rig.queue.resume_all_tenants();
                            paused.clear();
                        }
                    }
                }
                10..15 if !running.is_empty() => {
                    let item = running.swap_remove(random.usize(..running.len()));
                    rig.finish(&item, item.since, now);
                }
                _ => {
                    let open = random.u32(..64);
                    let can_start = |class: u32| open >> class & 1 == 1;
                    let has_room = |item: &Item| item.tenant.is_none_or(|it| !paused.contains(&it));
                    let level = |i: &Item| if discipline == Priority { -i.priority } else { 0 };
                    let expected = (rig.waiting.values().copied())
                        .filter(|item| can_start(item.class) && has_room(item))
                        .min_by_key(|item| (level(item), item.seq));
                    let started = rig.start_if(now, can_start);
                    if discipline == Fair {
                        assert_eq!(started.is_some(), expected.is_some(), "seed {seed}");
                        assert!(started.is_none_or(|i| can_start(i.class) && has_room(&i)));
                    } else {
                        assert_eq!(started.map(|i| i.seq), expected.map(|i| i.seq), "seed {seed}");
                    }
                    running.extend(started);
                }
            }
        }
        running.iter().for_each(|item| rig.finish(item, 0, 2000));
        rig.queue.resume_all_tenants();
        while let Some(item) = rig.start(2000) {
            rig.finish(&item, 2000, 2000);
        }
        assert!(rig.waiting.is_empty(), "seed {seed}");
        if let Discipline::Fair(fair) = &rig.queue.0 {
            assert!(fair.holds_nothing(), "seed {seed}");
        }
    }
}

#[test]
fn priority_evicts_the_newest_of_a_strictly_lower_level() {
    let mut rig = Rig::new(Priority);
    for (seq, priority) in (0..).zip([i32::MIN, i32::MAX, i32::MIN, 3]) {
        rig.push(Item { priority, ..item(seq) });
    }
    let newcomer = |priority| Item { priority, ..item(9) };
    assert_eq!(rig.queue.victim(&newcomer(0), 0), Some(2));
    assert_eq!(rig.queue.victim(&newcomer(i32::MIN), 0), None);
    assert_eq!([4, 3, i32::MIN].map(|p| rig.queue.ahead_of(&newcomer(p))), [1, 2, 4]);
}

#[test]
fn low_priority_gets_a_turn_only_once_it_has_waited() {
    let position_of_low = |now| {
        let mut rig = Rig::new(Priority);
        rig.push(item(0));
        (1..100).for_each(|seq| rig.push(Item { priority: 1, ..item(seq) }));
        std::iter::from_fn(|| rig.start(now)).position(|item| item.seq == 0)
    };
    assert_eq!(position_of_low(900 * MS), Some(99));
    assert_eq!(position_of_low(1100 * MS), Some(31));
}

#[test]
fn overdue_work_that_is_first_anyway_does_not_use_up_the_turn() {
    let mut rig = Rig::new(Priority);
    // The oldest is high work that its workload's limit lets start only now and then.
    (0..10).for_each(|seq| rig.push(Item { class: 2, priority: 2, ..item(seq) }));
    rig.push(item(10));
    (11..100).for_each(|seq| rig.push(Item { priority: 1, ..item(seq) }));
    let mut starts = (1..100).map(|turn| rig.start_if(1100 * MS, |it| it == 0 || turn % 10 == 0));
    assert_eq!(starts.position(|item| item.unwrap().seq == 10), Some(34));
}

#[test]
fn fair_splits_free_slots_by_weight_before_anything_finishes() {
    let mut rig = Rig::new(Fair);
    (0..20).for_each(|seq| rig.push(item(seq)));
    (20..40).for_each(|seq| rig.push(Item { class: 2, workload: 1, weight: 3, ..item(seq) }));
    assert_eq!((0..12).filter(|_| rig.start(0).unwrap().workload == 1).count(), 9);
}

#[test]
fn fair_evicts_from_the_longest_flow_but_not_for_its_own_sake() {
    let tenants = names(2);
    let of = |tenant: usize, seq| Item { tenant: Some(&tenants[tenant]), ..item(seq) };
    let mut rig = Rig::new(Fair);
    [of(0, 0), of(0, 1), of(0, 2), of(1, 3)].into_iter().for_each(|item| rig.push(item));
    assert_eq!(rig.queue.victim(&of(1, 4), 0), Some(2));
    assert_eq!(rig.queue.victim(&of(0, 4), 0), None);
    assert_eq!(rig.queue.ahead_of(&item(4)), 2);
}

#[test]
fn a_stream_of_new_tenants_does_not_starve_an_old_one() {
    let tenants = names(301);
    let mut rig = Rig::new(Fair);
    (0..300).for_each(|seq| rig.push(item(seq)));
    let mut fresh = (300..).zip(&tenants);
    let mut old_starts = 0;
    for now in (0..300).map(|step| step * MS) {
        if rig.waiting.values().all(|item| item.tenant.is_none()) {
            let (seq, tenant) = fresh.next().unwrap();
            rig.push(Item { tenant: Some(tenant), since: now, ..item(seq) });
        }
        let item = rig.start(now).unwrap();
        old_starts += usize::from(item.tenant.is_none());
        rig.finish(&item, now, now + MS);
    }
    assert!((140..=160).contains(&old_starts), "{old_starts}");
}

#[test]
fn a_workload_held_back_by_its_limit_saves_up_no_credit() {
    let mut rig = Rig::new(Fair);
    (0..200).for_each(|seq| rig.push(item(seq)));
    (200..400).for_each(|seq| rig.push(Item { class: 2, workload: 1, ..item(seq) }));
    let mut held_starts = 0;
    for step in 0..140 {
        let item = rig.start_if(step * MS, |class| class == 0 || step >= 100).unwrap();
        held_starts += item.workload;
        rig.finish(&item, step * MS, (step + 1) * MS);
    }
    assert!((19..=22).contains(&held_starts), "{held_starts}");
}

#[test]
fn adaptive_lifo_turns_and_sheds_on_reviews_alone() {
    let mut rig = Rig::new(AdaptiveLifo);
    rig.queue.started(&item(9), 0);
    rig.finish(&item(9), 0, MS);
    (0..3).for_each(|seq| rig.push(item(seq)));
    assert_eq!(rig.queue.victim(&item(3), 0), None);

    assert_eq!(rig.queue.next_review(), Some(5 * MS));
    assert_eq!(rig.queue.stale(5 * MS), None);
    assert_eq!(rig.queue.peek(5 * MS, |_| true), Some(0));
    assert_eq!(rig.queue.next_review(), Some(105 * MS));

    let now = 105 * MS;
    rig.push(Item { since: now, ..item(3) });
    assert_eq!(rig.queue.victim(&item(4), now), Some(0));
    assert_eq!(rig.queue.peek(now, |_| true), Some(3));
    while let Some(key) = rig.queue.stale(now) {
        rig.remove(key);
    }
    assert_eq!(rig.start(now).map(|item| item.seq), Some(3));
    assert!(rig.waiting.is_empty());
    assert_eq!(rig.queue.next_review(), None);

    (4..6).for_each(|seq| rig.push(Item { since: now, ..item(seq) }));
    assert_eq!(rig.queue.peek(now, |_| true), Some(4), "in order again once it has caught up");
}
