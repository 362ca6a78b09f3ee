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
    /// The most that it may grow to while the store is learning.
    pub(super) floor: f64,
    /// The time of the last answer, which a store that has lost its memory does not know.
    pub(super) seen: f64,
    pub(super) draw: Draw,
}

/// The tokens that a replica has and wants of a rate.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Draw {
    pub(super) burst: f64,
    /// It takes every token from the store, and earns none by its share.
    pub(super) is_metered: bool,
    /// What it keeps, and what it gives back. The second is negative for a debt.
    pub(super) have: f64,
    pub(super) returned: f64,
    /// What its waiting work needs, and what it would like beyond that.
    pub(super) need: f64,
    pub(super) spare: f64,
    /// What one call takes.
    pub(super) unit: f64,
    /// The most that the store can have, for one that has lost its memory.
    pub(super) reserve: f64,
}

impl Request {
    pub(crate) fn arguments(&self) -> impl Iterator<Item = String> + use<> {
        let Draw { burst, is_metered, have, returned, need, spare, unit, reserve } = self.draw;
        let lease = [self.seq as f64, self.limit, self.held, self.want, self.floor, self.seen];
        let draw = [burst, is_metered.into(), have, returned, need, spare, unit, reserve];
        lease.into_iter().chain(draw).map(|it| it.to_string())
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
    /// It had no memory of what this replica holds.
    pub(super) had_forgotten: bool,
    /// The tokens that it gives, and how long until they count. With none, how long until it has some.
    pub(super) drawn: f64,
    pub(super) wait: f64,
    /// How many the replica may keep beyond its need, and how many the store has left.
    pub(super) spare: f64,
    pub(super) reserve: f64,
}

impl Answer {
    pub(crate) fn had_forgotten(&self) -> bool {
        self.had_forgotten
    }

    /// Reads the script's reply, to which a later release may add.
    pub fn parse(reply: &str) -> Option<Self> {
        let number = |it: &str| it.parse().ok().filter(|it: &f64| it.is_finite());
        let numbers = reply.split(' ').map(number).collect::<Option<Vec<_>>>()?;
        let (lease, draw) = numbers.split_first_chunk()?;
        let [now, grant, limit, total, replicas, level, supply, learning, turn_left] = *lease;
        let [forgotten, drawn, wait, spare, reserve] = *draw.first_chunk()?;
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
            had_forgotten: forgotten > 0.0,
            drawn,
            wait,
            spare,
            reserve,
        })
    }
}
