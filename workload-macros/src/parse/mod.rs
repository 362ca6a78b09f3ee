//! From tokens to options and items.

mod attributes;
mod item;
mod keys;
mod options;
mod returns;
mod suggest;
mod value;

pub(crate) use attributes::{attributes_named, filter_map_attributes};
pub(crate) use item::{Function, Item, TypeItem, is_workload_attribute};
pub(crate) use keys::Attribute;
pub(crate) use options::{Entry, Options};
pub(crate) use returns::{Form, future_output, type_arguments, ungrouped};
pub(crate) use value::Value;
pub(crate) use workload_options::{Key, Kind};
