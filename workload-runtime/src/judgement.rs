//! What limits are told of a run.

/// How a piece of work ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It did its job.
    Success,
    /// It returned an error, or was dropped while running. Both are often quick, so its latency
    /// is no sign of spare capacity.
    Failure,
    /// It panicked, or returned a result that `overload_if` flags.
    Overload,
}

/// How a run went. An elastic limit and a breaker draw the line in different places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    /// It is what the work has reported, or its result implies.
    Is(Outcome),
    /// It failed, but the backend is not to blame, as with a 404.
    Excused,
    /// The backend is up, and has said to come back later. That is overload, but no reason to open a breaker.
    Refused,
    /// It failed, and that says nothing of the backend either way.
    Inconclusive,
    /// Its caller stopped waiting, or ran out of time. Only its length says anything.
    CutShort,
}

impl Judgement {
    /// All went well.
    pub const SUCCESS: Self = Self::Is(Outcome::Success);

    pub(crate) fn outcome(self) -> Outcome {
        match self {
            Self::Is(outcome) => outcome,
            Self::Refused => Outcome::Overload,
            Self::Excused | Self::Inconclusive | Self::CutShort => Outcome::Failure,
        }
    }
}

/// What another service has done for a run.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Downstream {
    #[default]
    Unknown,
    /// The run is a call through the client layer, and its host has served it.
    Served,
    /// The same, by one of our own services that finds its own limits.
    ServedAdaptively,
    /// Such a service has failed or refused the call, or has yet to answer it.
    FailedAdaptively,
    /// One of our own services has refused a call that the run has made.
    Refused,
}

/// What is known of a run, apart from its length.
#[derive(Clone, Copy, Default)]
pub(crate) struct RunReport {
    pub(crate) judgement: Option<Judgement>,
    pub(crate) downstream: Downstream,
    /// The time in its polls, and in the longest one, if they were timed.
    busy_micros: u32,
    pub(crate) longest_poll_millis: u16,
}

impl RunReport {
    pub(crate) const fn of(judgement: Judgement) -> Self {
        Self {
            judgement: Some(judgement),
            downstream: Downstream::Unknown,
            busy_micros: 0,
            longest_poll_millis: 0,
        }
    }

    /// With this judgement, unless it has one.
    #[inline]
    pub(crate) fn or(self, judgement: Judgement) -> Self {
        Self { judgement: self.judgement.or(Some(judgement)), ..self }
    }

    #[inline]
    pub(crate) fn judgement(&self) -> Judgement {
        self.judgement.unwrap_or(Judgement::SUCCESS)
    }

    #[inline]
    pub(crate) fn is_success(&self) -> bool {
        self.judgement() == Judgement::SUCCESS
    }

    #[inline]
    pub(crate) fn busy_micros(&self) -> Option<u32> {
        Some(self.busy_micros).filter(|micros| *micros > 0)
    }

    #[inline]
    pub(crate) fn add_poll(&mut self, nanos: u64) {
        let micros = u32::try_from(nanos / 1000 + 1).unwrap_or(u32::MAX);
        self.busy_micros = self.busy_micros.saturating_add(micros);
        let millis = u16::try_from(micros / 1000).unwrap_or(u16::MAX);
        self.longest_poll_millis = self.longest_poll_millis.max(millis);
    }
}
