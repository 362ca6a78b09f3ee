//! Overload protection by attribute.
