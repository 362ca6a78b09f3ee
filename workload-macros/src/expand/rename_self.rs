//! Points a body's `self` at a clone, since `self` cannot be bound again.

use proc_macro2::{Delimiter, Ident, Spacing, TokenStream, TokenTree};
use quote::quote;
use syn::LitStr;

use crate::precedence::{protect_top_level, with_stream};

/// Works on tokens, so that it reaches into macro calls too.
pub(super) fn rename_self(body: TokenStream, new_name: &Ident) -> TokenStream {
    let mut output = Vec::new();
    let mut tokens = body.into_iter().peekable();
    // A nested method has its own `self`, and the one in `use a::{self}` is a module.
    let mut in_nested_item = false;
    while let Some(token) = tokens.next() {
        let renamed = match token {
            _ if in_nested_item => {
                in_nested_item = !ends_item(&token);
                token
            }
            TokenTree::Ident(ident) if ident == "self" && !starts_path(tokens.peek()) => {
                Ident::new(&new_name.to_string(), new_name.span().located_at(ident.span())).into()
            }
            TokenTree::Ident(ref ident) => {
                let names_function = matches!(tokens.peek(), Some(TokenTree::Ident(_)));
                in_nested_item = ident == "use" || (ident == "fn" && names_function);
                token
            }
            // Other groups stay unopened, which keeps the `macro_rules!` arguments in them whole.
            TokenTree::Group(group) if group.to_string().contains("self") => {
                let mut inside = rename_self(group.stream(), new_name);
                if output.last().is_some_and(|last| is_punct(last, '!')) {
                    inside.extend(format_argument(&inside, new_name));
                }
                with_stream(&group, inside)
            }
            other => other,
        };
        output.push(renamed);
    }
    protect_top_level(output.into_iter().collect())
}

/// The named argument that keeps `format!("{self}")` from capturing the original.
///
/// The text itself is never edited: in a macro that does not format, that would change data,
/// whereas a surplus argument does not compile.
fn format_argument(arguments: &TokenStream, new_name: &Ident) -> Option<TokenStream> {
    let captures_self = |token: TokenTree| {
        let text = syn::parse2::<LitStr>(token.into()).map(|text| text.value().replace("{{", ""));
        text.is_ok_and(|text| text.contains("{self}") || text.contains("{self:"))
    };
    let last = arguments.clone().into_iter().last()?;
    let comma = (!is_punct(&last, ',')).then(|| quote!(,));
    arguments.clone().into_iter().any(captures_self).then(|| quote!(#comma self = #new_name))
}

fn ends_item(token: &TokenTree) -> bool {
    is_punct(token, ';')
        || matches!(token, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace)
}

fn is_punct(token: &TokenTree, symbol: char) -> bool {
    matches!(token, TokenTree::Punct(it) if it.as_char() == symbol)
}

fn starts_path(next: Option<&TokenTree>) -> bool {
    matches!(next, Some(TokenTree::Punct(it)) if it.as_char() == ':' && it.spacing() == Spacing::Joint)
}
