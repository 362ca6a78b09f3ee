use workload::{pipeline_config, static_workload};

#[pipeline_config(default)]
struct Api;

struct Service(u8);

impl Service {
    #[static_workload]
    fn shared(&self) -> u8 {
        self.0
    }

    #[static_workload(clone_self)]
    fn exclusive(&mut self) {
        self.0 += 1;
    }

    #[static_workload]
    fn pinned(self: std::pin::Pin<&mut Self>) -> u8 {
        self.0
    }

    #[static_workload(clone_self)]
    fn not_clone(&self) -> u8 {
        self.0
    }
}

fn main() {
    Service(1).shared().wait().unwrap();
}
