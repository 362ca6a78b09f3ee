//! Rates as text.

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use crate::duration;

/// So many units in so much time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    units: NonZeroU64,
    nanos: u64,
}

impl Rate {
    /// For messages.
    #[doc(hidden)]
    pub const EXPECTED: &str =
        "a whole number above zero and a span of time, like \"50/s\", \"3000/min\" or \"10/250ms\"";

    /// Reads `"50/s"` or `"10/250ms"`.
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        let (units, span) = text.split_once('/')?;
        let span = span.trim();
        let one = if span.starts_with(char::is_alphabetic) { "1" } else { "" };
        let nanos = duration::parse(&format!("{one}{span}"))?.as_nanos().try_into().ok()?;
        (nanos > 0).then_some(Self { units: units.trim().replace('_', "").parse().ok()?, nanos })
    }

    /// The nanoseconds that it takes to earn these units, rounded up.
    #[doc(hidden)]
    #[inline]
    pub fn time_for(self, units: u64) -> u64 {
        match self.nanos.checked_mul(units) {
            Some(product) => product.div_ceil(self.units.get()),
            None => (u128::from(self.nanos) * u128::from(units))
                .div_ceil(self.units.get().into())
                .try_into()
                .unwrap_or(u64::MAX),
        }
    }

    /// The units in its own span, or in these nanoseconds if that is more.
    #[doc(hidden)]
    pub fn units_in_span_or(self, nanos: u64) -> u64 {
        let units = u128::from(self.units.get()) * u128::from(nanos.max(self.nanos));
        (units / u128::from(self.nanos)).try_into().unwrap_or(u64::MAX)
    }

    /// The units in one second.
    pub fn per_second(self) -> f64 {
        self.units.get() as f64 * 1e9 / self.nanos as f64
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match humantime::format_duration(Duration::from_nanos(self.nanos)).to_string().as_str() {
            "1s" => write!(f, "{}/s", self.units),
            "1m" => write!(f, "{}/min", self.units),
            span => write!(f, "{}/{span}", self.units),
        }
    }
}
