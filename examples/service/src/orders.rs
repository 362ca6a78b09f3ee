//! A cheap query and a dear one. They share a pipeline, and the dear one has a lower limit.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use workload::{CallContext, static_workload};

use crate::database::{Database, Store};
use crate::failure::Failure;

#[derive(Serialize)]
pub struct Sale {
    product: u32,
    cents: i64,
}

pub async fn list(State(store): State<Store>) -> Result<Json<Vec<Sale>>, Failure> {
    Ok(Json(latest_orders(store).await??))
}

pub async fn report(State(store): State<Store>) -> Result<Json<Vec<Sale>>, Failure> {
    Ok(Json(revenue(store).await??))
}

#[static_workload(pipeline = Database, weight = 4, routes = ["GET /orders"])]
fn latest_orders(store: Store) -> rusqlite::Result<Vec<Sale>> {
    sales(&store, "SELECT product, cents FROM orders WHERE tenant = ?1 ORDER BY id DESC LIMIT 20")
}

#[static_workload(pipeline = Database, max_concurrent = 1, routes = ["GET /reports"])]
fn revenue(store: Store) -> rusqlite::Result<Vec<Sale>> {
    let sql = "SELECT product, sum(cents) FROM orders WHERE tenant = ?1
               GROUP BY product ORDER BY 2 DESC LIMIT 10";
    sales(&store, sql)
}

/// The tenant has followed the request onto this thread.
fn sales(store: &Store, sql: &str) -> rusqlite::Result<Vec<Sale>> {
    let sale = |row: &rusqlite::Row| Ok(Sale { product: row.get(0)?, cents: row.get(1)? });
    store.with(|db| db.prepare(sql)?.query_map([CallContext::current().tenant()], sale)?.collect())
}
