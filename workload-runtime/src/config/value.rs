//! What every option's value can do.

use std::fmt::{self, Write};
use std::time::Duration;

use workload_options::Rate;

use super::callback::Callback;
use super::{InvocationType, Lane, QueueDiscipline, Reference, WhenFull};

pub(crate) trait OptionValue {
    /// As a file would give it, if one can.
    fn to_toml(&self) -> Option<String>;

    /// Whether `to_toml` leaves a part of it out.
    fn is_secret(&self) -> bool {
        false
    }

    /// What its range is checked against, and other options are compared with.
    fn magnitude(&self) -> Option<u128> {
        None
    }

    /// The rest of a sentence that begins with the option's name, if the value is malformed.
    fn problem(&self) -> Option<String> {
        None
    }
}

/// A rate as it was written. A builder's method cannot fail, so it is checked with the rest.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RateText(pub(crate) String);

impl RateText {
    pub(super) fn parse(&self) -> Option<Rate> {
        Rate::parse(&self.0)
    }
}

impl OptionValue for RateText {
    fn to_toml(&self) -> Option<String> {
        Some(quoted(&self.0))
    }

    fn problem(&self) -> Option<String> {
        self.parse().is_none().then(|| format!("takes {}, not {:?}", Rate::EXPECTED, self.0))
    }
}

/// The address of a fleet's store. It may hold a password, which is never printed.
#[derive(Clone, PartialEq)]
pub(crate) struct StoreUrl(pub(crate) String);

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", hide_password(&self.0))
    }
}

impl OptionValue for StoreUrl {
    fn to_toml(&self) -> Option<String> {
        Some(quoted(&hide_password(&self.0)))
    }

    fn is_secret(&self) -> bool {
        hide_password(&self.0) != self.0
    }
}

/// Blanks whatever could be a password, if the text looks like the address of a store.
pub(super) fn hide_password(text: &str) -> String {
    let Some((before, rest)) = text.split_once("://") else { return text.to_owned() };
    if rest.rsplit_once('@').is_some_and(|(login, _)| login.contains('?')) {
        return format!("{before}://***");
    }
    let (hidden, rest) = rest.rsplit_once('@').map_or(("", rest), |(_, rest)| ("***@", rest));
    let (rest, query) = rest.split_once('?').map_or((rest, ""), |(rest, _)| (rest, "?***"));
    format!("{before}://{hidden}{rest}{query}")
}

macro_rules! values {
    ($($($ty:ty),+: |$it:ident| $toml:expr $(, $magnitude:expr)?;)*) => {$(
        values!(@each [$($ty),+] {
            fn to_toml(&self) -> Option<String> {
                let $it = self;
                Some($toml)
            }
            $(fn magnitude(&self) -> Option<u128> {
                let $it = self;
                Some($magnitude)
            })?
        });
    )*};
    (@each [$($ty:ty),+] $body:tt) => { $(impl OptionValue for $ty $body)+ };
}

values! {
    u8, u32, u64, usize: |it| it.to_string(), *it as u128;
    i32, bool: |it| it.to_string();
    String: |it| quoted(it);
    Duration: |it| quoted(&humantime::format_duration(*it).to_string()), it.as_nanos();
    Lane, QueueDiscipline, WhenFull, InvocationType: |it| format!("\"{it:?}\"");
}

impl<T: OptionValue> OptionValue for Option<T> {
    fn to_toml(&self) -> Option<String> {
        self.as_ref().map_or_else(|| Some(quoted("none")), T::to_toml)
    }

    fn magnitude(&self) -> Option<u128> {
        self.as_ref()?.magnitude()
    }

    fn problem(&self) -> Option<String> {
        self.as_ref()?.problem()
    }
}

impl OptionValue for Reference {
    fn to_toml(&self) -> Option<String> {
        let Self::Named(name) = self else { return None };
        Some(quoted(name))
    }
}

impl<F: ?Sized> OptionValue for Callback<F> {
    fn to_toml(&self) -> Option<String> {
        None
    }
}

pub(super) fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            control if control.is_control() => {
                write!(quoted, "\\u{:04X}", u32::from(control)).expect("a `String` takes any text");
            }
            plain => quoted.push(plain),
        }
    }
    quoted + "\""
}
