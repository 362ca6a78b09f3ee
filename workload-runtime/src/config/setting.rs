//! Settings as data: the common form of attributes, builder calls, files and variables.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use workload_options::{Key, Range};

#[cfg(feature = "config")]
use super::text::{FromValue, Value};
use super::value::{OptionValue, RateText, StoreUrl};
use super::{InvocationType, Lane, Origin, QueueDiscipline, WhenFull};
use crate::limit::LimitAlgorithm;

/// What a workload attribute stands on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A type: the workload is reached through its routes, keys and handle.
    Type,
    /// A function that runs on a lane thread.
    Closure,
    /// A function that returns a future.
    Future,
}

/// Why a pipeline or a workload exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// It was declared or added in its own right.
    #[default]
    Shared,
    /// A workload attribute has declared it: the workload, or with `lane` its pipeline.
    ForWorkload {
        /// What that attribute stands on.
        form: Form,
        /// Whether it has `partition`.
        is_partitioned: bool,
    },
    /// It is the built-in one, of the adaptive layer.
    Adaptive,
}

/// Which pipeline or workload is meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reference {
    /// One that exists, by name or id.
    Named(String),
    /// The same, in any letter case and punctuation, as in the name of a variable.
    #[cfg_attr(not(feature = "config"), allow(dead_code))]
    Loose(String),
    /// The n-th that was declared.
    Nth(usize),
    /// A new one.
    Added(String),
    /// The same from a variable, whose name cannot spell letter case or punctuation.
    #[cfg_attr(not(feature = "config"), allow(dead_code))]
    AddedLoosely(String),
    /// A new one, from an attribute.
    Declared { name: String, id: String, form: Form, purpose: Purpose },
}

impl Reference {
    /// The name of the item that it declares.
    #[cfg(feature = "config")]
    pub(crate) fn new_name(&self) -> Option<&str> {
        match self {
            Self::Added(name) | Self::AddedLoosely(name) | Self::Declared { name, .. } => {
                Some(name)
            }
            Self::Named(_) | Self::Loose(_) | Self::Nth(_) => None,
        }
    }
}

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

/// A function given as a setting. Two are equal if they are the same one.
pub(crate) struct Callback<F: ?Sized>(pub(crate) Arc<F>);

pub(crate) type ThreadHook = Callback<dyn Fn() + Send + Sync>;
pub(crate) type AlgorithmFactory = Callback<dyn Fn() -> Box<dyn LimitAlgorithm> + Send + Sync>;

impl<F: ?Sized> Clone for Callback<F> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<F: ?Sized> PartialEq for Callback<F> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<F: ?Sized> fmt::Debug for Callback<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a function")
    }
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
            _ => self.value().problem().map_or(Ok(()), |problem| Err(format!("{name} {problem}"))),
        }
    }

    /// A running manager takes it, though it is out of range at start-up.
    pub(super) fn is_pause(&self) -> bool {
        *self == Self::MaxConcurrent(0)
    }
}
