//! `--load`: far too many logins and product pages, and a carrier that is down, among ordinary traffic that should not suffer from them.

use std::time::Duration;

use axum::http::Method;
use workload_examples::load::{Generator, Tally, Traffic};

/// Logins, orders, reports and quotes.
pub fn mix(logins_per_second: f64, quotes_per_second: f64) -> [Traffic; 4] {
    let get = |path, per_second, tenant| {
        Traffic::new(Method::GET, path, per_second).header("x-tenant", tenant)
    };
    let logins = Traffic::new(Method::POST, "/login", logins_per_second)
        .header("content-type", "application/json")
        .body(r#"{"user": "demo", "password": "demo"}"#);
    [
        logins,
        get("/orders", 50.0, "bakery"),
        get("/reports/revenue", 5.0, "wholesale"),
        get("/shipping/500", quotes_per_second, "bakery"),
    ]
}

pub fn offer(port: u16, duration: Duration) {
    let names = ["logins", "orders", "reports", "quotes", "products", "flaky", "down"];
    let get = |path, per_second| Traffic::new(Method::GET, path, per_second);
    let [logins, orders, reports, quotes] = mix(150.0, 55.0);
    let (products, flaky, down) =
        (get("/products/7", 200.0), get("/parcels/flaky", 10.0), get("/parcels/down", 5.0));
    let traffic = [logins, orders, reports, quotes, products, flaky, down];
    let tallies = match Generator::new(port, Duration::from_secs(60)) {
        Ok(generator) => generator.offer(&traffic, duration),
        Err(error) => return eprintln!("cannot generate load: {error}"),
    };

    println!("\ntraffic    served  refused  timed out  failed  p99 of served");
    for (name, tally) in names.iter().zip(&tallies) {
        let Tally { served, refused, timed_out, failed, .. } = tally;
        let p99 = tally.latency(99.0).map_or("-".into(), |it| format!("{it:.0?}"));
        println!("{name:<8}{served:>9}{refused:>9}{timed_out:>11}{failed:>8}{p99:>15}");
    }
    println!("The load has ended. Ctrl-C stops the service.");
}
