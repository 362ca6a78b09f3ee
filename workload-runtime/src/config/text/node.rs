//! A document, whatever its syntax was.

use crate::config::Origin;
use crate::config::value::hide_password;

pub(crate) struct Node {
    pub(super) value: Value,
    pub(super) origin: Origin,
}

pub(crate) enum Value {
    Null,
    /// Numbers and flags too: in a variable they are text anyway, and the option knows its type.
    Scalar(String),
    List(Vec<Node>),
    /// In the order in which they were written.
    Table(Vec<(String, Node)>),
}

impl Value {
    /// For the end of a message: "…, not a list".
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Null => "an empty value".to_owned(),
            Self::Scalar(text) => format!("{:?}", hide_password(text)),
            Self::List(_) => "a list".to_owned(),
            Self::Table(_) => "a table".to_owned(),
        }
    }
}
