//! Slot time for each unit of weight.

/// Nanoseconds of slot time for each unit of weight, in fixed point.
pub(super) type Service = i128;

/// Keeps a nanosecond visible under the largest weight.
const FRACTION_BITS: u32 = 32;

/// Accrues service for as long as work runs, so that unfinished work counts.
#[derive(Debug, Default)]
pub(super) struct Meter {
    pub service: Service,
    pub running: u32,
    pub weight: u64,
    read_at: u64,
}

impl Meter {
    /// Call before `running` or `weight` changes.
    pub fn advance(&mut self, now: u64) {
        self.service += self.cost_of(now.saturating_sub(self.read_at));
        self.read_at = self.read_at.max(now);
    }

    /// What the running work accrues in `nanos`.
    pub fn cost_of(&self, nanos: u64) -> Service {
        if self.running == 0 || nanos == 0 {
            return 0;
        }
        let rate = (u64::from(self.running) << FRACTION_BITS) / self.weight.max(1);
        Service::from(rate).saturating_mul(Service::from(nanos))
    }

    pub fn read_at(&self) -> u64 {
        self.read_at
    }

    pub fn raise_to(&mut self, floor: Service) {
        self.service = self.service.max(floor);
    }
}
