//! The versions of the `metrics` crate, behind one interface. Each has a recorder of its own.

use std::time::Duration;

use super::series::{Kind, Series};

pub(super) type Counter = Box<dyn Fn(u64) + Send>;
pub(super) type Gauge = Box<dyn Fn(f64) + Send>;
pub(super) type Histogram = Box<dyn Fn(Duration, usize) + Send>;

/// Each method reaches the recorder that is current on this thread.
pub(super) trait Facade: Sync {
    /// Tells this facade's recorders apart.
    fn recorder_address(&self) -> usize;
    fn describe(&self, kind: Kind, name: &'static str, help: &'static str);
    fn counter(&self, series: &Series) -> Counter;
    fn gauge(&self, series: &Series) -> Gauge;
    fn histogram(&self, series: &Series) -> Histogram;
}

macro_rules! facade {
    ($metrics:ident) => {{
        use $metrics::{Key, Label, Level, Metadata, Unit, with_recorder};

        static METADATA: Metadata =
            Metadata::new("workload", Level::INFO, Some("workload::metrics"));

        fn key(series: &Series) -> Key {
            let labels = series.labels.iter().map(|(key, value)| Label::new(*key, value.clone()));
            Key::from_parts(series.name, labels.collect::<Vec<_>>())
        }

        struct Version;

        impl Facade for Version {
            fn recorder_address(&self) -> usize {
                with_recorder(|recorder| std::ptr::from_ref(recorder).addr())
            }

            fn describe(&self, kind: Kind, name: &'static str, help: &'static str) {
                let (name, help) = (name.into(), help.into());
                with_recorder(|recorder| match kind {
                    Kind::Counter => recorder.describe_counter(name, None, help),
                    Kind::Gauge => recorder.describe_gauge(name, None, help),
                    Kind::Histogram => recorder.describe_histogram(name, Some(Unit::Seconds), help),
                });
            }

            fn counter(&self, series: &Series) -> Counter {
                let handle = with_recorder(|it| it.register_counter(&key(series), &METADATA));
                Box::new(move |more| handle.increment(more))
            }

            fn gauge(&self, series: &Series) -> Gauge {
                let handle = with_recorder(|it| it.register_gauge(&key(series), &METADATA));
                Box::new(move |value| handle.set(value))
            }

            fn histogram(&self, series: &Series) -> Histogram {
                let handle = with_recorder(|it| it.register_histogram(&key(series), &METADATA));
                Box::new(move |time, count| handle.record_many(time, count))
            }
        }

        &Version
    }};
}

pub(super) static FACADES: &[&dyn Facade] = &[
    #[cfg(feature = "metrics")]
    facade!(metrics),
    #[cfg(feature = "metrics-0-24")]
    facade!(metrics_0_24),
];
