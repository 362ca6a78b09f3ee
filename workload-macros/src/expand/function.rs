//! Wraps a function's body, so that it runs only while it holds a slot.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};

use super::rename_self::rename_self;
use super::signature::{self, Written};
use super::{Context, arguments, generated_at, hidden, registration};
use crate::parse::{Form, Function, Key, is_workload_attribute};

pub(super) fn expand(cx: &Context, mut function: Function) -> TokenStream {
    // Each of these has been reported, and would be again by the compiler.
    function.attrs.retain(|attr| !is_workload_attribute(attr));
    function.sig.constness = None;
    function.sig.abi = None;

    let form = function.form();
    let written = signature::wrap_output(cx, &mut function);
    let definition = registration::workload_function(cx, &function.sig.ident, form);
    let submit = match form {
        Form::Plain => plain(cx, &mut function, &written),
        Form::Async => asynchronous(cx, &mut function, &written),
        Form::ImplFuture | Form::BoxedFuture => returning_future(cx, &function, &written, form),
    };
    let def = hidden("def");
    function.body = quote! {
        let #def = #definition;
        #submit
    };
    function.into_token_stream()
}

fn plain(cx: &Context, function: &mut Function, Written { output, .. }: &Written) -> TokenStream {
    let Context { root, private, .. } = cx;
    let clone_self = cx.options.get(Key::CloneSelf).filter(|_| cx.is_valid);
    let (clone, body) = match function.sig.receiver().zip(clone_self) {
        Some((receiver, option)) => {
            let (this, written_self) = (hidden("self"), receiver.self_token);
            let clone = quote_spanned! {generated_at(&option.name)=>
                let #this = <_ as ::core::clone::Clone>::clone(#written_self);
            };
            let arguments = arguments::move_into_work(&mut function.sig);
            let body = rename_self(function.body.clone(), &this);
            (Some(clone), quote!(let #this = &#this; #arguments #body))
        }
        None => (None, owning_arguments(function)),
    };
    let work = quote!(move || -> #output { #body });
    if cx.is_valid {
        let (def, judge) = (hidden("def"), judge(cx));
        return quote!(#clone #private::spawn(#def, #work, #judge));
    }
    // Without `spawn`'s bounds, the compiler does not repeat what was said about a borrow.
    quote! {
        fn __workload_stub<T>(_: impl ::core::ops::FnOnce() -> T) -> #root::Task<T> {
            ::core::unreachable!()
        }
        __workload_stub(#work)
    }
}

fn asynchronous(cx: &Context, function: &mut Function, written: &Written) -> TokenStream {
    let (output, never) = (&written.output, hidden("never"));
    let body = owning_arguments(function);
    // An async block has no place for its type, which `?` and coercions need. Its first `return`
    // sets it.
    let work = quote!(async move {
        if let ::core::option::Option::Some(#never) = ::core::option::Option::None::<#output> {
            return #never;
        }
        #body
    });
    awaiting_slot(cx, work)
}

/// The body runs at the call, as it did, since the future may not borrow all that the body does.
/// The future that it makes is first polled when it has a slot.
fn returning_future(
    cx: &Context,
    function: &Function,
    written: &Written,
    form: Form,
) -> TokenStream {
    let (body, work) = (&function.body, hidden("work"));
    let Written { returned, output } = written;
    let awaited = awaiting_slot(cx, work.to_token_stream());
    if form == Form::BoxedFuture {
        let make = call_once(&quote!(move || -> #returned { #body }));
        return quote! {
            let #work = #make;
            ::std::boxed::Box::pin(async move { #awaited })
        };
    }
    quote! {
        let #work = {
            fn __workload_make<T, F: ::core::future::Future<Output = T>>(
                make: impl ::core::ops::FnOnce() -> F,
            ) -> F {
                make()
            }
            __workload_make::<#output, _>(move || { #body })
        };
        async move { #awaited }
    }
}

/// The body, after statements that make the work own every argument.
fn owning_arguments(function: &mut Function) -> TokenStream {
    let receiver = function.sig.receiver().map(|receiver| {
        let written_self = receiver.self_token;
        quote!(let _ = &#written_self;)
    });
    let (arguments, body) = (arguments::move_into_work(&mut function.sig), &function.body);
    quote!(#receiver #arguments #body)
}

/// Calls a closure as an `FnOnce`, whose result may borrow from what it captured.
fn call_once(closure: &TokenStream) -> TokenStream {
    quote!({
        fn __workload_call<T>(work: impl ::core::ops::FnOnce() -> T) -> T {
            work()
        }
        __workload_call(#closure)
    })
}

/// Awaits `work` in a slot, and gives what the new signature promises.
fn awaiting_slot(cx: &Context, work: TokenStream) -> TokenStream {
    let private = &cx.private;
    let [def, result, mut error] = ["def", "result", "error"].map(hidden);
    let judge = judge(cx);
    let outcome = quote!(#private::run(#def, #work, #judge).await);
    let Some(option) = cx.options.get(Key::MapErr) else { return outcome };
    let span = generated_at(&option.name);
    let from = || quote_spanned!(span=> ::core::convert::From::from);
    let convert = cx.options.path(Key::MapErr).map_or_else(from, ToTokens::to_token_stream);
    error.set_span(error.span().located_at(span));
    let refusal = if cx.is_valid {
        quote_spanned!(span=> ::core::result::Result::Err(#convert(#error)))
    } else {
        quote!(::core::unreachable!())
    };
    quote! {
        match #outcome {
            ::core::result::Result::Ok(#result) => #result,
            ::core::result::Result::Err(#error) => #refusal,
        }
    }
}

/// A closure that finds the trouble in a result. A static function has one too, since the
/// configuration can make it elastic.
fn judge(cx: &Context) -> TokenStream {
    let Context { root, private, .. } = cx;
    let result = hidden("result");
    let overload = cx.options.path(Key::OverloadIf).map(|path| {
        let is_overload = quote_spanned!(generated_at(path)=> #path(#result));
        quote!(if #is_overload { return ::core::option::Option::Some(#root::Outcome::Overload); })
    });
    quote!(|#result| {
        use #private::{IsOther as _, IsResult as _};
        #overload
        (&#private::Verdict(#result)).failed().then_some(#root::Outcome::Failure)
    })
}
