//! Finding out that a type parameter is one of a few known types.

use std::any::TypeId;

/// A type with no lifetime parameter, and no type parameter that could have one.
pub(super) trait Known: Sized + 'static {}

impl Known for tonic::Status {}
impl Known for tonic::body::Body {}
#[cfg(feature = "axum")]
impl Known for axum::body::Body {}

/// `Any` would do this safely, but needs `T: 'static`. The layer has been released without that bound,
/// and generic code that wraps it must go on compiling.
#[allow(unsafe_code)]
pub(super) fn downcast_mut<K: Known, T>(value: &mut T) -> Option<&mut K> {
    // SAFETY: equal ids mean that `T` is `K` apart from lifetimes, and no `Known` type has any.
    (typeid::of::<T>() == TypeId::of::<K>())
        .then(|| unsafe { &mut *std::ptr::from_mut(value).cast() })
}

#[cfg(test)]
mod tests {
    use tonic::{Code, Status};

    use super::*;

    #[test]
    fn only_the_same_type_is_found() {
        let mut status = Status::aborted("");
        *downcast_mut(&mut status).unwrap() = Status::not_found("");
        assert_eq!(status.code(), Code::NotFound);
        assert!(downcast_mut::<Status, _>(&mut &status).is_none());
        assert!(downcast_mut::<tonic::body::Body, _>(&mut status).is_none());
    }
}
