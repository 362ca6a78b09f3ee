//! A request on its way through a layer, whatever its framework.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use workload_runtime::private::{Disposition, Judgement, Refusal, Served, poll_request};
use workload_runtime::{Error, Run};

pin_project! {
    #[project = Projection]
    pub(crate) enum Handling<F> {
        Passed { #[pin] serve: F },
        InSlot { #[pin] run: Run<F>, keeps_slot: bool },
        Refused { refusal: Refusal },
    }
}

impl<F: Future> Handling<F> {
    #[inline(always)]
    pub(crate) fn new(
        disposition: Disposition,
        keeps_slot: bool,
        serve: impl FnOnce() -> F,
    ) -> Self {
        match disposition {
            Disposition::Pass => Self::Passed { serve: serve() },
            Disposition::Run(to) => Self::InSlot { run: to.run(serve()), keeps_slot },
            Disposition::Refuse(error) => Self::refused(error),
        }
    }

    pub(crate) fn refused(error: Error) -> Self {
        Self::Refused { refusal: Refusal::new(error) }
    }

    /// `judge` says what is wrong with the response, if anything.
    #[inline(always)]
    pub(crate) fn poll(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        judge: impl FnOnce(&F::Output) -> Option<Judgement>,
    ) -> Poll<Result<Served<F::Output>, Error>> {
        match self.project() {
            Projection::Passed { serve } => serve.poll(cx).map(|result| Ok((result, None))),
            Projection::InSlot { run, keeps_slot } => poll_request(run, cx, *keeps_slot, judge),
            Projection::Refused { refusal } => refusal.poll(cx).map(Err),
        }
    }

    /// `None` if it takes no slot.
    pub(crate) fn run(self: Pin<&mut Self>) -> Option<Pin<&mut Run<F>>> {
        match self.project() {
            Projection::InSlot { run, .. } => Some(run),
            _ => None,
        }
    }
}
