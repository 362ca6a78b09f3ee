//! Measures a route for a short stretch of time. Times are in seconds.

/// Sums since `began`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    began: f64,
    until: f64,
    slot_time: f64,
    saturated_time: f64,
    served: f64,
    served_time: f64,
    /// Requests that took longer than usual, and then failed or lost their caller.
    wasted: f64,
    wasted_time: f64,
    /// The served and wasted requests that have met only the present limit.
    fresh: f64,
    fresh_time: f64,
    executor_time: f64,
}

impl Round {
    pub fn starting(now: f64) -> Self {
        Self { began: now, until: now, ..Self::default() }
    }

    /// Nothing has started or ended since the last call.
    #[inline]
    pub fn advance(&mut self, now: f64, in_flight: usize, is_saturated: bool) {
        let gap = now - std::mem::replace(&mut self.until, now);
        self.slot_time += gap * in_flight as f64;
        self.saturated_time += if is_saturated { gap } else { 0.0 };
    }

    #[inline]
    pub fn add_end(&mut self, latency: f64, is_served: bool, is_fresh: bool, busy: f64) {
        let (count, time) = match is_served {
            true => (&mut self.served, &mut self.served_time),
            false => (&mut self.wasted, &mut self.wasted_time),
        };
        (*count, *time) = (*count + 1.0, *time + latency);
        if is_fresh {
            (self.fresh, self.fresh_time) = (self.fresh + 1.0, self.fresh_time + latency);
        }
        self.executor_time += busy;
    }

    pub fn began(&self) -> f64 {
        self.began
    }

    #[inline]
    pub fn length(&self) -> f64 {
        self.until - self.began
    }

    #[inline]
    pub fn fresh(&self) -> f64 {
        self.fresh
    }

    pub fn serves_any(&self) -> bool {
        self.served > 0.05 * self.wasted
    }

    /// Most requests have taken long and then come to nothing.
    #[inline]
    pub fn is_collapsed(&self) -> bool {
        self.wasted >= 16.0 && self.wasted > self.served
    }

    pub fn throughput(&self) -> f64 {
        self.served / self.length()
    }

    pub fn in_flight(&self) -> f64 {
        self.slot_time / self.length()
    }

    pub fn saturation(&self) -> f64 {
        self.saturated_time / self.length()
    }

    pub fn served_latency(&self) -> f64 {
        self.served_time / self.served.max(1.0)
    }

    pub fn fresh_latency(&self) -> f64 {
        self.fresh_time / self.fresh.max(1.0)
    }

    /// Slot time for each served request. It does not wait for slow requests to end.
    pub fn cost(&self) -> f64 {
        self.slot_time / self.served.max(0.5)
    }

    /// The cost, but no more than the ended requests bear out. Long polls do not raise it as they gather.
    pub fn proven_cost(&self) -> f64 {
        self.cost().min((self.served_time + self.wasted_time) / self.served.max(0.5))
    }

    /// Time in polls for each request.
    pub fn executor_cost(&self) -> f64 {
        self.executor_time / (self.served + self.wasted).max(1.0)
    }
}
