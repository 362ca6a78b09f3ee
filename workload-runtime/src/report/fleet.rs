//! What a replica knows of its fleet.

/// An item's part in its fleet, as of the store's last answer. A replica that is idle does not ask.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FleetStats {
    /// Whether the store answers.
    pub store: StoreState,
    /// The replicas that hold or want some of the item's limits.
    pub replicas: usize,
    /// Of `max_concurrent`, in slots.
    pub slots: Option<Share>,
    /// Of the elastic limit, in slots. Its `total` is 0 while no replica has found the backend full.
    pub elastic: Option<Share>,
    /// Of `rate`, in calls a second.
    pub rate: Option<Share>,
    /// Of `cost_rate`, in cost a second.
    pub cost_rate: Option<Share>,
}

/// How one limit is divided.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Share {
    /// What this replica may use.
    pub own: f64,
    /// What all replicas hold together.
    pub total: f64,
    /// The fleet's limit: the lowest that any of them has.
    pub limit: f64,
}

/// How a replica stands with its fleet's store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoreState {
    /// Its first call has not been answered yet.
    #[default]
    Connecting,
    /// The store answers.
    Connected,
    /// The store is new, or has lost its memory. For one lease it learns what the replicas hold.
    Learning,
    /// The store does not answer. The replica keeps its last share, or else takes its floor.
    Lost,
}

impl StoreState {
    pub(crate) fn worst(self, other: Self) -> Self {
        if other as u8 > self as u8 { other } else { self }
    }
}

impl FleetStats {
    pub(crate) fn share_of(&mut self, place: usize) -> &mut Option<Share> {
        [&mut self.slots, &mut self.elastic, &mut self.rate, &mut self.cost_rate]
            .into_iter()
            .nth(place)
            .expect("there are four")
    }

    /// Each share that there is, with the name of its field.
    #[doc(hidden)]
    pub fn shares(&self) -> impl Iterator<Item = (&'static str, Share)> + use<> {
        let all = [
            ("slots", self.slots),
            ("elastic", self.elastic),
            ("rate", self.rate),
            ("cost_rate", self.cost_rate),
        ];
        all.into_iter().filter_map(|(name, share)| Some((name, share?)))
    }
}
