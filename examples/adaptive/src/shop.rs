//! What the handlers do, in any framework. Only the peer's semaphores know of a limit.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use argon2::{Algorithm, Argon2, Block, Params, Version};
use sqlx::SqlitePool;
use sqlx::sqlite::SqlitePoolOptions;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::routes::{Bottleneck, Route};

/// Argon2 with the same work in either size.
#[derive(Clone, Copy, Debug)]
pub struct Hashing {
    pub mebibytes: u32,
}

impl Hashing {
    /// The crate's default, as OWASP recommends it.
    pub const USUAL: Self = Self { mebibytes: 19 };
    /// An unprotected server runs 512 at once.
    pub const SMALL: Self = Self { mebibytes: 1 };

    fn check_password(self) {
        // glibc seldom reuses a large aligned allocation, so even an idle shop would grow by gigabytes.
        static SPARE: Mutex<Vec<Vec<Block>>> = Mutex::new(Vec::new());
        let spare = || SPARE.lock().expect("nothing panics under it");
        let params = Params::new(1024 * self.mebibytes, 38 / self.mebibytes, 1, None)
            .expect("the costs are in range");
        let mut memory = spare().pop().unwrap_or_default();
        memory.resize(params.block_count(), Block::new());
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into_with_memory(b"secret", b"example salt", &mut [0; 32], &mut memory)
            .expect("the salt and the hash are long enough");
        spare().push(memory);
    }

    /// The median time of one check.
    pub fn seconds(self) -> f64 {
        let mut times = [(); 21].map(|()| {
            let began = Instant::now();
            self.check_password();
            began.elapsed()
        });
        times.sort();
        times[times.len() / 2].as_secs_f64()
    }
}

pub struct Busy;

pub struct Shop {
    database: SqlitePool,
    hashing: Hashing,
    carrier: Arc<Semaphore>,
    /// The peer's, for each bottleneck.
    semaphores: Option<[Arc<Semaphore>; 3]>,
}

impl Shop {
    pub async fn open(hashing: Hashing, permits: Option<[usize; 3]>) -> sqlx::Result<Self> {
        let connections = Bottleneck::Database.size() as u32;
        let pool = SqlitePoolOptions::new().min_connections(connections);
        Ok(Self {
            database: pool.max_connections(connections).connect("sqlite::memory:").await?,
            hashing,
            carrier: Arc::new(Semaphore::new(Bottleneck::Carrier.size())),
            semaphores: permits.map(|all| all.map(|permits| Arc::new(Semaphore::new(permits)))),
        })
    }

    pub async fn handle(&self, route: &Route) -> Result<(), Busy> {
        let Some(bottleneck) = route.needs else { return Ok(()) };
        let semaphore = self.semaphores.as_ref().map(|all| Arc::clone(&all[bottleneck as usize]));
        let permit = semaphore.map(Semaphore::try_acquire_owned).transpose().map_err(|_| Busy)?;
        // One call in ten is four times as large as the others.
        let size = if fastrand::u8(..10) == 0 { 4.0 } else { 1.0 } / 1.3;
        let time = || Duration::from_secs_f64(route.seconds * size * (0.5 + fastrand::f64()));
        match bottleneck {
            Bottleneck::Database => {
                let mut connection = self.database.acquire().await.map_err(|_| Busy)?;
                sqlx::query("select 1").execute(&mut *connection).await.map_err(|_| Busy)?;
                // A database on another machine takes this long, and none of this one's CPU.
                sleep(time()).await;
                Ok(())
            }
            Bottleneck::Cpu => {
                let hashing = self.hashing;
                let check = move || {
                    hashing.check_password();
                    drop(permit);
                };
                tokio::task::spawn_blocking(check).await.map_err(|_| Busy)
            }
            Bottleneck::Carrier => {
                let (carrier, time) = (Arc::clone(&self.carrier), time());
                let call = async move {
                    let _worker = carrier.acquire().await;
                    sleep(time).await;
                };
                tokio::spawn(call).await.map_err(|_| Busy)
            }
        }
    }
}
