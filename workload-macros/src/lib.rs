//! The attributes of `workload`. Depend on that crate, which re-exports them.
//!
//! Each attribute is parsed, validated and expanded. A mistake does not stop the later steps:
//! the item is still emitted with the signature and traits that its users expect, so that one
//! mistake gives one message.

mod expand;
mod mistakes;
mod parse;
mod validate;

use proc_macro::TokenStream;

use crate::mistakes::Mistakes;
use crate::parse::{Attribute, Item, Options};

/// Declares a pipeline: a bulkhead with its own threads, limit and queue. Goes on a struct or enum.
#[proc_macro_attribute]
pub fn pipeline_config(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(Attribute::PipelineConfig, options.into(), item.into()).into()
}

/// Runs a function in a pipeline, under a fixed limit. On a type, declares a workload.
#[proc_macro_attribute]
pub fn static_workload(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(Attribute::StaticWorkload, options.into(), item.into()).into()
}

/// Runs a function in a pipeline, under a limit that tunes itself. On a type, declares a workload.
#[proc_macro_attribute]
pub fn elastic_workload(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(Attribute::ElasticWorkload, options.into(), item.into()).into()
}

/// Maps routes and keys to a pipeline or a workload, and leaves its item as it is.
#[proc_macro_attribute]
pub fn workload_mapping(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(Attribute::WorkloadMapping, options.into(), item.into()).into()
}

fn apply(
    attribute: Attribute,
    options: proc_macro2::TokenStream,
    tokens: proc_macro2::TokenStream,
) -> proc_macro2::TokenStream {
    let mut mistakes = Mistakes::default();
    let options = Options::parse(attribute, options, &mut mistakes);
    let mut output = match Item::parse(attribute, tokens.clone()) {
        Ok(item) => {
            // What is wrong with half-understood options may be only an echo of the first mistake.
            if mistakes.is_empty() {
                validate::validate(&options, &item, &mut mistakes);
            }
            expand::expand(&options, item, mistakes.is_empty())
        }
        Err(error) => {
            mistakes.push(error);
            tokens
        }
    };
    output.extend(mistakes.into_compile_errors());
    output
}
