//! The checks that only the compiler can make, since they need a constant's value.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use workload_options::{ORDERED, Range};

use super::constants::name;
use super::{Context, generated_at};
use crate::parse::{Entry, Key, Kind, Value};

/// Checks the constants of the options.
pub(super) fn on_options(cx: &Context) -> TokenStream {
    let alone = cx.options.entries.iter().filter_map(|entry| on_value(cx, entry));
    let pairs = ORDERED.iter().filter_map(|&(low, high, _)| {
        let entry = cx.options.get(low).filter(|_| cx.options.has(high))?;
        let message = format!("{low} is above {high}; lower the one or raise the other");
        let (low, high) = (name(low), name(high));
        // A zero has its own message.
        Some(refuse_if(quote!(#high != 0 && #low > #high), &entry.value, &message))
    });
    // One constant stops at its first failure, where several might each report the same number.
    let pairs: TokenStream = pairs.collect();
    alone.chain((!pairs.is_empty()).then_some(pairs)).map(at_compile_time).collect()
}

fn on_value(cx: &Context, Entry { key, value, .. }: &Entry) -> Option<TokenStream> {
    let constant = name(*key);
    let (condition, message) = match key {
        Key::Routes => return on_routes(cx, value),
        Key::MaxLatency => (
            quote!(#constant.is_zero()),
            format!(
                "{key} must be above zero; to refuse work that would wait, use `queue = Unqueued`"
            ),
        ),
        _ if key.range() == Range::AboveZero => match key.kind() {
            Kind::Duration => (quote!(#constant.is_zero()), format!("{key} must be above zero")),
            _ => (quote!(#constant == 0), format!("{key} must be at least 1")),
        },
        _ if key.range() == Range::Percent => (
            quote!(!::core::matches!(#constant, 1..=100)),
            format!("{key} is a percentage; give a number from 1 to 100"),
        ),
        Key::MaxQueueDepth if cx.options.is(Key::Queue, "Unqueued") => (
            quote!(#constant != 0),
            format!("`queue = Unqueued` keeps no queue; remove {key}, or choose another queue"),
        ),
        Key::MaxQueueDepth if cx.options.is(Key::WhenFull, "DropOldest") => (
            quote!(#constant == 0),
            format!("`when_full = DropOldest` needs a queue to drop from; raise {key}"),
        ),
        _ => return None,
    };
    Some(refuse_if(condition, value, &message))
}

fn on_routes(cx: &Context, routes: &Value) -> Option<TokenStream> {
    let Value::List(routes) = routes else { return None };
    let (private, constant) = (&cx.private, name(Key::Routes));
    let checks = routes.iter().enumerate().map(|(index, route)| {
        let fail = panic_at(route, quote!(problem));
        at_compile_time(quote! {
            if let ::core::option::Option::Some(problem) = #private::route_problem(#constant[#index]) {
                #fail
            }
        })
    });
    Some(checks.collect())
}

/// Refuses a future in a pipeline whose attribute names the CPU lane.
pub(super) fn on_lane_of_future(cx: &Context) -> Option<TokenStream> {
    let Context { root, private, .. } = cx;
    let pipeline = cx.options.path(Key::Pipeline)?;
    let is_cpu_lane = quote! {
        ::core::matches!(
            <#pipeline as #private::PipelineType>::LANE,
            ::core::option::Option::Some(#root::Lane::CpuIntense)
        )
    };
    let message = "an async function cannot run in a `CpuIntense` pipeline, since it would burn \
                   its caller's executor; make it a plain `fn`, which callers can still await";
    Some(at_compile_time(refuse_if(is_cpu_lane, pipeline, message)))
}

fn refuse_if(condition: TokenStream, culprit: &impl ToTokens, message: &str) -> TokenStream {
    let fail = panic_at(culprit, quote!(#message));
    quote!(if #condition { #fail })
}

fn panic_at(culprit: &impl ToTokens, message: TokenStream) -> TokenStream {
    quote_spanned!(generated_at(culprit)=> ::core::panic!("{}", #message))
}

fn at_compile_time(check: TokenStream) -> TokenStream {
    quote!(const _: () = { #check };)
}
