//! Configuration from outside the program: a file, and the environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Builder;
use super::catalog::Layers;
use crate::config::{ConfigError, Environment, File, Problem};
use crate::registry;

/// What a builder was told to read.
#[derive(Default)]
pub(super) struct Sources {
    file: Option<PathBuf>,
    environment: Option<Environment>,
}

impl Sources {
    /// Returns the problems that leave the rest of the configuration worth checking.
    pub(super) fn read(self, layers: &mut Layers) -> Result<Vec<Problem>, ConfigError> {
        let mut problems = Vec::new();
        let named = self.environment.as_ref().and_then(Environment::file);
        layers.source = named.or(self.file).map(|path| File::new(&path));
        if let Some(environment) = &self.environment {
            layers.environment = environment.read(&mut problems);
        }
        match layers.source.as_mut().map(|source| source.read(&mut problems)) {
            Some(Ok(settings)) => layers.file = settings,
            Some(Err(unreadable)) => return Err(ConfigError::from(unreadable).and(problems)),
            None => {}
        }
        if let Some(environment) = &self.environment {
            let mut all = vec![registry::attributes(), &layers.file, &layers.environment];
            all.extend(&layers.builder);
            environment.find_slips(&all, &mut problems);
        }
        Ok(problems)
    }
}

impl Builder {
    /// Reads this TOML file, which must exist and outranks the builder's settings. The variable
    /// `WORKLOAD_CONFIG` names a file to read in its place. Needs the `config` feature.
    pub fn config_file(mut self, path: impl AsRef<Path>) -> Self {
        self.sources.file = Some(path.as_ref().to_owned());
        self
    }

    /// Reads `WORKLOAD_CONFIG` and the other `WORKLOAD_*` variables from this list. They outrank
    /// the file. Needs the `config` feature.
    ///
    /// Without this call, the global manager reads the process's environment, and a private one
    /// reads none: give it [`std::env::vars_os()`] if it should.
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.sources.environment = Some(Environment::new(variables));
        self
    }

    pub(super) fn or_process_environment(mut self) -> Self {
        self.sources.environment.get_or_insert_with(|| Environment::new(std::env::vars_os()));
        self
    }
}
