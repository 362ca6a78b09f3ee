//! From a request to where it goes.

mod hits;
mod methods;
mod owned;
mod request;
mod route;
mod table;
mod tree;

pub(crate) use methods::unknown_methods;
pub(crate) use owned::OwnedRequest;
pub use request::RequestType;
pub use route::route_problem;
pub(crate) use table::Router;
pub use tree::RouteSet;
