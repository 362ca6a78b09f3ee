use workload::{pipeline_config, static_workload};

#[pipeline_config(default)]
struct Api;

struct ApiError;

#[static_workload(map_err)]
async fn no_result() {}

#[static_workload(map_err)]
async fn not_a_result() -> u8 {
    1
}

#[static_workload(map_err)]
async fn no_conversion() -> Result<u8, ApiError> {
    Ok(1)
}

#[static_workload(map_err = |_| ApiError)]
async fn closure() -> Result<u8, ApiError> {
    Ok(1)
}

async fn _caller() -> Result<u8, ApiError> {
    closure().await
}

fn main() {}
