//! Logins. Argon2 is slow on purpose, so a flood of them must not take every core.

use argon2::Argon2;
use argon2::password_hash::PasswordVerifier;
use argon2::password_hash::phc::PasswordHash;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use rusqlite::OptionalExtension;
use serde::Deserialize;
use workload::{pipeline_config, static_workload};

use crate::database::{Database, Store};
use crate::failure::Failure;

#[pipeline_config(description = "Argon2 checks", lane = CpuIntense, max_latency = "1s")]
struct Passwords;

#[derive(Deserialize)]
pub struct Credentials {
    user: String,
    password: String,
}

pub async fn login(
    State(store): State<Store>,
    Json(Credentials { user, password }): Json<Credentials>,
) -> Result<StatusCode, Failure> {
    let hash = find_user(store, user).await??.ok_or(Failure::WrongPassword)?;
    let is_right = check_password(password, hash).await?;
    is_right.then_some(StatusCode::NO_CONTENT).ok_or(Failure::WrongPassword)
}

#[static_workload(pipeline = Database, weight = 4)]
fn find_user(store: Store, user: String) -> rusqlite::Result<Option<String>> {
    let sql = "SELECT password_hash FROM users WHERE name = ?1";
    store.with(|db| db.query_row(sql, [user], |row| row.get(0)).optional())
}

/// With the route here, the layer turns a login away before its user is even looked up.
#[static_workload(pipeline = Passwords, routes = ["POST /login"])]
fn check_password(password: String, hash: String) -> bool {
    let verify = |hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok();
    PasswordHash::new(&hash).is_ok_and(verify)
}
