//! Wraps a function's body, so that it runs only while it holds a slot.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Ident, Type};

use super::rename_self::rename_self;
use super::signature::{self, Written};
use super::{Context, arguments, generated_at, hidden, params, registration, retry};
use crate::parse::{Form, Function, Key, is_workload_attribute};

pub(super) fn expand(cx: &Context, mut function: Function) -> TokenStream {
    // Each of these has been reported, and would be again by the compiler.
    function.attrs.retain(|attr| !is_workload_attribute(attr));
    function.sig.constness = None;
    function.sig.abi = None;
    params::excuse_their_arguments(cx, &mut function.sig);

    let form = function.form();
    let written = signature::wrap_output(cx, &mut function);
    let definition = registration::workload_function(cx, &function.sig.ident, form);
    let as_written = function.sig.clone();
    let submit = match form {
        Form::Plain => plain(cx, &mut function, &written),
        _ if cx.options.has(Key::Retry) && cx.is_valid => {
            repeated(cx, &mut function, &written, form)
        }
        Form::Async => asynchronous(cx, &mut function, &written),
        Form::ImplFuture | Form::BoxedFuture => returning_future(cx, &function, &written, form),
    };
    let ([def, params], of_call) =
        (["def", "params"].map(hidden), params::of_call(cx, &as_written, &function.sig));
    function.body = quote! {
        let #def = #definition;
        let #params = #of_call;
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
        let ([def, params], judge) = (["def", "params"].map(hidden), judge(cx));
        let task = quote!(#private::spawn(#def, #params, #work, #judge));
        return match convert_error(cx) {
            Some((error, converted)) => {
                quote!(#clone #private::map_err(#task, |#error| #converted))
            }
            None => quote!(#clone #task),
        };
    }
    // Without `spawn`'s bounds, the compiler does not repeat what was said about a borrow.
    let task = match cx.options.has(Key::MapErr) {
        true => quote!({ let _ = __workload_stub(#work); ::core::unreachable!() }),
        false => quote!(__workload_stub(#work)),
    };
    quote! {
        fn __workload_stub<T>(_: impl ::core::ops::FnOnce() -> T) -> #root::Task<T> {
            ::core::unreachable!()
        }
        #task
    }
}

/// For `map_err`: a variable, and an expression that converts the error in it.
fn convert_error(cx: &Context) -> Option<(Ident, TokenStream)> {
    let span = generated_at(&cx.options.get(Key::MapErr)?.name);
    let from = || quote_spanned!(span=> ::core::convert::From::from);
    let convert = cx.options.path(Key::MapErr).map_or_else(from, ToTokens::to_token_stream);
    let mut error = hidden("error");
    error.set_span(error.span().located_at(span));
    let converted = quote_spanned!(span=> #convert(#error));
    Some((error, converted))
}

fn asynchronous(cx: &Context, function: &mut Function, written: &Written) -> TokenStream {
    awaiting_slot(cx, async_block(&written.output, &owning_arguments(function)))
}

/// An async block has no place for its type, which `?` and coercions need. Its first `return` sets it.
fn async_block(output: &Type, body: &TokenStream) -> TokenStream {
    let never = hidden("never");
    quote!(async move {
        if let ::core::option::Option::Some(#never) = ::core::option::Option::None::<#output> {
            return #never;
        }
        #body
    })
}

/// With `retry`. All of the body runs for each attempt, whatever its form.
fn repeated(cx: &Context, function: &mut Function, written: &Written, form: Form) -> TokenStream {
    let arguments = arguments::move_into_work(&mut function.sig);
    let (copies, body) = retry::own_arguments(cx, &mut function.sig, &function.body);
    let (body, output) = (quote!(#arguments #body), &written.output);
    let work = match form {
        Form::BoxedFuture => {
            let returned = signature::inferring_lifetimes(written.returned.to_token_stream());
            call_once(&quote!(move || -> #returned { #body }))
        }
        Form::ImplFuture => made_future(output, &body),
        Form::Async | Form::Plain => async_block(output, &body),
    };
    let converted = converted(cx, &hidden("outcome").into_token_stream());
    let attempts = retry::attempts(cx, &copies, &pinned(&work), &judge(cx), &converted);
    match form {
        Form::BoxedFuture => quote!(::std::boxed::Box::pin(async move #attempts)),
        Form::ImplFuture => quote!(async move #attempts),
        Form::Async | Form::Plain => attempts,
    }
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
    let make = made_future(output, body);
    quote! {
        let #work = #make;
        async move { #awaited }
    }
}

/// Runs a body that gives a future of this output.
fn made_future(output: &Type, body: &TokenStream) -> TokenStream {
    quote!({
        fn __workload_make<T, F: ::core::future::Future<Output = T>>(
            make: impl ::core::ops::FnOnce() -> F,
        ) -> F {
            make()
        }
        __workload_make::<#output, _>(move || { #body })
    })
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
    let ([def, params], work, judge) = (["def", "params"].map(hidden), pinned(&work), judge(cx));
    converted(cx, &quote!(#private::run(#def, #params, #work, #judge).await))
}

fn pinned(work: &TokenStream) -> TokenStream {
    quote!(::core::pin::pin!(::core::option::Option::Some(#work)))
}

/// What the new signature promises, from the outcome of a run.
fn converted(cx: &Context, outcome: &TokenStream) -> TokenStream {
    let result = hidden("result");
    let Some((error, converted)) = convert_error(cx) else { return outcome.clone() };
    let refusal = if cx.is_valid {
        quote_spanned!(generated_at(&converted)=> ::core::result::Result::Err(#converted))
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

/// A closure that finds an overload in a result. A static function has one too, since the
/// configuration can make it elastic.
fn judge(cx: &Context) -> TokenStream {
    let Context { root, private, .. } = cx;
    let result = hidden("result");
    let overload = cx.options.path(Key::OverloadIf).map(|path| {
        let is_overload = quote_spanned!(generated_at(path)=> #path(#result));
        let overload = quote!(#private::Judgement::Is(#root::Outcome::Overload));
        quote!(if #is_overload { return ::core::option::Option::Some(#overload); })
    });
    // With `overload_if`, only what that flags counts against a breaker.
    let failure =
        if overload.is_some() { quote!(Inconclusive) } else { quote!(Is(#root::Outcome::Failure)) };
    quote!(|#result| {
        use #private::{IsOther as _, IsResult as _};
        #overload
        (&#private::ResultProbe(#result)).failed().then_some(#private::Judgement::#failure)
    })
}
