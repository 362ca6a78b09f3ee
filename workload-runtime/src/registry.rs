//! What the attributes register, and its translation into the lowest layer of settings.
#![allow(missing_docs, reason = "hidden from users; only expansions name these")]

use std::sync::OnceLock;

use crate::config::{
    Entry, Form, Lane, Origin, PipelineSettings, Purpose, Reference, Setting, Settings, Subject,
    WorkloadSettings,
};

pub struct Site {
    pub file: &'static str,
    pub line: u32,
}

/// An item's place among the declared ones of its kind, which is the same in every manager.
#[derive(Default)]
pub struct Index(OnceLock<usize>);

pub struct PipelineDef {
    pub name: &'static str,
    pub id: fn() -> &'static str,
    pub site: Site,
    pub default: bool,
    pub purpose: Purpose,
    pub settings: fn(PipelineSettings) -> PipelineSettings,
    pub index: Index,
}

pub struct WorkloadDef {
    pub name: &'static str,
    pub id: fn() -> &'static str,
    pub site: Site,
    pub pipeline: Option<fn() -> &'static PipelineDef>,
    pub form: Form,
    pub purpose: Purpose,
    pub settings: fn(WorkloadSettings) -> WorkloadSettings,
    pub index: Index,
}

pub enum MappingTarget {
    Pipeline(fn() -> &'static PipelineDef),
    Workload(fn() -> &'static WorkloadDef),
}

pub struct MappingDef {
    pub site: Site,
    pub target: MappingTarget,
    pub routes: &'static [&'static str],
    pub keys: &'static [&'static str],
}

pub enum Registration {
    Pipeline(&'static PipelineDef),
    Workload(&'static WorkloadDef),
    Mapping(&'static MappingDef),
}

inventory::collect!(Registration);

/// A type with `#[pipeline_config]` on it.
///
/// Only that attribute implements it. Its items are hidden, and may change in any release.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a pipeline",
    label = "not a pipeline",
    note = "put `#[pipeline_config]` on `{Self}`, or name a type that has it"
)]
pub trait PipelineType {
    #[doc(hidden)]
    const LANE: Option<Lane>;
    #[doc(hidden)]
    fn def() -> &'static PipelineDef;
}

/// A type with `#[static_workload]` or `#[elastic_workload]` on it.
///
/// Only those attributes implement it. Its items are hidden, and may change in any release.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a workload",
    label = "not a workload",
    note = "put `#[static_workload]` or `#[elastic_workload]` on `{Self}`, or name a type that has one"
)]
pub trait WorkloadType {
    #[doc(hidden)]
    fn def() -> &'static WorkloadDef;
}

impl Index {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Any manager has read the registrations before this is called.
    #[inline]
    pub(crate) fn get(&self) -> usize {
        *self.0.get().expect("an annotated item was loaded after start-up, which is not supported")
    }
}

impl Site {
    fn entry(&self, subject: Subject, settings: impl IntoIterator<Item = Setting>) -> Entry {
        let origin = Origin::Code(self.file, self.line);
        let settings = settings.into_iter().map(|setting| (setting, origin.clone())).collect();
        Entry { subject, origin, settings }
    }
}

/// An item's path, without the scaffolding that its expansion adds.
fn declared(name: &str, id: fn() -> &'static str, form: Form, purpose: Purpose) -> Reference {
    let scaffolding = ["__workload_id", "{{closure}}", "_"];
    let id = id().split("::").filter(|segment| !scaffolding.contains(segment));
    let id = id.collect::<Vec<_>>().join("::");
    Reference::Declared { name: name.to_owned(), id, form, purpose }
}

pub(crate) fn attributes() -> &'static Settings {
    static ATTRIBUTES: OnceLock<Settings> = OnceLock::new();
    ATTRIBUTES.get_or_init(|| {
        // The linker's order is arbitrary. Pipelines come first, since the others refer to them.
        let mut all: Vec<_> = inventory::iter::<Registration>().collect();
        all.sort_by_key(|registration| match registration {
            Registration::Pipeline(def) => (0, def.site.file, def.site.line, (def.id)()),
            Registration::Workload(def) => (1, def.site.file, def.site.line, (def.id)()),
            Registration::Mapping(def) => (2, def.site.file, def.site.line, ""),
        });
        let pipelines = all.partition_point(|it| matches!(it, Registration::Pipeline(_)));
        let entry = |(place, registration): (usize, &Registration)| match registration {
            Registration::Pipeline(def) => pipeline(def, place),
            Registration::Workload(def) => workload(def, place - pipelines),
            Registration::Mapping(def) => mapping(def),
        };
        Settings { entries: all.into_iter().enumerate().map(entry).collect() }
    })
}

fn pipeline(def: &PipelineDef, index: usize) -> Entry {
    def.index.0.get_or_init(|| index);
    let options = (def.settings)(PipelineSettings(Vec::new())).0.into_iter().map(|(it, _)| it);
    let subject = Subject::Pipeline(declared(def.name, def.id, Form::Type, def.purpose));
    def.site.entry(subject, options.chain(def.default.then_some(Setting::Default(true))))
}

fn workload(def: &WorkloadDef, index: usize) -> Entry {
    def.index.0.get_or_init(|| index);
    let options = (def.settings)(WorkloadSettings(Vec::new())).0.into_iter().map(|(it, _)| it);
    let home = def.pipeline.map(|def| Setting::Pipeline(Reference::Nth(def().index.get())));
    let subject = Subject::Workload(declared(def.name, def.id, def.form, def.purpose));
    def.site.entry(subject, options.chain(home))
}

fn mapping(def: &MappingDef) -> Entry {
    let subject = match def.target {
        MappingTarget::Pipeline(def) => Subject::Pipeline(Reference::Nth(def().index.get())),
        MappingTarget::Workload(def) => Subject::Workload(Reference::Nth(def().index.get())),
    };
    let routes = def.routes.iter().map(|route| Setting::Routes((*route).to_owned()));
    let keys = def.keys.iter().map(|key| Setting::Keys((*key).to_owned()));
    def.site.entry(subject, routes.chain(keys))
}
