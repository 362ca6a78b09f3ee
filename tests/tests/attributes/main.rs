//! The attributes, in every form and with every option, against a real manager.

mod arguments;
mod conversions;
mod elastic;
mod futures;
mod handlers;
mod identity;
mod macro_rules;
mod mappings;
mod methods;
mod own_pipeline;
mod pipeline_options;
mod plain;
mod support;
mod traits;
mod workload_options;
