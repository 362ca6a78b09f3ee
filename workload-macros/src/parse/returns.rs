//! Tells from a signature whether a function gives a value or a future.

use syn::punctuated::Punctuated;
use syn::{
    GenericArgument, PathArguments, PathSegment, ReturnType, Signature, Token, Type, TypeParamBound,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// `fn f() -> T`
    Plain,
    /// `async fn f() -> T`
    Async,
    /// `fn f() -> impl Future<Output = T>`
    ImplFuture,
    /// `fn f() -> Pin<Box<dyn Future<Output = T>>>`, or `BoxFuture` or `LocalBoxFuture`
    BoxedFuture,
}

impl Form {
    pub(super) fn of(sig: &Signature) -> Self {
        match sig.output.clone() {
            _ if sig.asyncness.is_some() => Self::Async,
            ReturnType::Type(_, mut ty) => {
                future_output(&mut ty).map_or(Self::Plain, |(form, _)| form)
            }
            ReturnType::Default => Self::Plain,
        }
    }
}

/// If the type is a future, its form and the place where its output is written.
pub(crate) fn future_output(ty: &mut Type) -> Option<(Form, &mut Type)> {
    match ungrouped(ty) {
        Type::ImplTrait(ty) => Some((Form::ImplFuture, output_binding(&mut ty.bounds)?)),
        ty => Some((Form::BoxedFuture, boxed_output(ty)?)),
    }
}

fn boxed_output(ty: &mut Type) -> Option<&mut Type> {
    let outer = last_segment(ty)?;
    if outer.ident == "BoxFuture" || outer.ident == "LocalBoxFuture" {
        return type_arguments(outer).next();
    }
    let pointer = last_segment(argument_of("Pin", outer)?)?;
    match ungrouped(argument_of("Box", pointer)?) {
        Type::TraitObject(object) => output_binding(&mut object.bounds),
        _ => None,
    }
}

fn output_binding(bounds: &mut Punctuated<TypeParamBound, Token![+]>) -> Option<&mut Type> {
    bounds.iter_mut().find_map(|bound| {
        let TypeParamBound::Trait(bound) = bound else { return None };
        let future = bound.path.segments.last_mut().filter(|last| last.ident == "Future")?;
        arguments(future).find_map(|argument| match argument {
            GenericArgument::AssocType(binding) if binding.ident == "Output" => {
                Some(&mut binding.ty)
            }
            _ => None,
        })
    })
}

/// The type without parentheses, or the invisible brackets around a `macro_rules!` argument.
pub(crate) fn ungrouped(ty: &mut Type) -> &mut Type {
    match ty {
        Type::Group(group) => ungrouped(&mut group.elem),
        Type::Paren(paren) => ungrouped(&mut paren.elem),
        other => other,
    }
}

fn last_segment(ty: &mut Type) -> Option<&mut PathSegment> {
    let Type::Path(ty) = ungrouped(ty) else { return None };
    ty.path.segments.last_mut()
}

fn argument_of<'a>(name: &str, segment: &'a mut PathSegment) -> Option<&'a mut Type> {
    if segment.ident == name { type_arguments(segment).next() } else { None }
}

/// The types between the angle brackets, those of `Item = T` too.
pub(crate) fn type_arguments(segment: &mut PathSegment) -> impl Iterator<Item = &mut Type> {
    arguments(segment).filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        GenericArgument::AssocType(binding) => Some(&mut binding.ty),
        _ => None,
    })
}

fn arguments(segment: &mut PathSegment) -> impl Iterator<Item = &mut GenericArgument> {
    let arguments = match &mut segment.arguments {
        PathArguments::AngleBracketed(arguments) => Some(&mut arguments.args),
        _ => None,
    };
    arguments.into_iter().flatten()
}
