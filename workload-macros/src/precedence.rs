//! Keeps a `macro_rules!` argument in one piece.
//!
//! With `$e` = `1 + 2`, `100 * $e` is 300 because the argument stands in invisible brackets. The
//! compiler ignores those brackets in any token stream that a procedural macro has taken apart
//! (rust-lang/rust#67062). So wherever they could matter there, they become parentheses.

use proc_macro2::{Delimiter, Group, Spacing, Span, TokenStream, TokenTree};
use syn::{Expr, Type};

/// For a stream whose groups are passed on unopened.
pub(crate) fn protect_top_level(tokens: TokenStream) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let protect = |(index, token): (usize, &TokenTree)| match token {
        TokenTree::Group(group)
            if group.delimiter() == Delimiter::None
                && could_come_apart(group, tokens[..index].last(), tokens.get(index + 1)) =>
        {
            let mut parentheses =
                Group::new(Delimiter::Parenthesis, protect_top_level(group.stream()));
            // Marked as generated, or `unused_parens` would blame the user.
            parentheses.set_span(Span::call_site().located_at(group.span()));
            parentheses.into()
        }
        other => other.clone(),
    };
    tokens.iter().enumerate().map(protect).collect()
}

/// For a stream that is parsed, and so rebuilt at every level.
pub(crate) fn protect_every_level(tokens: TokenStream) -> TokenStream {
    let descend = |token| match token {
        TokenTree::Group(group) => with_stream(&group, protect_every_level(group.stream())),
        other => other,
    };
    protect_top_level(tokens.into_iter().map(descend).collect())
}

/// The same brackets in the same place, around other tokens.
pub(crate) fn with_stream(group: &Group, stream: TokenStream) -> TokenTree {
    let mut rebuilt = Group::new(group.delimiter(), stream);
    rebuilt.set_span(group.span());
    rebuilt.into()
}

/// Parentheses are not put everywhere, since a literal, a path or a type may not allow them.
fn could_come_apart(group: &Group, before: Option<&TokenTree>, after: Option<&TokenTree>) -> bool {
    let is_called = delimiter(after) == Some(Delimiter::Parenthesis);
    let has_postfix = is_called
        || delimiter(after) == Some(Delimiter::Bracket)
        || punct(after) == Some('?')
        || matches!(after, Some(TokenTree::Punct(it)) if it.as_char() == '.' && it.spacing() == Spacing::Alone);
    let is_operator = |token| punct(token).is_some_and(|it| it != ',' && it != ';');
    let is_operand = has_postfix
        || is_operator(before)
        || is_operator(after)
        || is_word(before, "mut")
        || is_word(after, "as")
        || delimiter(after) == Some(Delimiter::Brace);
    match syn::parse2(group.stream()).map(ungrouped) {
        Ok(Expr::Unary(_) | Expr::Reference(_) | Expr::RawAddr(_)) => has_postfix,
        Ok(Expr::Lit(_)) => has_postfix && group.stream().to_string().starts_with('-'),
        Ok(Expr::Field(_)) => is_called,
        Ok(
            Expr::Assign(_)
            | Expr::Binary(_)
            | Expr::Break(_)
            | Expr::Cast(_)
            | Expr::Closure(_)
            | Expr::Range(_)
            | Expr::Return(_)
            | Expr::Struct(_),
        ) => is_operand,
        Ok(_) => false,
        Err(_) => follows_pointer(before) && has_several_bounds(group),
    }
}

/// Removes the invisible brackets around a whole expression.
pub(crate) fn ungrouped(expr: Expr) -> Expr {
    match expr {
        Expr::Group(group) => ungrouped(*group.expr),
        other => other,
    }
}

/// An identifier here is `mut`, `const` or the name of a lifetime.
fn follows_pointer(before: Option<&TokenTree>) -> bool {
    punct(before) == Some('&') || matches!(before, Some(TokenTree::Ident(_)))
}

fn has_several_bounds(group: &Group) -> bool {
    match syn::parse2(group.stream()) {
        Ok(Type::TraitObject(it)) => it.bounds.len() > 1,
        Ok(Type::ImplTrait(it)) => it.bounds.len() > 1,
        _ => false,
    }
}

fn punct(token: Option<&TokenTree>) -> Option<char> {
    if let TokenTree::Punct(it) = token? { Some(it.as_char()) } else { None }
}

fn delimiter(token: Option<&TokenTree>) -> Option<Delimiter> {
    if let TokenTree::Group(it) = token? { Some(it.delimiter()) } else { None }
}

fn is_word(token: Option<&TokenTree>, word: &str) -> bool {
    matches!(token, Some(TokenTree::Ident(it)) if it == word)
}
