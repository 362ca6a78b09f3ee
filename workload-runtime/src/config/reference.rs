//! How settings name or declare a pipeline or a workload.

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
        /// Whether it has `retry`.
        has_retry: bool,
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
