//! The definitions that the manager finds at start-up.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Ident;
use syn::ext::IdentExt;

use super::constants::Part;
use super::{Context, assertions, constants};
use crate::parse::{Form, Key, TypeItem};

pub(super) fn pipeline(cx: &Context, item: &TypeItem) -> TokenStream {
    let private = &cx.private;
    let fields = pipeline_fields(cx, &item.ident, Part::Item, &quote!(Shared));
    let registered = register(cx, quote!(Pipeline), quote!(#private::PipelineDef), fields);
    let (id, implemented) =
        (type_id(&item.ident), pipeline_type(cx, item, &quote!(__WORKLOAD_DEF)));
    quote!(#id #registered #implemented)
}

fn pipeline_fields(cx: &Context, ident: &Ident, part: Part, purpose: &TokenStream) -> TokenStream {
    let (private, default) = (&cx.private, cx.options.has(Key::Default));
    let shared = shared_fields(cx, ident, part);
    quote!(default: #default, purpose: #private::Purpose::#purpose, #shared)
}

fn pipeline_type(cx: &Context, item: &TypeItem, def: &TokenStream) -> TokenStream {
    let Context { root, private, options, .. } = cx;
    let lane = optional(options.has(Key::Lane).then(|| constants::name(Key::Lane)));
    let (ident, (parameters, arguments, bounds)) = (&item.ident, item.generics.split_for_impl());
    quote! {
        #[automatically_derived]
        impl #parameters #private::PipelineType for #ident #arguments #bounds {
            const LANE: ::core::option::Option<#root::Lane> = #lane;
            fn def() -> &'static #private::PipelineDef {
                &#def
            }
        }
    }
}

pub(super) fn workload_type(cx: &Context, item: &TypeItem) -> TokenStream {
    let private = &cx.private;
    let (id, ident) = (type_id(&item.ident), &item.ident);
    let registered = workload(cx, ident, quote!(Type));
    let own =
        cx.options.has_own_pipeline().then(|| pipeline_type(cx, item, &quote!(__WORKLOAD_OWN)));
    let (parameters, arguments, bounds) = item.generics.split_for_impl();
    quote! {
        #id
        #registered
        #own
        #[automatically_derived]
        impl #parameters #private::WorkloadType for #ident #arguments #bounds {
            fn def() -> &'static #private::WorkloadDef {
                &__WORKLOAD_DEF
            }
        }
    }
}

/// An expression for the body of a function, which gives its `&'static WorkloadDef`.
pub(super) fn workload_function(cx: &Context, ident: &Ident, form: Form) -> TokenStream {
    let (form, lane_check) = match form {
        Form::Plain => (quote!(Closure), None),
        _ => (quote!(Future), assertions::on_lane_of_future(cx)),
    };
    let registered = workload(cx, ident, form);
    quote!({
        fn __workload_id() -> &'static ::core::primitive::str {
            ::core::any::type_name_of_val(&__workload_id)
        }
        #lane_check
        #registered
        &__WORKLOAD_DEF
    })
}

pub(super) fn mapping(cx: &Context) -> TokenStream {
    let Context { private, options, .. } = cx;
    let target = match (pipeline_def(cx), options.path(Key::Workload)) {
        (_, Some(workload)) => quote!(Workload(<#workload as #private::WorkloadType>::def)),
        (Some(pipeline), None) => quote!(Pipeline(#pipeline)),
        (None, None) => return TokenStream::new(),
    };
    let [routes, keys] = [Key::Routes, Key::Keys].map(|key| {
        if options.has(key) { constants::name(key).into_token_stream() } else { quote!(&[]) }
    });
    let fields = quote!(target: #private::MappingTarget::#target, routes: #routes, keys: #keys);
    register(cx, quote!(Mapping), quote!(#private::MappingDef), fields)
}

fn workload(cx: &Context, ident: &Ident, form: TokenStream) -> TokenStream {
    let private = &cx.private;
    let [is_partitioned, has_retry] = [Key::Partition, Key::Retry].map(|key| cx.options.has(key));
    let purpose = quote!(ForWorkload {
        form: #private::Form::#form,
        is_partitioned: #is_partitioned,
        has_retry: #has_retry,
    });
    let own = cx.options.has_own_pipeline().then(|| {
        let fields = pipeline_fields(cx, ident, Part::OwnPipeline, &purpose);
        define(cx, quote!(__WORKLOAD_OWN), quote!(Pipeline), quote!(#private::PipelineDef), fields)
    });
    let pipeline = optional(own.as_ref().map(|_| quote!(|| &__WORKLOAD_OWN)).or(pipeline_def(cx)));
    let shared = shared_fields(cx, ident, Part::Item);
    let fields = quote!(pipeline: #pipeline, form: #private::Form::#form, purpose: #private::Purpose::#purpose, #shared);
    let registered = register(cx, quote!(Workload), quote!(#private::WorkloadDef), fields);
    quote!(#own #registered)
}

/// Declares `__WORKLOAD_DEF`, with the constants that it reads and the checks on them.
fn register(
    cx: &Context,
    variant: TokenStream,
    ty: TokenStream,
    fields: TokenStream,
) -> TokenStream {
    let constants = constants::declarations(cx);
    let assertions = cx.is_valid.then(|| assertions::on_options(cx));
    let defined = define(cx, quote!(__WORKLOAD_DEF), variant, ty, fields);
    quote!(#constants #assertions #defined)
}

fn define(
    cx: &Context,
    name: TokenStream,
    variant: TokenStream,
    ty: TokenStream,
    fields: TokenStream,
) -> TokenStream {
    let private = &cx.private;
    quote! {
        static #name: #ty = #ty {
            site: #private::Site { file: ::core::file!(), line: ::core::line!() },
            #fields
        };
        #private::inventory::submit! { #private::Registration::#variant(&#name) }
    }
}

/// The fields that pipelines and workloads both have.
fn shared_fields(cx: &Context, ident: &Ident, part: Part) -> TokenStream {
    let private = &cx.private;
    let name = if cx.options.has(Key::Name) {
        constants::name(Key::Name).into_token_stream()
    } else {
        ident.unraw().to_string().into_token_stream()
    };
    let settings = constants::settings(cx, part);
    quote!(name: #name, id: __workload_id, settings: #settings, index: #private::Index::new())
}

/// A generic type has no name without its arguments, so a namesake stands in for the type.
/// The runtime removes the generated segments from its path.
fn type_id(ident: &Ident) -> TokenStream {
    let mut namesake = ident.clone();
    namesake.set_span(Span::call_site());
    quote! {
        fn __workload_id() -> &'static ::core::primitive::str {
            enum #namesake {}
            ::core::any::type_name::<#namesake>()
        }
    }
}

fn pipeline_def(cx: &Context) -> Option<TokenStream> {
    let (private, pipeline) = (&cx.private, cx.options.path(Key::Pipeline)?);
    Some(quote!(<#pipeline as #private::PipelineType>::def))
}

fn optional(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}
