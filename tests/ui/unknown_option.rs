use workload::{elastic_workload, pipeline_config, static_workload};

#[pipeline_config(max_threads = 4)]
struct OtherLibrarysName;

#[pipeline_config(max_qeue_depth = 4)]
struct Misspelt;

#[pipeline_config(colour = "red")]
struct NothingLikeIt;

#[static_workload(pipeline = Misspelt, queue = Fair)]
fn of_a_pipeline() {}

#[static_workload(pipeline = Misspelt, target_latency = "5ms")]
fn of_an_elastic_workload() {}

#[elastic_workload(pipeline = Misspelt, map_er)]
async fn shaping_the_signature() -> Result<u8, workload::Error> {
    Ok(1)
}

// Every item is still there, as its users expect it.
async fn _caller() -> Result<u8, workload::Error> {
    workload::manager().pipeline::<OtherLibrarysName>().spawn(|| ()).wait()?;
    of_a_pipeline().wait()?;
    shaping_the_signature().await
}

fn main() {}
