//! Writes the registration, and the new signature and body of a function.

mod arguments;
mod assertions;
mod constants;
mod function;
mod params;
mod registration;
mod rename_self;
mod retry;
mod signature;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Ident;
use syn::spanned::Spanned;

use crate::parse::{Attribute, Item, Key, Options, TypeItem};

/// What every part of an expansion needs.
struct Context<'a> {
    options: &'a Options,
    /// The path of the `workload` crate.
    root: TokenStream,
    /// The path of its hidden module for expansions.
    private: TokenStream,
    /// False if a mistake is being reported, which the expansion must not report again.
    is_valid: bool,
}

pub(crate) fn expand(options: &Options, item: Item, is_valid: bool) -> TokenStream {
    let root =
        options.path(Key::Crate).map_or_else(|| quote!(::workload), ToTokens::to_token_stream);
    let cx = Context { options, private: quote!(#root::__private), root, is_valid };
    match item {
        Item::Type(item) => on_type(&cx, &item),
        Item::Function(mut function) if options.attribute == Attribute::WorkloadMapping => {
            // An `impl` block has no room for an unnamed constant, but every body has.
            let (mapping, body) = (registration::mapping(&cx), &function.body);
            function.body = quote!(const _: () = { #mapping }; #body);
            function.into_token_stream()
        }
        Item::Function(function) => function::expand(&cx, *function),
    }
}

fn on_type(cx: &Context, item: &TypeItem) -> TokenStream {
    let TypeItem { ident, generics, is_deprecated, tokens } = item;
    let registration = match cx.options.attribute {
        Attribute::PipelineConfig => registration::pipeline(cx, item),
        Attribute::StaticWorkload | Attribute::ElasticWorkload => {
            registration::workload_type(cx, item)
        }
        Attribute::WorkloadMapping => registration::mapping(cx),
    };
    // A type that exists only to carry the attribute is not dead code.
    let mention =
        generics.params.is_empty().then(|| quote!(let _ = ::core::marker::PhantomData::<#ident>;));
    let allow = is_deprecated.then(|| quote!(#[allow(deprecated)]));
    quote! {
        #tokens
        #allow
        const _: () = {
            #registration
            #mention
        };
    }
}

/// A span that errors show at `tokens`, but that lints know to be generated.
fn generated_at(tokens: &impl Spanned) -> Span {
    Span::call_site().located_at(tokens.span())
}

/// A variable that the user's code can neither see nor shadow.
fn hidden(name: &str) -> Ident {
    Ident::new(&format!("__workload_{name}"), Span::mixed_site())
}
