//! The load over time, in seconds. The first kind of traffic is always that of the dear route.

use std::ops::Range;

use axum::http::Method;
use workload_examples::load::{Log, Traffic};

use crate::server::Site;
use crate::shapes::Shape;

const STEP: f64 = 4.0;
const RELIEF: f64 = 9.0;
pub const END: f64 = 12.5;
/// The stretches that are judged.
pub const CALM: Range<f64> = 0.0..STEP - 0.25;
pub const FLOOD: Range<f64> = STEP + 2.0..RELIEF - 0.25;
pub const AFTER: Range<f64> = RELIEF + 2.0..END;

/// For a server that starts in overload.
pub const COLD_END: f64 = 4.5;
pub const COLD_FLOOD: Range<f64> = 2.0..COLD_END - 0.25;

const OVERLOAD: f64 = 3.0;
const CHEAP_PER_SECOND: f64 = 200.0;

/// A mean of 0.7, with a burst of 1.6 for a tenth of each second.
fn calm(seconds: f64) -> f64 {
    if (0.5..0.6).contains(&seconds.fract()) { 1.6 } else { 0.6 }
}

fn traffic(site: Site, factor: fn(f64) -> f64) -> Vec<Traffic> {
    let dear = Traffic::new(Method::GET, "/dear", site.shape.capacity()).varying(factor);
    let cheap = Traffic::new(Method::GET, "/cheap", CHEAP_PER_SECOND);
    [dear].into_iter().chain((site.shape == Shape::CheapBesideDear).then_some(cheap)).collect()
}

pub fn step(site: Site) -> Vec<Traffic> {
    traffic(
        site,
        |seconds| if (STEP..RELIEF).contains(&seconds) { OVERLOAD } else { calm(seconds) },
    )
}

pub fn flood(site: Site) -> Vec<Traffic> {
    traffic(site, |_| OVERLOAD)
}

/// The same load, of which the last kind is urgent and needs half of the capacity.
pub fn flood_with_urgent(site: Site) -> Vec<Traffic> {
    let urgent =
        Traffic::new(Method::GET, "/dear", 0.5 * site.shape.capacity()).header("x-urgent", "1");
    traffic(site, |_| OVERLOAD - 0.5).into_iter().chain([urgent]).collect()
}

/// Requests to the dear route that were served in time, per second.
pub fn goodput(log: &Log, seconds: Range<f64>) -> f64 {
    log.tally(0, seconds.clone()).served as f64 / (seconds.end - seconds.start)
}
