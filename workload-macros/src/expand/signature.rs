//! Changes what a function returns.

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::{ReturnType, Type, TypeParamBound, parse_quote, parse_quote_spanned};

use super::{Context, generated_at};
use crate::parse::{Form, Function, Key, future_output, type_arguments, ungrouped};
use crate::precedence::with_stream;

/// The types that were written, in a form that can annotate the body where it has moved to.
pub(super) struct Written {
    /// The whole return type.
    pub(super) returned: Type,
    /// The same, or the output if that is a future.
    pub(super) output: Type,
}

pub(super) fn wrap_output(cx: &Context, function: &mut Function) -> Written {
    let (root, form) = (&cx.root, function.form());
    let (arrow, mut returned) = match function.sig.output.clone() {
        ReturnType::Type(arrow, ty) => (arrow, *ty),
        ReturnType::Default => (syn::token::RArrow::default(), parse_quote!(())),
    };
    let whole = inferring_impl_trait(returned.clone());
    let output = match future_output(&mut returned) {
        Some((_, output)) if form != Form::Async => output,
        _ => &mut returned,
    };
    // Only the mistake is to be reported, not that `!` is unstable as a type argument.
    let is_never = matches!(ungrouped(output), Type::Never(_));
    if is_never {
        *output = parse_quote!(::core::convert::Infallible);
    }
    let written = Written { returned: whole, output: inferring_impl_trait(output.clone()) };

    let span = generated_at(output);
    if form == Form::Plain && cx.options.has(Key::MapErr) {
        let [ok, err] = result_parts(cx, output);
        *output = parse_quote_spanned!(span=> #root::Task<#ok, #err>);
    } else if form == Form::Plain {
        *output = parse_quote_spanned!(span=> #root::Task<#output>);
    } else if !cx.options.has(Key::MapErr) {
        *output = parse_quote_spanned!(span=> ::core::result::Result<#output, #root::Error>);
        // The author wrote no `Result`, so has no errors to document.
        function.attrs.push(parse_quote!(#[allow(clippy::missing_errors_doc)]));
    }
    function.sig.output = ReturnType::Type(arrow, Box::new(returned));
    written
}

/// `T` and `E`: as they are written if they are, since docs show them and `impl Trait` needs that.
fn result_parts(cx: &Context, result: &mut Type) -> [Type; 2] {
    let whole = result.clone();
    match ungrouped(result) {
        Type::Path(path) => {
            let last = path.path.segments.last_mut().filter(|last| last.ident == "Result");
            let written =
                Vec::from_iter(last.into_iter().flat_map(type_arguments).map(|it| it.clone()));
            if let Ok(both) = written.try_into() {
                return both;
            }
        }
        Type::Macro(_) => {}
        // That mistake has been reported.
        _ => return [whole, parse_quote!(::core::convert::Infallible)],
    }
    let private = &cx.private;
    [
        parse_quote!(<#whole as #private::Fallible>::Ok),
        parse_quote!(<#whole as #private::Fallible>::Err),
    ]
}

/// Replaces each `impl Trait`, which is not allowed inside a body, with `_`.
fn inferring_impl_trait(mut ty: Type) -> Type {
    fn replace(ty: &mut Type) {
        match ungrouped(ty) {
            ty @ Type::ImplTrait(_) => *ty = parse_quote!(_),
            Type::Path(ty) => {
                ty.path.segments.iter_mut().flat_map(type_arguments).for_each(replace)
            }
            Type::TraitObject(object) => {
                for bound in &mut object.bounds {
                    if let TypeParamBound::Trait(bound) = bound {
                        bound.path.segments.iter_mut().flat_map(type_arguments).for_each(replace);
                    }
                }
            }
            Type::Tuple(tuple) => tuple.elems.iter_mut().for_each(replace),
            Type::Array(array) => replace(&mut array.elem),
            Type::Slice(slice) => replace(&mut slice.elem),
            Type::Reference(reference) => replace(&mut reference.elem),
            _ => {}
        }
    }
    replace(&mut ty);
    ty
}

/// Replaces each lifetime but `'static` with `'_`, since an attempt borrows for less long than its function.
pub(super) fn inferring_lifetimes(ty: TokenStream) -> TokenStream {
    let mut is_lifetime = false;
    let replace = |token: TokenTree| {
        let is_quote = matches!(&token, TokenTree::Punct(it) if it.as_char() == '\'');
        match (token, std::mem::replace(&mut is_lifetime, is_quote)) {
            (TokenTree::Ident(name), true) if name != "static" => {
                Ident::new("_", name.span()).into()
            }
            (TokenTree::Group(group), _) => {
                with_stream(&group, inferring_lifetimes(group.stream()))
            }
            (other, _) => other,
        }
    };
    ty.into_iter().map(replace).collect()
}
