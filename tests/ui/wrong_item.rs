use workload::{pipeline_config, static_workload, workload_mapping};

#[pipeline_config]
struct Api;

#[pipeline_config]
pub fn function() {}

struct Service;

#[static_workload(pipeline = Api)]
impl Service {
    fn method() {}
}

#[workload_mapping(pipeline = Api, keys = ["a"])]
mod module {}

trait Store {
    #[static_workload(pipeline = Api)]
    fn load(self);
}

#[static_workload(pipeline = Api)]
const fn constant() {}

#[static_workload(pipeline = Api)]
extern "C" fn foreign() {}

#[static_workload(pipeline = Api)]
fn endless() -> ! {
    loop {}
}

#[static_workload(pipeline = Api)]
#[workload::elastic_workload(pipeline = Api)]
fn twice() {}

#[static_workload(pipeline = Api)]
fn unknown_output(text: &str) -> impl Future + Send {
    std::future::ready(text.len())
}

fn main() {
    function();
    Service::method();
    twice().wait().unwrap()
}
