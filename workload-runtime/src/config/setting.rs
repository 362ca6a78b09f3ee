//! Settings as data: the common form of attributes, builder calls, files and variables.

use std::time::Duration;

use workload_options::{Key, Range};

use super::callback::{AlgorithmFactory, ThreadHook};
use super::reference::Reference;
#[cfg(feature = "config")]
use super::text::{FromValue, Value};
use super::value::{OptionValue, RateText, StoreUrl};
use super::{InvocationType, Lane, Origin, QueueDiscipline, WhenFull};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Manager,
    Lane(Lane),
    Pipeline(Reference),
    Workload(Reference),
}

/// Settings for one subject.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) subject: Subject,
    pub(crate) origin: Origin,
    pub(crate) settings: Vec<(Setting, Origin)>,
}

/// One text of a list. Each is a setting of its own.
type Texts = String;

macro_rules! setting {
    (
        settings { $(
            $key:ident $name:ident [$ty:ty] [$($default:expr)?] $places:tt
            $change:ident $range:ident $example:literal $($doc:literal)?;
        )* }
        attributes_only $others:tt
    ) => {
        /// An option with its value.
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) enum Setting { $($key($ty),)* }

        impl Setting {
            pub(crate) fn key(&self) -> Key {
                match self { $(Self::$key(_) => Key::$key,)* }
            }

            pub(crate) fn value(&self) -> &dyn OptionValue {
                match self { $(Self::$key(value) => value,)* }
            }

            pub(super) fn default_of(key: Key) -> Option<Self> {
                match key {
                    $($(Key::$key => Some(Self::$key($default)),)?)*
                    _ => None,
                }
            }

            /// An error is the rest of a sentence that begins with the option's name.
            #[cfg(feature = "config")]
            pub(super) fn read(key: Key, value: &Value) -> Result<Self, String> {
                match key {
                    $(Key::$key => FromValue::read(value).map(Self::$key),)*
                    _ => Err("is only for attributes".to_owned()),
                }
            }
        }
    };
}

workload_options::table!(setting);

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Decision<'a> {
    Route(&'a str),
    Key(&'a str),
    DefaultPipeline,
    Option(&'a Subject, Key),
}

impl Setting {
    /// What it decides. A newer setting that decides any of the same leaves it without effect.
    pub(crate) fn decides<'a>(&'a self, of: &'a Subject) -> impl Iterator<Item = Decision<'a>> {
        let own = match self {
            Self::Routes(route) | Self::UnmapRoutes(route) => Decision::Route(route),
            Self::Keys(key) | Self::UnmapKeys(key) => Decision::Key(key),
            _ => Decision::Option(of, self.key()),
        };
        [own].into_iter().chain((*self == Self::Default(true)).then_some(Decision::DefaultPipeline))
    }

    /// Says so if the value is out of the option's range.
    pub(super) fn check_range(&self) -> Result<(), String> {
        let name = self.key().name();
        match (self.key().range(), self.value().magnitude()) {
            (Range::AboveZero, Some(0)) => Err(format!("{name} must be above zero")),
            (Range::UpTo19, Some(20..)) => Err(format!("{name} must be between 0 and 19")),
            (Range::Percent, Some(0 | 101..)) => Err(format!("{name} must be between 1 and 100")),
            _ => self.value().problem().map_or(Ok(()), |problem| Err(format!("{name} {problem}"))),
        }
    }

    /// A running manager takes it, though it is out of range at start-up.
    pub(super) fn is_pause(&self) -> bool {
        *self == Self::MaxConcurrent(0)
    }
}
