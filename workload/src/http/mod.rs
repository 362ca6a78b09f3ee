//! Overload protection for HTTP and gRPC servers that are built on tower: axum, tonic, hyper.
//!
//! [`WorkloadLayer`] gives each request a slot where its route is mapped, or refuses it.
//! [`grpc_status`] lets a tonic method take a workload attribute.

mod body;
pub(crate) mod budget;
pub(crate) mod chain;
pub(crate) mod context_header;
mod future;
pub(crate) mod grpc;
pub(crate) mod handling;
pub(crate) mod judge;
mod layer;
pub(crate) mod options;
pub(crate) mod read_ahead;
mod route_names;
mod serve;
mod service;
mod upload;

pub use body::ResponseBody;
pub use future::ResponseFuture;
pub use grpc::grpc_status;
pub use layer::WorkloadLayer;
pub(crate) use serve::Serve;
pub use service::WorkloadService;
