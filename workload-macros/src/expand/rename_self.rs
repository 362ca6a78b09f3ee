//! Points a body's `self` at a clone, since `self` cannot be bound again.

use proc_macro2::{Delimiter, Group, Ident, Spacing, TokenStream, TokenTree};

/// Works on tokens, so that it reaches into macro calls too.
pub(super) fn rename_self(body: TokenStream, new_name: &Ident) -> TokenStream {
    let mut output = TokenStream::new();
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
            TokenTree::Group(group) => {
                let mut renamed =
                    Group::new(group.delimiter(), rename_self(group.stream(), new_name));
                renamed.set_span(group.span());
                renamed.into()
            }
            other => other,
        };
        output.extend([renamed]);
    }
    output
}

fn ends_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        TokenTree::Punct(punct) => punct.as_char() == ';',
        _ => false,
    }
}

fn starts_path(next: Option<&TokenTree>) -> bool {
    matches!(next, Some(TokenTree::Punct(it)) if it.as_char() == ':' && it.spacing() == Spacing::Joint)
}
