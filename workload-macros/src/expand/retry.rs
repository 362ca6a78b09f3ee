//! Repeats the body of an async function with `retry`, on copies of its arguments.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{FnArg, Pat, ReceiverKind, Signature, Type};

use super::rename_self::rename_self;
use super::{Context, generated_at, hidden};
use crate::parse::{Key, attributes_named, ungrouped};

/// How one attempt gets an argument.
enum Passing {
    Copied,
    Reborrowed,
    Cloned,
}

impl Passing {
    fn of(ty: &Type) -> Self {
        match ungrouped(&mut ty.clone()) {
            Type::Reference(it) if it.mutability.is_some() => Self::Reborrowed,
            Type::Reference(_) => Self::Copied,
            _ => Self::Cloned,
        }
    }
}

/// Statements that give one attempt its own arguments, and the body as it must then be. The signature has plain
/// names by now.
pub(super) fn own_arguments(
    cx: &Context,
    sig: &mut Signature,
    body: &TokenStream,
) -> (TokenStream, TokenStream) {
    let (private, mut statements, mut body) = (&cx.private, TokenStream::new(), body.clone());
    for argument in &mut sig.inputs {
        let span = generated_at(argument);
        let (passing, cfgs, name, copy) = match argument {
            FnArg::Typed(it) => {
                let Pat::Ident(name) = &*it.pat else { continue };
                (
                    Passing::of(&it.ty),
                    attributes_named(&it.attrs, &["cfg"]),
                    name.ident.clone(),
                    name.ident.clone(),
                )
            }
            FnArg::Receiver(it) => {
                let passing = match &it.kind {
                    ReceiverKind::Reference(_, _, Some(_)) => Passing::Reborrowed,
                    ReceiverKind::Reference(..) => Passing::Copied,
                    ReceiverKind::Typed(_, ty) => Passing::of(ty),
                    _ => Passing::Cloned,
                };
                if !matches!(passing, Passing::Copied) {
                    body = rename_self(body, &hidden("self"));
                    // Only the copy is changed.
                    it.attrs.push(syn::parse_quote!(#[allow(unused_mut)]));
                }
                (passing, Vec::new(), it.self_token.into(), hidden("self"))
            }
        };
        let value = match passing {
            Passing::Copied => continue,
            Passing::Reborrowed => quote!(&mut *#name),
            Passing::Cloned => quote_spanned!(span=> #private::Argument::for_attempt(&#name)),
        };
        statements.extend(
            quote!(#(#cfgs)* #[allow(unused_mut, unused_variables)] let mut #copy = #value;),
        );
    }
    (statements, body)
}

/// An expression that makes attempts until one is the last. `prepare` and `work` are evaluated for each.
/// `converted` makes the function's result of a variable that holds an attempt's outcome.
pub(super) fn attempts(
    cx: &Context,
    prepare: &TokenStream,
    work: &TokenStream,
    judge: &TokenStream,
    converted: &TokenStream,
) -> TokenStream {
    let private = &cx.private;
    let [def, params, retries, outcome, result, backoff] =
        ["def", "params", "retries", "outcome", "result", "backoff"].map(hidden);
    let is_flagged = cx.options.path(Key::RetryIf).map_or_else(
        || quote!(::core::option::Option::None),
        |path| {
            let flags = quote_spanned!(generated_at(path)=> #path(#result));
            match cx.options.has(Key::MapErr) {
                true => quote!(::core::option::Option::Some({ let #result = &#result; #flags })),
                false => quote!(::core::option::Option::Some(#result.as_ref().is_ok_and(|#result| #flags))),
            }
        },
    );
    let span = cx
        .options
        .get(Key::Retry)
        .map_or_else(proc_macro2::Span::call_site, |it| generated_at(&it.name));
    let attempt = quote_spanned!(span=> #private::attempt(&mut #retries, #work, #judge));
    quote!({
        let mut #retries = #private::Retries::of_function(#def, #params);
        loop {
            let #backoff = {
                #prepare
                let #outcome = #attempt.await;
                let #result = #converted;
                match #retries.next_of_function(#is_flagged) {
                    ::core::option::Option::Some(#backoff) => #backoff,
                    ::core::option::Option::None => break #result,
                }
            };
            #backoff.await;
        }
    })
}
