//! What is wrong with a configuration, and where it was written.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// Where a setting was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Code(&'static str, u32),
    /// Already in words, such as a file and line.
    Text(Arc<str>),
    /// An environment variable, by its name.
    #[cfg(feature = "config")]
    Variable(Arc<str>),
}

impl Origin {
    #[cfg(feature = "config")]
    pub(crate) fn text(text: &str) -> Self {
        Self::Text(on_one_line(text))
    }

    #[cfg(feature = "config")]
    pub(crate) fn variable(name: &str) -> Self {
        Self::Variable(on_one_line(name))
    }

    pub(crate) fn is_variable(&self) -> bool {
        !matches!(self, Self::Code(..) | Self::Text(_))
    }

    #[track_caller]
    pub(crate) fn caller() -> Self {
        let caller = Location::caller();
        Self::Code(caller.file(), caller.line())
    }
}

#[cfg(feature = "config")]
fn on_one_line(text: &str) -> Arc<str> {
    let escape =
        |it: char| if it.is_control() { it.escape_debug().collect() } else { it.to_string() };
    text.chars().map(escape).collect::<String>().into()
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(file, line) => write!(f, "{file}:{line}"),
            Self::Text(text) => f.write_str(text),
            #[cfg(feature = "config")]
            Self::Variable(name) => write!(f, "${name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    origin: Origin,
    message: String,
}

impl Problem {
    pub(crate) fn new(origin: &Origin, message: impl Into<String>) -> Self {
        Self { origin: origin.clone(), message: message.into() }
    }
}

/// Everything that is wrong with a configuration, each problem with its `file:line`.
#[derive(Clone)]
pub struct ConfigError {
    problems: Vec<Problem>,
}

impl ConfigError {
    pub(crate) fn check(problems: Vec<Problem>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self { problems }) }
    }

    #[cfg(feature = "config")]
    pub(crate) fn and(mut self, more: Vec<Problem>) -> Self {
        self.problems.extend(more);
        self
    }

    /// The problems, one line of text each.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.problems.iter().map(|Problem { origin, message }| format!("{origin}: {message}"))
    }
}

impl From<Problem> for ConfigError {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem] }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.problems.len() {
            1 => f.write_str("the workload configuration has a problem:")?,
            count => write!(f, "the workload configuration has {count} problems:")?,
        }
        self.problems().try_for_each(|problem| write!(f, "\n  {problem}"))
    }
}

/// The same as `Display`, so that `?` in `main` and `unwrap` print the report.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ConfigError {}

/// The advice for a word that is none of `known`.
pub(crate) fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // Comparing costs the product of the lengths.
    let start = |text: &str| text.chars().take(64).collect::<String>().to_lowercase();
    let word = start(word);
    let distance = |other: &&str| strsim::damerau_levenshtein(&word, &start(other));
    match known.into_iter().min_by_key(distance) {
        Some(nearest) => format!("the nearest is {nearest:?}"),
        None => "there are none".to_owned(),
    }
}

/// A name without its letter case and word separators: `CpuIntense`, `cpu-intense`, `CPU_INTENSE`.
pub(crate) fn fold(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
