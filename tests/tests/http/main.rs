//! Routing, and the layer in front of real servers on loopback.

mod admission;
mod context;
mod functions;
#[cfg(feature = "grpc")]
mod grpc;
mod headers;
mod options;
mod outcomes;
mod refusals;
mod routes;
mod site;
mod wire;
