//! What the two routes do, in every set-up.

use std::num::NonZero;
use std::thread;
use std::time::{Duration, Instant};

use argon2::{Algorithm, Argon2, Params, Version};

/// Checks a password with Argon2, which takes about ten milliseconds of CPU. It uses far less
/// memory than a real log-in should, because the unprotected server runs 512 at once.
pub fn check_password(password: &str) -> String {
    let params = Params::new(512, 40, 1, None).expect("the costs are in range");
    let mut hash = [0; 32];
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
        .hash_password_into(password.as_bytes(), b"example salt", &mut hash)
        .expect("the salt and the hash are long enough");
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Blocks for a millisecond, as a query through a synchronous driver does.
pub fn look_up_profile() -> &'static str {
    thread::sleep(Duration::from_millis(1));
    "profile"
}

pub fn cpus() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Password checks per second with every CPU busy, and no server in the way.
pub fn measure_capacity(duration: Duration) -> f64 {
    let rate_of_one_cpu = || {
        let (start, mut checks) = (Instant::now(), 0.0);
        while start.elapsed() < duration {
            std::hint::black_box(check_password("correct horse"));
            checks += 1.0;
        }
        checks / start.elapsed().as_secs_f64()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cpus()).map(|_| scope.spawn(rate_of_one_cpu)).collect();
        threads.into_iter().map(|thread| thread.join().expect("hashing does not panic")).sum()
    })
}
