//! Picks attributes by name, also from inside `cfg_attr`.

use quote::ToTokens;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Attribute, Meta, Token, parse_quote};

/// What `change` makes of each attribute, under the conditions that it was written with.
pub(crate) fn filter_map_attributes(
    attrs: &[Attribute],
    change: impl Fn(Meta) -> Option<Meta>,
) -> Vec<Attribute> {
    let changed = |attr: &Attribute| {
        Some(Attribute { meta: filter_map(attr.meta.clone(), &change)?, ..attr.clone() })
    };
    attrs.iter().filter_map(changed).collect()
}

/// The attributes that have one of these names.
pub(crate) fn attributes_named(attrs: &[Attribute], names: &[&str]) -> Vec<Attribute> {
    filter_map_attributes(attrs, |meta| {
        names.iter().any(|name| meta.path().is_ident(name)).then_some(meta)
    })
}

fn filter_map(meta: Meta, change: &impl Fn(Meta) -> Option<Meta>) -> Option<Meta> {
    let Meta::List(list) = &meta else { return change(meta) };
    if !list.path.is_ident("cfg_attr") {
        return change(meta);
    }
    let parts = list.parse_args_with(|input: ParseStream| {
        let condition = match input.parse::<Option<syn::LitBool>>()? {
            Some(literal) => literal.into_token_stream(),
            None => input.parse::<Meta>()?.into_token_stream(),
        };
        input.parse::<Token![,]>()?;
        Ok((condition, Punctuated::<Meta, Token![,]>::parse_terminated(input)?))
    });
    // The compiler has the better words for a malformed one.
    let Ok((condition, inner)) = parts else { return change(meta) };
    let kept: Vec<_> = inner.into_iter().filter_map(|it| filter_map(it, change)).collect();
    let path = &list.path;
    (!kept.is_empty()).then(|| parse_quote!(#path(#condition, #(#kept),*)))
}
