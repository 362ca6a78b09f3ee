//! From a request to where it goes.

mod request;
mod route;
mod table;
mod tree;

pub use request::RequestType;
pub use route::route_problem;
pub(crate) use table::Router;
pub use tree::RouteSet;
