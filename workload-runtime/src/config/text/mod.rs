//! Settings that are written as text. A file, the environment and serde each give a `Node`, and
//! `schema` reads that, so all three have one format and one set of messages.

mod depth;
mod deserialize;
mod edited;
mod environment;
mod file;
mod node;
mod schema;
mod value;
mod variable;

pub(crate) use environment::Environment;
pub(crate) use file::File;
pub(super) use node::Value;
pub(super) use value::FromValue;
