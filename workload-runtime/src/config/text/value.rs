//! The values of options. An error is the rest of a sentence that begins with the option's name.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use workload_options::{Rate, duration};

use super::node::Value;
use crate::config::callback::Callback;
use crate::config::kinds::Choice;
use crate::config::problem::{fold, suggest};
use crate::config::value::{OptionValue, RateText, StoreUrl};
use crate::config::{InvocationType, Lane, QueueDiscipline, Reference, WhenFull};

pub(super) type Parsed<T> = Result<T, String>;

pub(crate) trait FromValue: Sized {
    fn read(value: &Value) -> Parsed<Self>;
}

macro_rules! readers {
    ($($($ty:ty),+: $read:expr;)*) => {$($(
        impl FromValue for $ty {
            fn read(value: &Value) -> Parsed<Self> {
                $read(value)
            }
        }
    )+)*};
}

readers! {
    u8, u32, u64, usize, i32: number;
    bool: flag;
    String: text;
    Duration: duration;
    Lane, QueueDiscipline, WhenFull, InvocationType: choice;
    RateText: rate;
    StoreUrl: |value| text(value).map(|it| StoreUrl(it.trim().to_owned()));
    Reference: |value| text(value).map(Reference::Named);
}

impl<F: ?Sized> FromValue for Callback<F> {
    fn read(_: &Value) -> Parsed<Self> {
        Err("is a function, which only code can give".to_owned())
    }
}

fn expected(what: &str, value: &Value) -> String {
    format!("takes {what}, not {}", value.describe())
}

fn scalar<'a>(value: &'a Value, what: &str) -> Parsed<&'a str> {
    match value {
        Value::Scalar(text) => Ok(text),
        _ => Err(expected(what, value)),
    }
}

fn text(value: &Value) -> Parsed<String> {
    scalar(value, "text").map(str::to_owned)
}

fn number<T: FromStr<Err: Display>>(value: &Value) -> Parsed<T> {
    let what = "a whole number";
    let text = scalar(value, what)?.trim();
    let whole = whole_float(text);
    let digits = whole.as_deref().unwrap_or(text);
    digits.parse().map_err(|error| match digits.parse::<i128>() {
        Ok(..0) => format!("cannot be as low as {text}"),
        Ok(_) => format!("cannot be as high as {text}"),
        Err(_) => format!("{} ({error})", expected(what, value)),
    })
}

/// The digits of `12.0` or `1e+06`, which is how Helm and other templates write whole numbers.
fn whole_float(text: &str) -> Option<String> {
    // In half the world, "1.000" is a thousand.
    let is_ambiguous = text.strip_suffix(".000").is_some_and(|it| it.len() <= 3);
    let number = text.parse::<f64>().ok().filter(|it| it.fract() == 0.0 && !is_ambiguous)?;
    // An integer is left as it is, since a float would round a large one.
    text.contains(['.', 'e', 'E']).then(|| (number as i128).to_string())
}

fn flag(value: &Value) -> Parsed<bool> {
    let what = "true or false";
    match &*scalar(value, what)?.trim().to_lowercase() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(expected(what, value)),
    }
}

fn duration(value: &Value) -> Parsed<Duration> {
    let what = duration::EXPECTED;
    duration::parse(scalar(value, what)?).ok_or_else(|| expected(what, value))
}

fn rate(value: &Value) -> Parsed<RateText> {
    let rate = RateText(scalar(value, Rate::EXPECTED)?.to_owned());
    rate.problem().map_or(Ok(rate), Err)
}

fn choice<T: Choice>(value: &Value) -> Parsed<T> {
    let names: Vec<_> = T::CHOICES.iter().map(|choice| format!("{choice:?}")).collect();
    let what = format!("one of {}", names.join(", "));
    let text = scalar(value, &what)?;
    match names.iter().position(|name| fold(name) == fold(text)) {
        Some(index) => Ok(T::CHOICES[index]),
        None => {
            let advice = suggest(text, names.iter().map(String::as_str));
            Err(format!("{}; {advice}", expected(&what, value)))
        }
    }
}

/// A limit that can be switched off.
impl<T: FromValue> FromValue for Option<T> {
    fn read(value: &Value) -> Parsed<Self> {
        match value {
            Value::Null => Ok(None),
            Value::Scalar(text) if matches!(&*fold(text), "none" | "off" | "false") => Ok(None),
            _ => T::read(value).map(Some).map_err(|it| format!("{it}; \"none\" switches it off")),
        }
    }
}
