//! Finds the mistakes that show in the tokens. Those that depend on a constant's value, or on
//! another item, are const assertions in the expansion.

mod borrows;
mod function;

use proc_macro2::Span;

use crate::mistakes::Mistakes;
use crate::parse::{Attribute, Item, Key, Options};

pub(crate) fn validate(options: &Options, item: &Item, mistakes: &mut Mistakes) {
    needs(options, mistakes);
    if options.attribute.is_workload() {
        own_pipeline(options, mistakes);
    }
    match (options.attribute, item) {
        (Attribute::PipelineConfig, _) => pipeline(options, mistakes),
        (Attribute::WorkloadMapping, _) => mapping(options, mistakes),
        (_, Item::Type(_)) => workload_type(options, mistakes),
        (_, Item::Function(item)) => function::validate(options, item, mistakes),
    }
}

/// Options that mean nothing without another.
fn needs(options: &Options, mistakes: &mut Mistakes) {
    let is_elastic = options.attribute == Attribute::ElasticWorkload;
    let has_rate = options.has(Key::Rate) || options.has(Key::RatePerTenant);
    let rules = [
        (
            Key::Burst,
            has_rate,
            "`burst` needs a `rate` to run ahead of; add one, such as `rate = \"50/s\"`",
        ),
        (
            Key::Fleet,
            !options.has(Key::Partition) && !options.has(Key::RatePerTenant),
            "a fleet shares no limits of partitions or tenants; remove `fleet`, or move `partition` \
             or `rate_per_tenant` to another item",
        ),
        (
            Key::OverloadIf,
            is_elastic || options.has(Key::Breaker) || options.has(Key::Retry),
            "nothing learns from `overload_if` here; add `breaker`, or use `#[elastic_workload]`",
        ),
    ];
    let parts = [
        (Key::BreakerOpenFor, Key::Breaker),
        (Key::BreakerMinCalls, Key::Breaker),
        (Key::BreakerFailurePercent, Key::Breaker),
        (Key::BreakerSlow, Key::Breaker),
        (Key::RetryBudget, Key::Retry),
        (Key::RetryIf, Key::Retry),
        (Key::FleetFloor, Key::Fleet),
    ];
    for (key, needed) in parts.into_iter().filter(|(_, needed)| !options.has(*needed)) {
        let message = format!("{key} needs {needed}; add it");
        options.get(key).inspect(|entry| mistakes.at(&entry.name, message));
    }
    for (key, _, message) in rules.into_iter().filter(|(_, is_met, _)| !is_met) {
        options.get(key).inspect(|entry| mistakes.at(&entry.name, message));
    }
}

fn own_pipeline(options: &Options, mistakes: &mut Mistakes) {
    match (options.get(Key::Lane), options.has(Key::Pipeline)) {
        (Some(_), false) => pipeline(options, mistakes),
        (Some(lane), true) => {
            let message = "`lane` declares a pipeline for this workload alone, but `pipeline` names \
                           another; keep one";
            mistakes.at(&lane.name, message);
        }
        (None, _) => {
            for entry in options.attribute.keys_of_own_pipeline().filter_map(|key| options.get(key))
            {
                let message = format!(
                    "{} is an option of a pipeline; put it on `#[pipeline_config]`, or give this \
                     workload a pipeline of its own with `lane = ...`",
                    entry.key
                );
                mistakes.at(&entry.name, message);
            }
        }
    }
}

fn pipeline(options: &Options, mistakes: &mut Mistakes) {
    if let Some(entry) = options.get(Key::MaxPerTenant)
        && !options.is(Key::Queue, "Fair")
    {
        let message =
            "`max_per_tenant` needs `queue = Fair`, the one queue that tells tenants apart";
        mistakes.at(&entry.name, message);
    }
    if let Some(entry) = options.get(Key::WhenFull)
        && options.is(Key::WhenFull, "DropOldest")
        && options.is(Key::Queue, "Unqueued")
    {
        let message =
            "`queue = Unqueued` keeps nothing that could be dropped; use `Reject` or `Block`";
        mistakes.at(&entry.value, message);
    }
}

fn mapping(options: &Options, mistakes: &mut Mistakes) {
    let mut missing = |message| mistakes.push(syn::Error::new(Span::call_site(), message));
    if !options.has(Key::Routes) && !options.has(Key::Keys) {
        missing("nothing is mapped; add `routes = [\"/path\"]` or `keys = [\"key\"]`");
    }
    match (options.get(Key::Pipeline), options.get(Key::Workload)) {
        (None, None) => {
            missing("a mapping needs a target; add `pipeline = Type` or `workload = Type`")
        }
        (Some(pipeline), Some(_)) => {
            let message =
                "a mapping has one target; remove `pipeline`, since the workload has its own";
            mistakes.at(&pipeline.name, message);
        }
        _ => {}
    }
}

fn workload_type(options: &Options, mistakes: &mut Mistakes) {
    for key in
        [Key::MapErr, Key::CloneSelf, Key::OverloadIf, Key::RetryIf, Key::Cost, Key::Partition]
    {
        if let Some(entry) = options.get(key) {
            let message =
                format!("{key} has no effect on a type; it is for a function's attribute");
            mistakes.at(&entry.name, message);
        }
    }
}
