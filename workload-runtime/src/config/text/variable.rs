//! What deployment tools do to variables: they leave quotes on values, and add names of their own.

use std::ffi::OsString;

use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::depth;

/// A value as a shell would have passed it on. Docker's `--env-file` and `kubectl --from-env-file`
/// keep the quotes.
pub(super) fn clean(value: OsString) -> OsString {
    value.to_str().map(unquote).map_or(value, OsString::from)
}

fn unquote(text: &str) -> String {
    let text = text.trim();
    let inside = |quote: char| {
        let inner = text.strip_prefix(quote)?.strip_suffix(quote)?.trim();
        let escaped = format!("\\{quote}");
        // In `"a", "b"` the first quote and the last are no pair.
        let is_pair = inner.starts_with('[') || !inner.replace(&escaped, "").contains(quote);
        is_pair.then(|| inner.replace(&escaped, &quote.to_string()))
    };
    inside('"').or_else(|| inside('\'')).unwrap_or_else(|| text.to_owned())
}

/// `a, b` or `"a", "b"`, or `["a", "b"]` as in the file.
pub(super) fn list(text: &str) -> Result<Vec<String>, String> {
    if text.starts_with(['"', '\'']) {
        return list(&format!("[{text}]"));
    }
    if !text.starts_with('[') {
        return Ok(text.split(',').map(unquote).filter(|item| !item.is_empty()).collect());
    }
    if depth::first_excess(text).is_some() {
        return Err(depth::too_deep());
    }
    ValueDeserializer::parse(text)
        .and_then(Vec::deserialize)
        .map_err(|error| format!("a list is written a, b or [\"a\", \"b\"]: {}", error.message()))
}

/// Whether Kubernetes gives this name to a Service's address or port, in every pod of its
/// namespace. No option ends as these do.
pub(super) fn is_service_address(name: &str) -> bool {
    let is_of_port = |(_, tail): (&str, &str)| {
        let rest = tail.trim_start_matches(|it: char| it.is_ascii_digit());
        let field = ["_TCP", "_UDP", "_SCTP"].iter().find_map(|it| rest.strip_prefix(it));
        rest != tail && matches!(field, Some("" | "_PROTO" | "_ADDR"))
    };
    name.ends_with("_SERVICE_HOST")
        || name.ends_with("_PORT")
        || name.rsplit_once("_PORT_").is_some_and(is_of_port)
}

/// If this could be a Service's named port, the variable for that Service's host. A port can have
/// the name of an option.
pub(super) fn host_of_named_port(name: &str) -> Option<String> {
    name.split_once("_SERVICE_PORT_").map(|(service, _)| format!("{service}_SERVICE_HOST"))
}
