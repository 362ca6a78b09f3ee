//! Moves a function's arguments into its work.
//!
//! A closure or async block captures only what its body mentions. An argument that is there to
//! be held, such as a guard, must still live until the work ends, and drop in the usual order.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{FnArg, Meta, Pat, PatIdent, PatType, Signature, parse_quote};

use crate::parse::{attributes_named, filter_map_attributes};

/// Leaves plain names in the signature, and returns statements that bind the written patterns.
pub(super) fn move_into_work(sig: &mut Signature) -> TokenStream {
    let arguments = sig.inputs.iter_mut().enumerate();
    arguments
        .filter_map(|(position, argument)| match argument {
            FnArg::Typed(argument) => Some(rebind(position, argument)),
            FnArg::Receiver(_) => None,
        })
        .collect()
}

fn rebind(position: usize, argument: &mut PatType) -> TokenStream {
    let cfgs = attributes_named(&argument.attrs, &["cfg"]);
    let mut attrs =
        attributes_named(&argument.attrs, &["cfg", "allow", "expect", "warn", "deny", "forbid"]);
    argument.attrs = filter_map_attributes(&argument.attrs, |it| Some(expect_to_allow(it)));

    let pattern = (*argument.pat).clone();
    let (name, capture) = match &pattern {
        Pat::Ident(PatIdent { ident, by_ref: None, subpat: None, .. }) => {
            let mut name = ident.clone();
            // Lints must not take the move for a use of what the author marked as unused.
            if ident.to_string().starts_with('_') {
                name.set_span(Span::mixed_site().located_at(ident.span()));
                attrs.push(parse_quote!(#[allow(clippy::no_effect_underscore_binding)]));
            }
            (name, None)
        }
        _ => {
            let name = format_ident!("argument_{position}", span = Span::mixed_site());
            let capture = quote!(#(#cfgs)* let mut #name = #name;);
            (name, Some(capture))
        }
    };
    *argument.pat = parse_quote!(#name);
    quote!(#capture #(#attrs)* let #pattern = #name;)
}

/// An expectation is about the binding, and would go unfulfilled if it stayed in the signature too.
fn expect_to_allow(mut meta: Meta) -> Meta {
    if let Meta::List(list) = &mut meta
        && list.path.is_ident("expect")
    {
        list.path = parse_quote!(allow);
    }
    meta
}
