//! Routing, and the layer in front of real servers on loopback.

#[cfg(feature = "actix-web")]
mod actix;
mod adaptive;
mod admission;
mod backlog;
mod busy;
#[cfg(feature = "clients")]
mod chains;
#[cfg(feature = "clients")]
mod client_retries;
#[cfg(feature = "clients")]
mod clients;
mod composition;
mod context;
mod functions;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "grpc")]
mod grpc_flow;
mod headers;
mod options;
mod outcomes;
mod quotas;
mod refusals;
mod refusing_hosts;
mod route_names;
mod routes;
mod signals;
mod simulated;
mod site;
#[cfg(target_os = "linux")]
mod starved;
mod uploads;
mod wire;
