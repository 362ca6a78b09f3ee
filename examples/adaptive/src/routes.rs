//! The shop's dozen routes, and what each needs.

/// What routes share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bottleneck {
    /// A pool of connections.
    Database,
    /// Argon2 under `spawn_blocking`, on the server's core.
    Cpu,
    /// A slow dependency, which finishes abandoned calls too.
    Carrier,
}

impl Bottleneck {
    pub const ALL: [Self; 3] = [Self::Database, Self::Cpu, Self::Carrier];

    /// How many calls it works on at once.
    pub fn size(self) -> usize {
        match self {
            Self::Database => 8,
            Self::Cpu => 1,
            Self::Carrier => 16,
        }
    }
}

pub struct Route {
    pub name: &'static str,
    pub needs: Option<Bottleneck>,
    /// Its mean time there, in seconds. That of the CPU is measured instead.
    pub seconds: f64,
    /// Its part of the ordinary load on its bottleneck.
    pub share: f64,
}

const fn route(name: &'static str, needs: Bottleneck, seconds: f64, share: f64) -> Route {
    Route { name, needs: Some(needs), seconds, share }
}

pub static ROUTES: [Route; 12] = [
    route("search", Bottleneck::Database, 0.08, 0.35),
    route("products", Bottleneck::Database, 0.03, 0.2),
    route("orders", Bottleneck::Database, 0.05, 0.15),
    route("reviews", Bottleneck::Database, 0.04, 0.1),
    route("cart", Bottleneck::Database, 0.015, 0.07),
    route("reports", Bottleneck::Database, 0.25, 0.1),
    route("stock", Bottleneck::Database, 0.008, 0.03),
    route("login", Bottleneck::Cpu, f64::NAN, 0.9),
    route("register", Bottleneck::Cpu, f64::NAN, 0.1),
    route("shipping", Bottleneck::Carrier, 0.25, 0.8),
    route("tracking", Bottleneck::Carrier, 0.15, 0.2),
    Route { name: "settings", needs: None, seconds: 0.0, share: 0.0 },
];

/// These are never flooded. One uses the database, and one needs nothing.
pub const LIGHT: [&str; 2] = ["stock", "settings"];
