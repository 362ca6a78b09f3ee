//! Handing work to a thread that is free now.

use super::consume::report_unobserved;
use crate::admission::WaitPolicy;
use crate::call::CallContext;
use crate::config::Target;
use crate::handle::LaneHandle;
use crate::task;

impl LaneHandle {
    /// Starts `work` on a thread of this lane, if one is free or can be started now and no queued
    /// work could use it. It never queues or blocks, and takes no slot of any pipeline.
    /// Nor does it take a pipeline's core thread.
    ///
    /// A panic, or the OS refusing the thread, goes to the hook for unobserved errors.
    ///
    /// # Errors
    ///
    /// It gives `work` back when it declines.
    pub fn try_execute<F: FnOnce() + Send + 'static>(&self, work: F) -> Result<(), F> {
        let scheduler = &self.scheduler;
        let mut submission =
            scheduler.submission(Target::own_queue(self.lane), &CallContext::new());
        submission.wait_policy = WaitPolicy::NowOrNever;
        let mut parts = Some((work, scheduler.hooks.capture()));
        let _declined = scheduler.submit(&submission, &mut || {
            let (work, carried) = parts.take().expect("they are taken once");
            task::detached(work, report_unobserved, carried)
        });
        parts.map_or(Ok(()), |(work, _)| Err(work))
    }
}
