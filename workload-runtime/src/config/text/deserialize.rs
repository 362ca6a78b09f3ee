//! Settings inside an application's own configuration, in any self-describing format.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::node::{Node, Value};
use super::{depth, schema};
use crate::config::{ConfigError, Origin, Settings};

/// Reads the tables and options of a configuration file from any self-describing format.
///
/// Keys and values are checked here, and the names of pipelines and workloads where the settings
/// are applied. Serde tells no line numbers, so a problem names the path to its key.
impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let document = At { path: "settings".to_owned(), depth: 0 }.deserialize(deserializer)?;
        let mut problems = Vec::new();
        let settings = schema::read(document, &mut problems);
        ConfigError::check(problems).map(|()| settings).map_err(de::Error::custom)
    }
}

/// The place of the value that comes next.
struct At {
    path: String,
    depth: usize,
}

impl At {
    fn below(&self, step: fmt::Arguments<'_>) -> Self {
        Self { path: format!("{}{step}", self.path), depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for At {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        let origin = Origin::text(&self.path);
        if self.depth > depth::MAX {
            return Err(de::Error::custom(format!("{origin}: {}", depth::too_deep())));
        }
        Ok(Node { value: deserializer.deserialize_any(self)?, origin })
    }
}

macro_rules! scalars {
    ($($visit:ident $ty:ty),*) => {$(
        fn $visit<E>(self, value: $ty) -> Result<Value, E> {
            Ok(Value::Scalar(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for At {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a flag, a list or a table")
    }

    scalars!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str);
    scalars!(visit_i128 i128, visit_u128 u128);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut nodes = Vec::new();
        while let Some(node) =
            list.next_element_seed(self.below(format_args!("[{}]", nodes.len())))?
        {
            nodes.push(node);
        }
        Ok(Value::List(nodes))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Value, A::Error> {
        let (mut pairs, mut seen) = (Vec::new(), HashSet::new());
        while let Some(key) = table.next_key::<String>()? {
            if !seen.insert(key.clone()) {
                return Err(de::Error::custom(format!("the key {key:?} is there twice")));
            }
            let node = table.next_value_seed(self.below(format_args!(".{key}")))?;
            pairs.push((key, node));
        }
        Ok(Value::Table(pairs))
    }
}
