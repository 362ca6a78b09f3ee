//! Limits that come and go while work runs and waits.

use std::time::Duration;

use workload::QueueDiscipline::Fair;
use workload::{PipelineSettings, Settings};
use workload_tests::assert_at_rest;
use workload_tests::driver::{Driver, Form};

use crate::support::{driver, for_tenant};

type Change = fn(PipelineSettings) -> PipelineSettings;

fn retune(driver: &mut Driver, change: Change) {
    driver.manager.retune(Settings::new().pipeline("p", change)).unwrap();
    driver.advance(Duration::ZERO);
}

#[test]
fn work_that_waits_for_a_limit_starts_once_that_is_removed() {
    let limits: [(Change, Change); 5] = [
        (|p| p.rate("1/s"), |p| p.rate(None)),
        (|p| p.rate_per_tenant("1/s"), |p| p.rate_per_tenant(None)),
        (|p| p.cost_rate("1/s"), |p| p.cost_rate(None)),
        (|p| p.max_cost(1), |p| p.max_cost(None)),
        (|p| p.max_per_tenant(1), |p| p.max_per_tenant(None)),
    ];
    for (set, remove) in limits {
        Form::each(|form| {
            let (mut driver, w) = driver(form, |p| set(p.queue(Fair)), |w| w);
            (0..3).for_each(|_| driver.submit_via("a", &for_tenant(&w, "a")));
            assert_eq!(driver.running().len(), 1);
            retune(&mut driver, remove);
            assert_eq!(driver.drain().len(), 3);
            assert_at_rest(&w.stats());
        });
    }
}

#[test]
fn a_cap_on_tenants_that_is_set_later_counts_what_already_runs_once() {
    Form::each(|form| {
        let (mut driver, w) = driver(form, |p| p.queue(Fair).max_per_tenant(9), |w| w);
        let tenant = for_tenant(&w, "a");
        driver.submit_via("capped", &tenant);
        retune(&mut driver, |p| p.max_per_tenant(None));
        driver.submit_via("uncapped", &tenant);
        retune(&mut driver, |p| p.max_per_tenant(3));
        ["fits", "waits"].into_iter().for_each(|name| driver.submit_via(name, &tenant));
        assert_eq!(driver.running_names(), ["capped", "uncapped", "fits"]);
        assert_eq!(driver.drain().len(), 4);
    });
}
