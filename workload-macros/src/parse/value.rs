//! The value of one option.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::ParseStream;
use syn::{Error, Expr, ExprLit, Ident, Lit, LitStr, Path, Token};
use workload_options::{Rate, duration};

use super::keys::is_used_in_body;
use super::{Key, Kind, suggest};
use crate::precedence::ungrouped;

pub(crate) enum Value {
    Flag,
    Path(Path),
    Choice(Ident),
    /// A constant expression. The compiler evaluates it, so checks on it are const assertions.
    Constant(Box<Expr>),
    /// A duration that was written as text.
    Duration(std::time::Duration, LitStr),
    List(Vec<Expr>),
    /// It is evaluated at each call.
    Expression(Box<Expr>),
}

impl Value {
    /// Parses what follows the option's name.
    pub(super) fn parse(key: Key, name: &Ident, input: ParseStream) -> syn::Result<Self> {
        let has_value = input.parse::<Option<Token![=]>>()?.is_some();
        let value = match (key.kind(), has_value) {
            (Kind::Flag | Kind::FlagOrPath, false) => return Ok(Self::Flag),
            (Kind::Flag, true) => {
                let message = format!("{key} takes no value; write it alone, or leave it out");
                return Err(Error::new(name.span(), message));
            }
            _ if !has_value || input.is_empty() || input.peek(Token![,]) => {
                let message = format!("{key} needs a value, as in `{}`", key.example());
                return Err(Error::new(name.span(), message));
            }
            (Kind::Path | Kind::Function | Kind::FlagOrPath, _) => {
                let span = input.span();
                Self::Path(input.parse().map_err(|_| Error::new(span, takes(key, "a path")))?)
            }
            (Kind::Text, _) => Self::Constant(Box::new(text(key, expression(input)?)?)),
            (Kind::Texts, _) => texts(key, expression(input)?)?,
            (Kind::Number(ty), _) => number(key, ty, expression(input)?)?,
            (Kind::Duration, _) => duration(key, expression(input)?)?,
            (Kind::Rate, _) => rate(key, expression(input)?)?,
            (Kind::Expression, _) => Self::Expression(Box::new(input.parse()?)),
            (Kind::Choice(_, choices), _) => choice(key, choices, &expression(input)?)?,
        };
        match find_self_type(value.to_token_stream()) {
            Some(ident) if !is_used_in_body(key) => {
                let message = format!(
                    "{key} is registered once for the whole program, so it cannot use `Self`; \
                     name the type instead"
                );
                Err(Error::new(ident.span(), message))
            }
            _ => Ok(value),
        }
    }
}

/// The value as it was written, for spans.
impl ToTokens for Value {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Flag => {}
            Self::Path(path) => path.to_tokens(tokens),
            Self::Choice(variant) => variant.to_tokens(tokens),
            Self::Constant(expr) | Self::Expression(expr) => expr.to_tokens(tokens),
            Self::Duration(_, text) => text.to_tokens(tokens),
            Self::List(items) => tokens.extend(quote!(#(#items),*)),
        }
    }
}

fn takes(key: Key, what: &str) -> String {
    format!("{key} takes {what}, as in `{}`", key.example())
}

fn expression(input: ParseStream) -> syn::Result<Expr> {
    input.parse().map(ungrouped)
}

fn literal(expr: &Expr) -> Option<&Lit> {
    if let Expr::Lit(ExprLit { lit, .. }) = expr { Some(lit) } else { None }
}

fn text(key: Key, expr: Expr) -> syn::Result<Expr> {
    match literal(&expr) {
        Some(Lit::Str(text)) if text.value().is_empty() => {
            Err(Error::new_spanned(expr, takes(key, "text that is not empty")))
        }
        Some(Lit::Str(_)) | None => Ok(expr),
        Some(_) => Err(Error::new_spanned(expr, takes(key, "text"))),
    }
}

fn texts(key: Key, expr: Expr) -> syn::Result<Value> {
    let Expr::Array(array) = expr else {
        return Err(Error::new_spanned(expr, takes(key, "a list in brackets")));
    };
    if array.elems.is_empty() {
        return Err(Error::new_spanned(array, takes(key, "at least one entry")));
    }
    let mut items = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for item in array.elems {
        let item = text(key, ungrouped(item))?;
        if !seen.insert(item.to_token_stream().to_string()) {
            return Err(Error::new_spanned(item, format!("{key} lists this twice; keep one")));
        }
        items.push(item);
    }
    Ok(Value::List(items))
}

fn number(key: Key, ty: &str, expr: Expr) -> syn::Result<Value> {
    let is_negative = matches!(&expr, Expr::Unary(it) if matches!(it.op, syn::UnOp::Neg(_)));
    match literal(&expr) {
        _ if is_negative && ty.starts_with('u') => {
            Err(Error::new_spanned(expr, format!("{key} cannot be negative")))
        }
        Some(Lit::Int(_)) | None => Ok(Value::Constant(Box::new(expr))),
        Some(_) => Err(Error::new_spanned(expr, takes(key, "a whole number"))),
    }
}

fn duration(key: Key, expr: Expr) -> syn::Result<Value> {
    let expected = || takes(key, "quoted text with a unit or a constant `Duration`");
    match literal(&expr) {
        Some(Lit::Str(text)) => match duration::parse(&text.value()) {
            Some(duration) => Ok(Value::Duration(duration, text.clone())),
            None => Err(Error::new_spanned(text, format!("{key} takes {}", duration::EXPECTED))),
        },
        Some(_) => Err(Error::new_spanned(expr, expected())),
        None => Ok(Value::Constant(Box::new(expr))),
    }
}

fn rate(key: Key, expr: Expr) -> syn::Result<Value> {
    match literal(&expr) {
        Some(Lit::Str(text)) if Rate::parse(&text.value()).is_some() => {
            Ok(Value::Constant(Box::new(expr)))
        }
        Some(_) => Err(Error::new_spanned(expr, format!("{key} takes {}", Rate::EXPECTED))),
        None if matches!(expr, Expr::Binary(_)) => {
            Err(Error::new_spanned(expr, takes(key, "quoted text")))
        }
        None => Ok(Value::Constant(Box::new(expr))),
    }
}

fn choice(key: Key, choices: &[&str], expr: &Expr) -> syn::Result<Value> {
    let written = match expr {
        Expr::Path(path) => match path.path.get_ident() {
            Some(ident) if choices.iter().any(|choice| ident == choice) => {
                return Ok(Value::Choice(ident.clone()));
            }
            _ => path.path.segments.last().map(|segment| segment.ident.to_string()),
        },
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    };
    Err(Error::new_spanned(
        expr,
        suggest::unknown_choice(key, &written.unwrap_or_default(), choices),
    ))
}

fn find_self_type(tokens: TokenStream) -> Option<Ident> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Ident(ident) if ident == "Self" => Some(ident),
        TokenTree::Group(group) => find_self_type(group.stream()),
        _ => None,
    })
}
