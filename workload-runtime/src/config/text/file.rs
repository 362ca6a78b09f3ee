//! A TOML file.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, path};

use toml::Spanned;
use toml::de::DeValue;

use super::node::{Node, Value};
use super::{depth, schema};
use crate::config::value::hide_password;
use crate::config::{Edit, EditedFile, Origin, Problem, Settings};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct File {
    /// As the user gave it.
    name: String,
    /// Absolute, so that a change of directory does not lose it. Links are followed at each
    /// reading, since deployments swap them.
    path: PathBuf,
    /// As it was last read.
    text: Arc<str>,
}

impl File {
    pub(crate) fn new(path: &Path) -> Self {
        Self {
            name: path.display().to_string(),
            path: path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            text: Arc::default(),
        }
    }

    /// An error if nothing could be read. Otherwise what was wrong goes to `problems`.
    pub(crate) fn read(&mut self, problems: &mut Vec<Problem>) -> Result<Settings, Problem> {
        let whole = Origin::text(&self.name);
        let bytes = self.bytes().map_err(|error| {
            Problem::new(&whole, format!("cannot read the configuration file: {error}"))
        })?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let lines = Lines::new(&self.name, &text);
        if malformed {
            let at = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            return Err(Problem::new(
                &lines.origin(at),
                "this is not UTF-8; save the file as that",
            ));
        }
        // Most programs empty a file before they write it.
        if text.trim().is_empty() && !self.text.trim().is_empty() {
            let message = "the file is empty, as if it were being written; reload again, or, to \
                           remove every setting, leave a comment in it";
            return Err(Problem::new(&whole, message));
        }
        self.text = Arc::from(&*text);
        if let Some(at) = depth::first_excess(&text) {
            return Err(Problem::new(&lines.origin(at), depth::too_deep()));
        }
        let table = toml::de::DeTable::parse(&text).map_err(|error| {
            let (origin, why) = match error.span() {
                Some(span) => (lines.origin(span.start), explain(&text, span.start, &error)),
                None => (whole, error.message().to_owned()),
            };
            Problem::new(&origin, format!("this is not valid TOML: {why}"))
        })?;
        let document = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        Ok(schema::read(lines.node(document), problems))
    }

    pub(crate) fn edited(&self, edits: &[Edit<'_>], warnings: &mut Vec<String>) -> EditedFile {
        super::edited::edited(&self.text, edits, warnings)
    }

    fn bytes(&self) -> io::Result<Vec<u8>> {
        // Opening a FIFO would wait for a writer, and a device may never end.
        if !fs::metadata(&self.path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = fs::File::open(&self.path)?;
        let version = || file.metadata().map(|it| (it.len(), it.modified().ok()));
        let before = version()?;
        let mut bytes = Vec::new();
        (&file).take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(io::Error::other("it is larger than the limit of 1 MiB"));
        }
        if version()? != before || bytes.len() as u64 != before.0 {
            return Err(io::Error::other("it changed while it was being read; try again"));
        }
        Ok(bytes)
    }
}

/// Quotes the line with escapes, since the fault may be a character that an editor does not show.
fn explain(text: &str, at: usize, error: &toml::de::Error) -> String {
    let (before, after) = text.split_at_checked(at).unwrap_or_default();
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = after.lines().next().unwrap_or_default();
    // Attributes take `queue = Fair`, which the parser calls an invalid boolean.
    let value = before.rsplit_once('=').map(|(_, value)| format!("{value}{after}"));
    let why = if value.is_some_and(|it| it.trim_start().starts_with(char::is_alphanumeric)) {
        "a value is a number, true, false or in quotes, like \"Fair\" or \"250ms\""
    } else {
        error.message()
    };
    // The dashboard shows this, and a comment may hold a secret.
    let line = hide_password(&format!("{before}{after}"));
    let line: String = line.chars().take_while(|it| *it != '#').take(60).collect();
    format!("{why} (in {line:?})")
}

struct Lines<'a> {
    file: &'a str,
    ends: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn new(file: &'a str, text: &str) -> Self {
        Self { file, ends: text.match_indices('\n').map(|(at, _)| at).collect() }
    }

    fn origin(&self, offset: usize) -> Origin {
        let line = self.ends.partition_point(|end| *end < offset) + 1;
        Origin::text(&format!("{}:{line}", self.file))
    }

    fn node(&self, spanned: Spanned<DeValue<'_>>) -> Node {
        let origin = self.origin(spanned.span().start);
        let value = match spanned.into_inner() {
            DeValue::String(text) => Value::Scalar(text.into_owned()),
            DeValue::Integer(it) => Value::Scalar(
                i128::from_str_radix(it.as_str(), it.radix())
                    .map_or_else(|_| it.to_string(), |number| number.to_string()),
            ),
            DeValue::Float(it) => Value::Scalar(it.to_string()),
            DeValue::Boolean(it) => Value::Scalar(it.to_string()),
            DeValue::Datetime(it) => Value::Scalar(it.to_string()),
            DeValue::Array(list) => Value::List(list.into_iter().map(|it| self.node(it)).collect()),
            DeValue::Table(table) => {
                let mut pairs: Vec<_> = table.into_iter().collect();
                pairs.sort_by_key(|(key, _)| key.span().start);
                let pairs = pairs.into_iter();
                Value::Table(
                    pairs.map(|(key, it)| (key.into_inner().into(), self.node(it))).collect(),
                )
            }
        };
        Node { value, origin }
    }
}
