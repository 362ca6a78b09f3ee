//! Turns option values into constants, and constants into calls of a settings builder.
//!
//! Each of the user's expressions is written once, so a mistake in it is reported once.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Ident;

use super::{Context, generated_at};
use crate::parse::{Attribute, Entry, Key, Kind, Value};

/// The constant that holds an option's value.
pub(super) fn name(key: Key) -> Ident {
    format_ident!("__WORKLOAD_{}", key.name().to_uppercase())
}

pub(super) fn declarations(cx: &Context) -> TokenStream {
    cx.options.entries.iter().filter_map(|entry| declaration(cx, entry)).collect()
}

fn declaration(cx: &Context, Entry { key, value, .. }: &Entry) -> Option<TokenStream> {
    let root = &cx.root;
    let ty = match key.kind() {
        Kind::Flag | Kind::FlagOrPath | Kind::Path | Kind::Function | Kind::Expression => {
            return None;
        }
        Kind::Text | Kind::Rate => quote!(&::core::primitive::str),
        Kind::Texts => quote!(&[&::core::primitive::str]),
        Kind::Duration => quote!(::core::time::Duration),
        Kind::Number(ty) => {
            let ty = format_ident!("{ty}");
            quote!(::core::primitive::#ty)
        }
        Kind::Choice(ty, _) => {
            let ty = format_ident!("{ty}");
            quote!(#root::#ty)
        }
    };
    let value = match value {
        Value::Choice(variant) => quote!(#ty::#variant),
        Value::List(items) => quote!(&[#(#items),*]),
        Value::Duration(duration, _) => {
            let (seconds, nanoseconds) = (duration.as_secs(), duration.subsec_nanos());
            quote!(#ty::new(#seconds, #nanoseconds))
        }
        other => other.to_token_stream(),
    };
    let name = name(*key);
    Some(quote!(const #name: #ty = #value;))
}

/// Which of an attribute's options are meant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Item,
    OwnPipeline,
}

/// A closure that applies the options to a settings builder, whose methods have their names.
pub(super) fn settings(cx: &Context, part: Part) -> TokenStream {
    let attribute = cx.options.attribute;
    let elastic =
        (attribute == Attribute::ElasticWorkload && part == Part::Item).then(|| quote!(.elastic()));
    let is_wanted = |entry: &&Entry| {
        attribute.keys_of_own_pipeline().any(|key| key == entry.key) == (part == Part::OwnPipeline)
    };
    let calls =
        cx.options.entries.iter().filter(is_wanted).filter_map(|Entry { key, value, .. }| {
            let method = format_ident!("{}", key.name(), span = generated_at(value));
            let argument = match key.kind() {
                // These are fields of the definition, or shape the function.
                _ if !key.is_setting() || matches!(key, Key::Default | Key::Pipeline) => {
                    return None;
                }
                Kind::Function => value.to_token_stream(),
                Kind::Flag => quote!(true),
                _ => name(*key).into_token_stream(),
            };
            Some(quote_spanned!(method.span()=> .#method(#argument)))
        });
    let settings = super::hidden("settings");
    quote!(|#settings| #settings #elastic #(#calls)*)
}
