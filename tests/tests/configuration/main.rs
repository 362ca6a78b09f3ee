//! The builder, files, variables and retuning.

mod builder;
mod contradictions;
mod deserialize;
mod effective;
mod environment;
mod file;
mod fleet;
mod format;
mod fuzz;
mod lane_options;
mod pipeline_options;
mod reload;
mod reload_under_load;
mod retune;
mod retuned_options;
mod size;
mod support;
mod values;
mod workload_options;
