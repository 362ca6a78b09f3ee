//! Overload protection for HTTP and gRPC servers that are built on tower: axum, tonic, hyper.
//!
//! [`WorkloadLayer`] gives each request a slot where its route is mapped, or refuses it.
//! [`grpc_status`] lets a tonic method take a workload attribute.

mod body;
mod future;
mod grpc;
mod layer;
mod serve;
mod service;

pub use body::ResponseBody;
pub use future::ResponseFuture;
pub use grpc::grpc_status;
pub use layer::WorkloadLayer;
pub use service::WorkloadService;
