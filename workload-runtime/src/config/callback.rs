//! Functions as the values of options.

use std::fmt;
use std::sync::Arc;

use crate::control::elastic::LimitAlgorithm;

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
