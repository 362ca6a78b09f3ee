//! Durations as text.

use std::time::Duration;

/// For messages.
pub const EXPECTED: &str = "a duration with a unit, like \"250ms\" or \"1m 30s\"";

/// Reads `"250ms"` or `"1m 30s"`.
pub fn parse(text: &str) -> Option<Duration> {
    // To humantime, "5M" is five months.
    sum_of_terms(&text.to_lowercase())
}

/// Gives humantime one number and unit at a time, since it panics on some sums that overflow.
fn sum_of_terms(mut text: &str) -> Option<Duration> {
    let mut sum = Duration::ZERO;
    loop {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        text = rest.trim_start_matches(char::is_alphabetic);
        let unit = match &rest[..rest.len() - text.len()] {
            "millisecond" | "milliseconds" | "msecs" => "ms",
            "microsecond" | "microseconds" | "micros" | "\u{3bc}s" => "us",
            "nanosecond" | "nanoseconds" => "ns",
            unit => unit,
        };
        // It would read "1 30s" as 130 seconds.
        let number = Some(number.trim()).filter(|it| !it.contains(char::is_whitespace))?;
        sum = sum.checked_add(humantime::parse_duration(&format!("{number}{unit}")).ok()?)?;
        if text.trim().is_empty() {
            return Some(sum);
        }
    }
}
