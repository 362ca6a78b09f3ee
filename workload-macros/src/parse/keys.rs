//! The attributes, and which options each takes.

use std::fmt;

use workload_options::{Key, Place};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attribute {
    PipelineConfig,
    StaticWorkload,
    ElasticWorkload,
    WorkloadMapping,
}

impl Attribute {
    pub(crate) const ALL: [Self; 4] =
        [Self::PipelineConfig, Self::StaticWorkload, Self::ElasticWorkload, Self::WorkloadMapping];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::PipelineConfig => "pipeline_config",
            Self::StaticWorkload => "static_workload",
            Self::ElasticWorkload => "elastic_workload",
            Self::WorkloadMapping => "workload_mapping",
        }
    }

    pub(crate) fn is_workload(self) -> bool {
        matches!(self, Self::StaticWorkload | Self::ElasticWorkload)
    }

    pub(crate) fn keys(self) -> impl Iterator<Item = Key> {
        let places: &[_] = match self {
            Self::PipelineConfig => &[Place::Pipeline],
            Self::StaticWorkload => &[Place::Workload],
            Self::ElasticWorkload => &[Place::Workload, Place::Elastic],
            Self::WorkloadMapping => &[Place::Mapping],
        };
        // The attribute's name says that.
        Key::of(places).filter(|key| *key != Key::Elastic)
    }

    /// What it takes besides, for the pipeline that `lane` declares.
    pub(crate) fn keys_of_own_pipeline(self) -> impl Iterator<Item = Key> {
        Key::of(&[Place::Pipeline])
            .filter(move |key| self.is_workload() && !key.is_of(Place::Workload))
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`#[{}]`", self.name())
    }
}

/// Whether the value is evaluated where the function's body is, with `Self` in scope.
pub(crate) fn is_used_in_body(key: Key) -> bool {
    matches!(key, Key::MapErr | Key::OverloadIf | Key::RetryIf | Key::Cost | Key::Partition)
}
