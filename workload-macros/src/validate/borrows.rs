//! Finds the part of a type that keeps it from being `'static`.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Lifetime, TraitBound, Type};

/// A borrow that is not written out, as in `Cow<str>` or an alias, is left to the compiler.
pub(super) fn find_borrow(ty: &Type) -> Option<TokenStream> {
    let mut finder = Finder(None);
    finder.visit_type(ty);
    finder.0
}

pub(super) fn is_static(lifetime: &Lifetime) -> bool {
    lifetime.ident == "static"
}

struct Finder(Option<TokenStream>);

impl Visit<'_> for Finder {
    fn visit_type(&mut self, ty: &Type) {
        match ty {
            Type::Reference(reference) if !reference.lifetime.as_ref().is_some_and(is_static) => {
                self.0.get_or_insert_with(|| ty.to_token_stream());
            }
            // Neither `fn(&str)` nor `<&str as Trait>::Owned` need hold a borrow.
            Type::FnPtr(_) => {}
            Type::Path(path) if path.qself.is_some() => {}
            _ => visit::visit_type(self, ty),
        }
    }

    fn visit_lifetime(&mut self, lifetime: &Lifetime) {
        if !is_static(lifetime) {
            self.0.get_or_insert_with(|| lifetime.to_token_stream());
        }
    }

    /// Nor does a type hold what its traits mention, as in `impl Fn(&str)` or `dyn for<'a> Tr<'a>`.
    fn visit_trait_bound(&mut self, _: &TraitBound) {}
}
