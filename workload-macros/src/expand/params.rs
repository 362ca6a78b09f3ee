//! Works out `cost` and `partition` from a function's arguments, before they move into its work.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{FnArg, Pat, Signature, Type, parse_quote};

use super::{Context, generated_at};
use crate::parse::{Key, Value};

/// An expression for the call's `CallParams`. `written` is the signature before its patterns were moved
/// into the work, and `now` after.
pub(super) fn of_call(cx: &Context, written: &Signature, now: &Signature) -> TokenStream {
    let private = &cx.private;
    let [cost, partition] = expressions(cx);
    let mentioned = quote!(#cost #partition);
    let bindings = written.inputs.iter().zip(&now.inputs).filter_map(|arguments| {
        let (FnArg::Typed(written), FnArg::Typed(now)) = arguments else { return None };
        let is_renamed = match (&*written.pat, &*now.pat) {
            (Pat::Ident(it), _) => it.by_ref.is_some() || it.ident.to_string().starts_with('_'),
            (_, name) => matches!(name, Pat::Ident(_)),
        };
        let (mut pattern, name, mut is_used) = ((*written.pat).clone(), &now.pat, false);
        let is_borrowed =
            matches!(*written.ty, Type::Reference(_)) && !matches!(pattern, Pat::Reference(_));
        for_each_binding(&mut pattern, &mut |binding| {
            is_used |= mentions(mentioned.clone(), &binding.ident);
            (binding.by_ref, binding.mutability) = ((!is_borrowed).then(Default::default), None);
        });
        (is_renamed && is_used).then(|| {
            quote! {
                #[allow(unused_variables, clippy::toplevel_ref_arg, clippy::needless_borrow)]
                let #pattern = #name;
            }
        })
    });
    let cost = cost
        .map(|it| quote_spanned!(generated_at(it)=> .with_cost(#private::Cost::into_cost(#it))));
    let partition = partition
        .map(|it| quote_spanned!(generated_at(it)=> .with_partition(#private::partition(&(#it)))));
    quote!({ #(#bindings)* #private::CallParams::NONE #cost #partition })
}

/// The body binds each argument anew, and need not use one that is there for these options.
pub(super) fn excuse_their_arguments(cx: &Context, sig: &mut Signature) {
    let [cost, partition] = expressions(cx);
    for argument in &mut sig.inputs {
        let (FnArg::Typed(argument), mut is_used) = (argument, false) else { continue };
        for_each_binding(&mut argument.pat, &mut |binding| {
            is_used |= mentions(quote!(#cost #partition), &binding.ident);
        });
        argument.attrs.extend(is_used.then(|| parse_quote!(#[allow(unused_variables)])));
    }
}

fn expressions<'a>(cx: &'a Context) -> [Option<&'a Value>; 2] {
    [Key::Cost, Key::Partition].map(|key| cx.options.get(key).map(|it| &it.value))
}

fn for_each_binding(pattern: &mut Pat, visit: &mut impl FnMut(&mut syn::PatIdent)) {
    let inner: Vec<&mut Pat> = match pattern {
        Pat::Ident(binding) => return visit(binding),
        Pat::Paren(it) => vec![&mut it.pat],
        Pat::Reference(it) => vec![&mut it.pat],
        Pat::Slice(it) => it.elems.iter_mut().collect(),
        Pat::Tuple(it) => it.elems.iter_mut().collect(),
        Pat::TupleStruct(it) => it.elems.iter_mut().collect(),
        Pat::Struct(it) => it.fields.iter_mut().map(|field| &mut *field.pat).collect(),
        _ => Vec::new(),
    };
    inner.into_iter().for_each(|pattern| for_each_binding(pattern, visit));
}

fn mentions(tokens: impl ToTokens, name: &Ident) -> bool {
    tokens.into_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == *name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        // A format string may capture it.
        TokenTree::Literal(text) => text.to_string().contains(&format!("{{{name}")),
        TokenTree::Punct(_) => false,
    })
}
