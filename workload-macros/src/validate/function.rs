//! What a workload attribute asks of a function.

use quote::ToTokens;
use syn::{FnArg, Receiver, ReceiverKind, ReturnType, Signature, Type, TypeParamBound};

use super::borrows::{find_borrow, is_static};
use crate::mistakes::Mistakes;
use crate::parse::{
    Form, Function, Key, Options, attributes_named, future_output, is_workload_attribute, ungrouped,
};

pub(super) fn validate(options: &Options, function: &Function, mistakes: &mut Mistakes) {
    let sig = &function.sig;
    for attr in function.attrs.iter().filter(|attr| is_workload_attribute(attr)) {
        mistakes.at(attr, "a function belongs to one workload; keep one of the two attributes");
    }
    for attrs in [&function.attrs, &function.inner_attrs] {
        for attr in attributes_named(attrs, &["track_caller"]) {
            let message = "`#[track_caller]` cannot reach the body, which runs later, in a closure \
                           or a future; remove it, and pass `Location::caller()` as an argument";
            mistakes.at(attr, message);
        }
    }
    if let Some(constness) = &sig.constness {
        mistakes.at(constness, "a workload is scheduled at run time; remove `const`");
    }
    if let Some(abi) = &sig.abi {
        let message =
            "a workload returns a Rust task or future; call it from a separate `extern` function";
        mistakes.at(abi, message);
    }
    let output = output(sig);
    if let Some(never @ Type::Never(_)) = &output {
        mistakes.at(never, "a workload's result cannot be `!`; return `std::convert::Infallible`");
    }
    if let Some(Type::ImplTrait(opaque)) = &output
        && function.form() == Form::Plain
        && let Some(bound) = opaque.bounds.iter().find(|bound| is_future(bound))
    {
        let message =
            "the attribute wraps a future's output, so it must be written: `Future<Output = T>`";
        return mistakes.at(bound, message);
    }
    // Any path may be an alias of `Result`.
    if let Some(entry) = options.get(Key::MapErr)
        && !matches!(output, Some(Type::Path(_) | Type::Macro(_) | Type::Never(_)))
    {
        let message = "`map_err` needs a function that returns a `Result`; without the option, the \
                       result is wrapped in `Result<_, workload::Error>`";
        mistakes.at(&entry.name, message);
    }
    if let Some(entry) = options.get(Key::Retry) {
        if function.form() == Form::Plain {
            let message = "`retry` needs an async function, since a plain one would keep its thread through each \
                           pause; put it on an `async fn` that awaits this one";
            mistakes.at(&entry.name, message);
        } else if !matches!(output, Some(Type::Path(_) | Type::Macro(_) | Type::Never(_))) {
            let message = "`retry` needs a function that returns a `Result`, whose `Err` says that an attempt has failed";
            mistakes.at(&entry.name, message);
        }
    }
    match function.form() {
        Form::Plain => plain(options, sig, mistakes),
        _ => future(options, mistakes),
    }
}

fn is_future(bound: &TypeParamBound) -> bool {
    let TypeParamBound::Trait(bound) = bound else { return false };
    bound.path.segments.last().is_some_and(|last| last.ident == "Future")
}

/// The type of the body's result, if it is written.
fn output(sig: &Signature) -> Option<Type> {
    let ReturnType::Type(_, mut ty) = sig.output.clone() else { return None };
    Some(match future_output(&mut ty).filter(|_| sig.asyncness.is_none()) {
        Some((_, output)) => ungrouped(output).clone(),
        None => ungrouped(&mut ty).clone(),
    })
}

fn future(options: &Options, mistakes: &mut Mistakes) {
    if let Some(entry) = options.get(Key::CloneSelf) {
        let message =
            "`clone_self` has no effect on an async function, which may borrow `self`; remove it";
        mistakes.at(&entry.name, message);
    }
    if let Some(entry) = options.get(Key::Lane).filter(|_| options.is(Key::Lane, "CpuIntense")) {
        let message = "an async function cannot run in the `CpuIntense` lane, since it would burn its \
                       caller's executor; make it a plain `fn`, which callers can still await";
        mistakes.at(&entry.value, message);
    }
}

fn plain(options: &Options, sig: &Signature, mistakes: &mut Mistakes) {
    receiver(options, sig.receiver(), mistakes);
    for argument in &sig.inputs {
        if let FnArg::Typed(argument) = argument
            && let Some(borrow) = find_borrow(&argument.ty)
        {
            let message = format!(
                "`{}` is borrowed, but the function runs on another thread and may outlive its \
                 caller; take an owned value, such as a `String`, a `Vec` or an `Arc`",
                argument.pat.to_token_stream()
            );
            mistakes.at(borrow, message);
        }
    }
}

fn receiver(options: &Options, receiver: Option<&Receiver>, mistakes: &mut Mistakes) {
    const WHY: &str =
        "is borrowed, but the method runs on another thread and may outlive its caller";
    match (receiver.map_or(Hold::Owned, Hold::of), options.get(Key::CloneSelf)) {
        (Hold::Shared, Some(_)) | (Hold::Owned, None) => {}
        (Hold::Shared, None) => mistakes.at(
            receiver,
            format!(
                "`self` {WHY}; take `self: Arc<Self>` or `self`, or add the option `clone_self`"
            ),
        ),
        (Hold::Exclusive, _) => mistakes.at(
            receiver,
            format!(
                "`self` {WHY}; take `self`, or `self: Arc<Self>` with a lock around what changes"
            ),
        ),
        (Hold::Owned, Some(entry)) => {
            mistakes.at(&entry.name, "`clone_self` is for a method that takes `&self`; remove it");
        }
    }
}

/// How a method holds `self`.
enum Hold {
    /// It can move to another thread as it is.
    Owned,
    /// It could be cloned.
    Shared,
    /// A change to a clone would be lost.
    Exclusive,
}

impl Hold {
    fn of(receiver: &Receiver) -> Self {
        match &receiver.kind {
            ReceiverKind::Reference(_, Some(lifetime), _) if is_static(lifetime) => Self::Owned,
            ReceiverKind::Reference(_, _, None) => Self::Shared,
            ReceiverKind::Reference(..) => Self::Exclusive,
            ReceiverKind::Typed(_, ty) if find_borrow(ty).is_some() => match &**ty {
                Type::Reference(reference) if reference.mutability.is_none() => Self::Shared,
                _ => Self::Exclusive,
            },
            _ => Self::Owned,
        }
    }
}
