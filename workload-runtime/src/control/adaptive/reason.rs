//! Why a limit has changed.

use super::RouteKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChangeReason {
    Backlog,
    Abandoned,
    Measured,
    NoAnswers,
    Room,
    Check,
    Split,
    Unneeded,
    Observed,
}

impl ChangeReason {
    /// What operators are told.
    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::Backlog => {
                "a backlog is growing, and is held at its size until the cause is known"
            }
            Self::Abandoned => "callers give up before their answers, so the backlog is drained",
            Self::Measured => "load is the cause, and this keeps the bottleneck busy",
            Self::NoAnswers => "the routes have not answered yet, and may just be slow",
            Self::Room => "the bottleneck may have room for this many",
            Self::Check => "the latency without a queue is being measured",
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
    pub reason: ChangeReason,
}
