//! `queue = Fair`.

use std::collections::HashMap;
use std::time::Duration;

use workload::ErrorKind::Rejected;
use workload::QueueDiscipline::{Fair, Fifo};
use workload::{Settings, WhenFull};
use workload_tests::assert_at_rest;
use workload_tests::driver::{Driver, Ending, Form};

use crate::support::{NOBODY, builder, count, driver, driver_with, ms, send, tenant};

/// Its name, how many calls it keeps outstanding, and how many milliseconds each runs.
type Client = (&'static str, usize, u64);

/// Each client's part of the slot time, over `calls` calls.
fn shares<const N: usize>(
    driver: &mut Driver,
    clients: [Client; N],
    calls: usize,
    submit: fn(&mut Driver, &'static str),
) -> [f64; N] {
    let cost = |name| ms(clients.iter().find(|client| client.0 == name).unwrap().2);
    for (name, outstanding, _) in clients {
        (0..outstanding).for_each(|_| submit(driver, name));
    }
    let mut used = HashMap::<_, Duration>::new();
    for _ in 0..calls {
        let next = driver.running().into_iter().min_by_key(|it| it.since + cost(it.name)).unwrap();
        driver.advance(next.since + cost(next.name) - driver.clock.now());
        driver.end(&[next], Ending::Success);
        *used.entry(next.name).or_default() += cost(next.name);
        submit(driver, next.name);
    }
    let total: Duration = used.values().sum();
    clients.map(|(name, ..)| used.get(name).map_or(0.0, |time| time.div_duration_f64(total)))
}

fn as_tenant(driver: &mut Driver, name: &'static str) {
    send(driver, name, 1);
}

fn as_workload(driver: &mut Driver, name: &'static str) {
    driver.submit_to(name, NOBODY);
}

#[track_caller]
fn assert_near<const N: usize>(shares: [f64; N], expected: [f64; N]) {
    let is_near = shares.iter().zip(expected).all(|(share, it)| (share / it - 1.0).abs() <= 0.1);
    assert!(is_near, "{shares:?} is not within 10% of {expected:?}");
}

#[test]
fn a_tenant_that_floods_the_queue_gets_an_equal_share() {
    const CLIENTS: [Client; 3] = [("noisy", 200, 10), ("a", 3, 10), ("b", 3, 10)];
    Form::each(|form| {
        assert_near(shares(&mut driver(form, Fair, 3, 256), CLIENTS, 240, as_tenant), [0.333; 3]);
    });
    assert!(shares(&mut driver(Form::Future, Fifo, 3, 256), CLIENTS, 240, as_tenant)[0] > 0.9);
}

#[test]
fn shares_are_of_slot_time_and_not_of_calls() {
    const CLIENTS: [Client; 2] = [("slow", 6, 100), ("quick", 6, 5)];
    Form::each(|form| {
        assert_near(shares(&mut driver(form, Fair, 3, 64), CLIENTS, 500, as_tenant), [0.5; 2]);
    });
    assert!(shares(&mut driver(Form::Future, Fifo, 3, 64), CLIENTS, 500, as_tenant)[0] > 0.9);
}

fn weighted(form: Form) -> Driver {
    let builder = builder(Fair, 2, 64)
        .add_workload("light", |w| w.pipeline("p"))
        .add_workload("heavy", |w| w.pipeline("p").weight(3));
    Driver::new(form, builder, "p")
}

#[test]
fn workloads_share_by_weight_which_can_be_retuned() {
    Form::each(|form| {
        let mut driver = weighted(form);
        let clients = [("light", 5, 10), ("heavy", 5, 7)];
        assert_near(shares(&mut driver, clients, 200, as_workload), [0.25, 0.75]);
        driver.manager.retune(Settings::new().workload("light", |w| w.weight(9))).unwrap();
        assert_near(shares(&mut driver, clients, 200, as_workload), [0.75, 0.25]);
    });
}

#[test]
fn each_tenant_of_a_workload_has_that_workloads_weight() {
    let submit = |driver: &mut Driver, name: &'static str| {
        let (workload, key) = name.split_once('/').unwrap();
        let handle = driver.manager.workload_named(workload).unwrap().with_context(tenant(key));
        driver.submit_by(name, |cue| handle.run(cue.pend()));
    };
    let clients = [("light/a", 5, 10), ("light/b", 5, 10), ("heavy/a", 5, 10)];
    assert_near(shares(&mut weighted(Form::Future), clients, 300, submit), [0.2, 0.2, 0.6]);
}

#[test]
fn a_lone_tenant_gets_every_slot_and_owes_nothing_for_it() {
    Form::each(|form| {
        let mut driver = driver(form, Fair, 2, 64);
        assert_near(shares(&mut driver, [("early", 6, 10)], 100, as_tenant), [1.0]);
        assert_eq!(driver.running_names(), ["early"; 2]);
        let both = [("early", 0, 10), ("late", 6, 10)];
        assert_near(shares(&mut driver, both, 60, as_tenant), [0.5; 2]);
    });
}

#[test]
fn a_full_queue_evicts_from_the_longest_line() {
    Form::each(|form| {
        let mut driver = driver(form, Fair, 1, 6);
        send(&mut driver, "noisy", 7);
        send(&mut driver, "a", 2);
        send(&mut driver, "b", 1);
        let evicted = driver.take_errors();
        assert_eq!(evicted.iter().map(|(name, _)| *name).collect::<Vec<_>>(), ["noisy"; 3]);
        assert!(evicted.iter().all(|(_, error)| error.to_string().contains("evicted")));

        send(&mut driver, "noisy", 1);
        assert_eq!(driver.take_failures(), [("noisy", Rejected)]);
        let served = driver.drain();
        assert_eq!(["noisy", "a", "b"].map(|name| count(&served, name)), [4, 2, 1]);
        assert_at_rest(&driver.pipeline.stats());
    });
}

#[test]
fn drop_oldest_makes_a_flooding_tenant_drop_its_own_work() {
    Form::each(|form| {
        let mut driver =
            driver_with(form, builder(Fair, 1, 4), |p| p.when_full(WhenFull::DropOldest));
        driver.submit("running", NOBODY);
        send(&mut driver, "quiet", 1);
        for name in ["1", "2", "3", "4", "5"] {
            driver.submit(name, tenant("noisy"));
        }
        assert_eq!(driver.take_failures(), [("1", Rejected), ("2", Rejected)]);
        assert_eq!(driver.drain(), ["running", "quiet", "3", "4", "5"]);
    });
}

fn capped(form: Form, depth: usize) -> Driver {
    let builder = builder(Fair, 4, depth).add_workload("other", |w| w.pipeline("p"));
    driver_with(form, builder, |p| p.max_per_tenant(2))
}

#[test]
fn a_tenant_at_its_cap_waits_beside_free_slots_and_blocks_nobody() {
    Form::each(|form| {
        let mut driver = capped(form, 8);
        send(&mut driver, "a", 3);
        driver.submit_to("other", tenant("a"));
        send(&mut driver, "b", 1);
        assert_eq!(driver.running_names(), ["a", "a", "b"]);
        driver.finish_one();
        assert_eq!(driver.running().len(), 3, "the cap covers all workloads");
        assert_eq!(driver.drain().len(), 4);
        assert_at_rest(&driver.pipeline.stats());
    });
}

#[test]
fn work_with_no_tenant_is_not_capped() {
    Form::each(|form| {
        let mut driver = capped(form, 8);
        (0..5).for_each(|_| driver.submit("anonymous", NOBODY));
        assert_eq!(driver.running().len(), 4);
    });
}

#[test]
fn a_refusal_at_the_cap_names_it_and_not_the_tenant() {
    Form::each(|form| {
        let mut driver = capped(form, 1);
        send(&mut driver, "secret", 4);
        let message = driver.take_errors()[0].1.to_string();
        assert!(message.contains("max_per_tenant = 2") && !message.contains("secret"), "{message}");
    });
}

#[test]
fn a_retuned_cap_applies_to_work_that_waits() {
    Form::each(|form| {
        let mut driver = capped(form, 8);
        send(&mut driver, "a", 6);
        let set_cap = |driver: &mut Driver, cap: usize| {
            driver
                .manager
                .retune(Settings::new().pipeline("p", |p| p.max_per_tenant(cap)))
                .unwrap();
            driver.advance(Duration::ZERO);
        };
        set_cap(&mut driver, 3);
        assert_eq!(driver.running().len(), 3);
        set_cap(&mut driver, 1);
        let after_each_end = [(); 3].map(|()| (driver.finish_one(), driver.running().len()).1);
        assert_eq!(after_each_end, [2, 1, 1]);
    });
}

#[test]
fn nested_work_of_a_tenant_at_its_cap_finishes() {
    let driver = driver_with(Form::Closure, builder(Fair, 4, 4), |p| p.max_per_tenant(1));
    let (outer, inner) = (driver.pipeline.with_context(tenant("a")), driver.pipeline.clone());
    let nested = outer.spawn(move || inner.spawn(workload::CallContext::current).wait());
    assert_eq!(nested.wait().unwrap().unwrap().tenant(), Some("a"));
}

#[test]
fn nothing_is_kept_of_a_tenant_whatever_became_of_its_work() {
    let key = std::sync::Arc::<str>::from("guest");
    let guest = || workload::CallContext::new().with_tenant(key.clone());
    let mut driver = driver_with(Form::Future, builder(Fair, 1, 2), |p| p.max_latency(ms(50)));
    for name in ["completes", "expires", "is evicted", "is refused"] {
        driver.submit(name, guest());
    }
    send(&mut driver, "other", 1);
    driver.advance(ms(50));
    assert_eq!(driver.take_errors().len(), 4);
    driver.submit("is dropped", guest());
    driver.submit("panics", guest());
    driver.finish_one();
    driver.abandon(&driver.running());
    driver.end(&driver.running(), Ending::Panic);
    assert!(!driver.pipeline.with_context(guest()).is_overloaded());
    assert_eq!(std::sync::Arc::strong_count(&key), 1);
}
