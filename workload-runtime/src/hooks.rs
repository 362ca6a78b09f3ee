//! Where the optional integrations plug in. They live in the `workload` crate.

use std::any::Any;
use std::sync::OnceLock;

use crate::error::Error;
use crate::report::{AdaptiveChange, Incident};
use crate::task::Carried;

/// Something worth a line in a log. Given with no lock held, on whichever thread found it.
#[derive(Debug)]
pub enum Notice<'a> {
    /// This thread's own submission was refused.
    Refused(&'a Error),
    /// Accepted work will never start. This thread may be working for someone else.
    RefusedLater(&'a Error),
    /// A limit changed, by itself or by retuning.
    LimitChanged {
        /// The pipeline, or the lane for `max_running`.
        pipeline: &'a str,
        /// The same as `pipeline` where the limit is not a workload's.
        workload: &'a str,
        /// The old limit.
        from: usize,
        /// The new limit.
        to: usize,
    },
    /// The adaptive layer has changed a limit.
    AdaptiveChange {
        /// Its pipeline.
        pipeline: &'a str,
        /// What has changed, and why.
        change: &'a AdaptiveChange,
    },
    /// What the incident hook is told.
    Incident(&'a Incident),
}

/// What the integrations keep for as long as a manager lives: one value of each type.
#[derive(Debug, Default)]
pub struct Attachments(OnceLock<(Box<dyn Any + Send + Sync>, Box<Attachments>)>);

impl Attachments {
    /// The value of this type, made now if there is none.
    pub fn get<T: Any + Default + Send + Sync>(&self) -> &T {
        let (first, rest) = self.0.get_or_init(|| (Box::<T>::default(), Box::default()));
        first.downcast_ref().unwrap_or_else(|| rest.get())
    }
}

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) attachments: Attachments,
    pub(crate) capture: Option<fn(&Attachments) -> Carried>,
    pub(crate) notice: Option<fn(Notice<'_>)>,
}

impl Hooks {
    #[inline]
    pub(crate) fn capture(&self) -> Carried {
        self.capture.and_then(|capture| capture(&self.attachments))
    }

    #[inline]
    pub(crate) fn notice(&self, notice: Notice<'_>) {
        if let Some(hook) = self.notice {
            crate::contain::shield(|| hook(notice));
        }
    }
}
