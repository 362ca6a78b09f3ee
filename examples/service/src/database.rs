//! SQLite. Its calls block, so they run on lane threads, shared fairly between tenants.

use std::sync::{Arc, Mutex};

use argon2::Argon2;
use argon2::password_hash::PasswordHasher;
use axum::BoxError;
use rusqlite::Connection;
use tempfile::{NamedTempFile, TempPath};
use workload::pipeline_config;

#[pipeline_config(
    description = "SQLite queries",
    lane = WillBlock,
    max_concurrent = 4,
    queue = Fair,
    max_queue_depth = 64,
    max_latency = "500ms"
)]
pub struct Database;

/// A pool of connections. It needs no bound of its own: the pipeline's limit is one.
#[derive(Clone)]
pub struct Store {
    idle: Arc<Mutex<Vec<Connection>>>,
    file: Arc<TempPath>,
}

const SAMPLE_DATA: &str = "
    CREATE TABLE users (name TEXT PRIMARY KEY, password_hash TEXT NOT NULL);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, tenant TEXT, product INTEGER, cents INTEGER);
    CREATE INDEX orders_of_tenant ON orders (tenant);
    WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 8000)
    INSERT INTO orders
    SELECT id, iif(id % 4 = 0, 'bakery', 'wholesale'), id * 7 % 499, 100 + id * 31 % 9900 FROM ids;
";

impl Store {
    /// In a temporary file. Its one user is `demo`, with the password `demo`.
    pub fn with_sample_data() -> Result<Self, BoxError> {
        let file = Arc::new(NamedTempFile::new()?.into_temp_path());
        let store = Self { idle: Arc::default(), file };
        let hash = Argon2::default().hash_password(b"demo").map_err(|it| it.to_string())?;
        store.with(|db| {
            db.execute_batch(SAMPLE_DATA)?;
            db.execute("INSERT INTO users VALUES ('demo', ?1)", [hash.to_string()])
        })?;
        Ok(store)
    }

    pub fn with<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let idle = self.idle.lock().unwrap().pop();
        let connection = idle.map_or_else(|| Connection::open(&*self.file), Ok)?;
        let result = query(&connection);
        self.idle.lock().unwrap().push(connection);
        result
    }
}
