//! The shop behind each framework, with that framework's default settings.

#[cfg(feature = "frameworks")]
mod actix;
mod axum;
#[cfg(feature = "frameworks")]
mod tonic;

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use workload::http::WorkloadLayer;
use workload_examples::load::Protocol;

use crate::shop::{Hashing, Shop};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    Axum,
    AxumHttp2,
    #[cfg(feature = "frameworks")]
    Tonic,
    #[cfg(feature = "frameworks")]
    Actix,
}

impl Framework {
    pub const ALL: &[Self] = &[
        Self::Axum,
        Self::AxumHttp2,
        #[cfg(feature = "frameworks")]
        Self::Tonic,
        #[cfg(feature = "frameworks")]
        Self::Actix,
    ];

    pub fn protocol(self) -> Protocol {
        match self {
            Self::Axum => Protocol::Http1,
            Self::AxumHttp2 => Protocol::Http2,
            #[cfg(feature = "frameworks")]
            Self::Tonic => Protocol::Http2,
            #[cfg(feature = "frameworks")]
            Self::Actix => Protocol::Http1,
        }
    }

    pub fn is_grpc(self) -> bool {
        self.protocol() == Protocol::Http2 && self != Self::AxumHttp2
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    None,
    /// A `Semaphore` with so many permits on each bottleneck, which refuses when it has none left.
    Semaphores([usize; 3]),
    OneLine,
}

/// Prints its port, and serves until the process ends.
#[tokio::main]
pub async fn serve(
    framework: Framework,
    protection: Protection,
    hashing: Hashing,
) -> Result<(), Box<dyn Error>> {
    let permits = if let Protection::Semaphores(it) = protection { Some(it) } else { None };
    let shop = Arc::new(Shop::open(hashing, permits).await?);
    let layer = (protection == Protection::OneLine).then(|| WorkloadLayer::new().adaptive());
    match framework {
        Framework::Axum | Framework::AxumHttp2 => axum::serve(shop, layer).await,
        #[cfg(feature = "frameworks")]
        Framework::Tonic => tonic::serve(shop, layer).await,
        #[cfg(feature = "frameworks")]
        Framework::Actix => actix::serve(shop, layer).await,
    }
}

const LOOPBACK: &str = "127.0.0.1:0";

fn announce(address: SocketAddr) {
    println!("{}", address.port());
}
