//! Product pages. No route of theirs is mapped and they have no numbers, so the adaptive layer finds their limit.

use std::time::Duration;

use axum::extract::Path;
use tokio::sync::Semaphore;

/// Plays a search index, which answers 100 queries a second.
static INDEX: Semaphore = Semaphore::const_new(4);

pub async fn product(Path(id): Path<u32>) -> String {
    let _connection = INDEX.acquire().await;
    tokio::time::sleep(Duration::from_millis(40)).await;
    format!("product {id}")
}
