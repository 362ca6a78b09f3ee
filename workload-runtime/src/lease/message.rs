//! What a replica and the store's script say to each other. Counts are absolute, and times are
//! microseconds on the store's clock.

/// What a replica holds and wants of one limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// Grows with each request of this replica.
    pub seq: u64,
    pub(super) limit: f64,
    /// The most that it uses until it has the answer.
    pub(super) held: f64,
    pub(super) want: f64,
    pub(super) floor: f64,
    /// The time of the last answer, which a store that has lost its memory does not know.
    pub(super) seen: f64,
}

impl Request {
    pub(crate) fn arguments(&self) -> [String; 6] {
        [self.seq as f64, self.limit, self.held, self.want, self.floor, self.seen]
            .map(|it| it.to_string())
    }
}

/// How the limit compares with what the fleet wants.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Supply {
    /// Replicas keep what they have had.
    #[default]
    Plentiful,
    /// They keep what they have lately needed.
    Contested,
    /// There are too few slots to have two each, so none is kept idle.
    Scarce,
}

/// The store's reply.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answer {
    pub(super) now: f64,
    pub(super) grant: f64,
    pub(super) limit: f64,
    pub(super) total: f64,
    pub(super) replicas: f64,
    /// The most that this replica would get if it asked for more.
    pub(super) level: f64,
    pub(super) supply: Supply,
    pub(super) is_learning: bool,
    /// Until it may have to pass a slot on.
    pub(super) turn_left: f64,
}

impl Answer {
    /// Reads the script's reply, to which a later release may add.
    pub fn parse(reply: &str) -> Option<Self> {
        let number = |it: &str| it.parse().ok().filter(|it: &f64| it.is_finite());
        let numbers = reply.split(' ').map(number).collect::<Option<Vec<_>>>()?;
        let [now, grant, limit, total, replicas, level, supply, learning, turn_left] =
            *numbers.first_chunk()?;
        let supply =
            *[Supply::Plentiful, Supply::Contested, Supply::Scarce].get(supply as usize)?;
        Some(Self {
            now,
            grant,
            limit,
            total,
            replicas,
            level,
            supply,
            is_learning: learning > 0.0,
            turn_left,
        })
    }
}
