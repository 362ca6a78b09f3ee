use workload::{pipeline_config, static_workload, workload_mapping};

#[pipeline_config]
struct Api;

#[workload_mapping(pipeline = Api, routes = ["/fine", "api/reports"])]
struct NoSlash;

#[static_workload(pipeline = Api, routes = ["GET /users/{id"])]
fn unclosed() {}

#[workload_mapping(pipeline = Api, routes = "/api")]
struct NoList;

#[workload_mapping(pipeline = Api, routes = [])]
struct EmptyList;

#[workload_mapping(pipeline = Api, keys = ["a", "b", "a"])]
struct Repeated;

fn main() {}
