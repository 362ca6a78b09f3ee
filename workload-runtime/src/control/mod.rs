//! What finds a limit: the adaptive layer's controller, the elastic limit, and the advice.

pub(crate) mod adaptive;
pub(crate) mod advice;
pub(crate) mod elastic;
