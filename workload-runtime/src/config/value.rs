//! What every option's value can do.

use std::fmt::Write;
use std::time::Duration;

use super::setting::Callback;
use super::{InvocationType, Lane, QueueDiscipline, Reference, WhenFull};

pub(crate) trait OptionValue {
    /// As a file would give it, if one can.
    fn to_toml(&self) -> Option<String>;

    /// What its range is checked against, and other options are compared with.
    fn magnitude(&self) -> Option<u128> {
        None
    }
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
