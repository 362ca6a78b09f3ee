//! What one recorder has been told of one manager, and the handles to tell it more.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::facade::{Counter, Facade, Gauge, Histogram};
use super::series::{self, Reading, Series, TimesKey};
use super::times::Seen;

/// An exporter may forget a series that has been idle, and a handle to it then leads nowhere.
const RENEW_HANDLES_AFTER: Duration = Duration::from_secs(1);

pub(super) struct RecorderLink {
    facade: &'static dyn Facade,
    last_used: Option<Instant>,
    handles: Handles,
    counts: HashMap<Series, u128>,
    times: HashMap<TimesKey, Seen>,
}

#[derive(Default)]
struct Handles {
    counters: HashMap<Series, Counter>,
    gauges: HashMap<Series, Gauge>,
    histograms: HashMap<Series, Histogram>,
}

impl RecorderLink {
    pub(super) fn new(facade: &'static dyn Facade) -> Self {
        let (counts, times) = Default::default();
        Self { facade, last_used: None, handles: Handles::default(), counts, times }
    }

    /// Adds what is new to the counters and histograms, and makes sure of the gauges' handles.
    ///
    /// Counters get differences, since several exporters mishandle `Counter::absolute`.
    pub(super) fn publish(&mut self, reading: &Reading, now: Instant) {
        let facade = self.facade;
        if self.last_used.replace(now).is_none_or(|last| now - last >= RENEW_HANDLES_AFTER) {
            // A gauge that has left the reading is yet to be given its last value.
            let mut gauges = std::mem::take(&mut self.handles).gauges;
            gauges.retain(|series, _| !reading.gauges.contains_key(series));
            self.handles.gauges = gauges;
            series::descriptions().for_each(|(kind, name, help)| facade.describe(kind, name, help));
        }
        let Handles { counters, gauges, histograms } = &mut self.handles;
        for (series, &count) in &reading.counters {
            let told = self.counts.entry(series.clone()).or_default();
            // Two readings that overlap can arrive in either order.
            let more = count.saturating_sub(*told);
            *told += more;
            counters.entry(series.clone()).or_insert_with(|| facade.counter(series))(more as u64);
        }
        for series in reading.gauges.keys() {
            gauges.entry(series.clone()).or_insert_with(|| facade.gauge(series));
        }
        for (key @ (_, series), times) in &reading.times {
            let record =
                histograms.entry(series.clone()).or_insert_with(|| facade.histogram(series));
            self.times.entry(key.clone()).or_default().advance(times, record);
        }
    }

    pub(super) fn set_gauge(&self, series: &Series, value: f64) {
        if let Some(set) = self.handles.gauges.get(series) {
            set(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::super::series::Kind;
    use super::*;

    static CALLS: Mutex<Vec<String>> = Mutex::new(Vec::new());

    struct Spy;

    impl Facade for Spy {
        fn recorder_address(&self) -> usize {
            0
        }

        fn describe(&self, _: Kind, _: &'static str, _: &'static str) {}

        fn counter(&self, _: &Series) -> Counter {
            CALLS.lock().unwrap().push("register".into());
            Box::new(|more| CALLS.lock().unwrap().push(format!("+{more}")))
        }

        fn gauge(&self, _: &Series) -> Gauge {
            unreachable!("the reading has no gauge")
        }

        fn histogram(&self, _: &Series) -> Histogram {
            unreachable!("the reading has no histogram")
        }
    }

    #[test]
    fn a_handle_is_kept_until_a_pause_and_gets_differences() {
        let (mut link, start) = (RecorderLink::new(&Spy), Instant::now());
        for (count, millis) in [(3, 0), (5, 250), (4, 500), (9, 60_000)] {
            let mut reading = Reading::default();
            reading.counters.insert(Series { name: "count", labels: Vec::new() }, count);
            link.publish(&reading, start + Duration::from_millis(millis));
        }
        assert_eq!(*CALLS.lock().unwrap(), ["register", "+3", "+2", "+0", "register", "+4"]);
    }
}
