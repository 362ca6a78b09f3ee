//! The item that an attribute stands on.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, TokenStreamExt};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{DeriveInput, Error, Generics, Ident, Signature, Visibility, braced, token};

use super::{Attribute, Form};
use crate::precedence::{protect_every_level, protect_top_level};

pub(crate) enum Item {
    Type(TypeItem),
    Function(Box<Function>),
}

/// A struct or an enum.
pub(crate) struct TypeItem {
    pub(crate) ident: Ident,
    pub(crate) generics: Generics,
    pub(crate) is_deprecated: bool,
    pub(crate) tokens: TokenStream,
}

/// A function or a method.
pub(crate) struct Function {
    pub(crate) attrs: Vec<syn::Attribute>,
    vis: Visibility,
    pub(crate) sig: Signature,
    brace: token::Brace,
    pub(crate) inner_attrs: Vec<syn::Attribute>,
    /// Not parsed, so that a half-typed body gets the compiler's own errors and an IDE's help.
    pub(crate) body: TokenStream,
}

impl Item {
    pub(crate) fn parse(attribute: Attribute, tokens: TokenStream) -> syn::Result<Self> {
        if let Ok(DeriveInput { attrs, ident, generics, .. }) = syn::parse2(tokens.clone()) {
            let is_deprecated = attrs.iter().any(|attr| attr.path().is_ident("deprecated"));
            return Ok(Self::Type(TypeItem { ident, generics, is_deprecated, tokens }));
        }
        let head = Head::parse.parse2(tokens.clone())?;
        let message = if attribute == Attribute::PipelineConfig {
            format!(
                "{attribute} goes on a struct or an enum, such as `struct Reports;`; a function \
                 joins that pipeline with `#[static_workload(pipeline = Reports)]`"
            )
        } else if let Ok(function) = syn::parse2(protect_all_but_body(tokens)) {
            return Ok(Self::Function(Box::new(function)));
        } else if head.is_function {
            format!("{attribute} needs a function with a body; put it on each implementation")
        } else {
            format!("{attribute} goes on a function, a method, a struct or an enum")
        };
        Err(Error::new(head.keyword, message))
    }
}

fn protect_all_but_body(function: TokenStream) -> TokenStream {
    let mut tokens: Vec<_> = function.into_iter().collect();
    let body = tokens.pop();
    protect_every_level(tokens.into_iter().collect()).into_iter().chain(body).collect()
}

/// As much of any item as it takes to say that it is the wrong kind.
struct Head {
    keyword: Span,
    is_function: bool,
}

impl Parse for Head {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        input.call(syn::Attribute::parse_outer)?;
        input.parse::<Visibility>()?;
        let keyword = input.span();
        let is_function = input.fork().parse::<Signature>().is_ok();
        input.parse::<TokenStream>()?;
        Ok(Self { keyword, is_function })
    }
}

impl Function {
    pub(crate) fn form(&self) -> Form {
        Form::of(&self.sig)
    }
}

impl Parse for Function {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let body;
        Ok(Self {
            attrs: input.call(syn::Attribute::parse_outer)?,
            vis: input.parse()?,
            sig: input.parse()?,
            brace: braced!(body in input),
            inner_attrs: body.call(syn::Attribute::parse_inner)?,
            body: protect_top_level(body.parse()?),
        })
    }
}

impl ToTokens for Function {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.append_all(&self.attrs);
        self.vis.to_tokens(tokens);
        self.sig.to_tokens(tokens);
        self.brace.surround(tokens, |tokens| {
            tokens.append_all(&self.inner_attrs);
            self.body.to_tokens(tokens);
        });
    }
}

/// Whether this is `#[static_workload]` or `#[elastic_workload]`, under any path.
pub(crate) fn is_workload_attribute(attr: &syn::Attribute) -> bool {
    let named =
        |it: &Attribute| attr.path().segments.last().is_some_and(|last| last.ident == it.name());
    Attribute::ALL.iter().any(|it| it.is_workload() && named(it))
}
