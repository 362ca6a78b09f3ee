//! The attributes of `workload`.
