//! Why a limit has changed.

use super::RouteKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Backlog,
    Abandoned,
    Measured,
    NoRelief,
    NoAnswers,
    Room,
    NoGain,
    Check,
    StillFull,
    Split,
    Unneeded,
    Observed,
}

impl Reason {
    /// What operators are told.
    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::Backlog => {
                "a backlog is growing, so it is drained to see whether load is the cause"
            }
            Self::Abandoned => "callers give up before their answers, so the backlog is drained",
            Self::Measured => "load is the cause, and this keeps the bottleneck busy",
            Self::NoRelief => "requests were no quicker under a lower limit",
            Self::NoAnswers => "the routes have not answered yet, and may just be slow",
            Self::Room => "requests wait here although they meet no queue behind the limit",
            Self::NoGain => "a higher limit brought no more answers",
            Self::Check => "the latency without a queue is measured again",
            Self::StillFull => "the bottleneck was still full under the lower limit",
            Self::Split => "these routes do not wait for the same thing as the others",
            Self::Unneeded => "the limit holds nothing back any more",
            Self::Observed => "`observe` was turned on or off",
        }
    }
}

/// A change of one bottleneck's limit. `None` is no limit.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub routes: Vec<RouteKey>,
    pub from: Option<usize>,
    pub to: Option<usize>,
    pub reason: Reason,
}
