use workload::static_workload;

#[static_workload]
#[track_caller]
fn below() {}

#[cfg_attr(true, track_caller)]
#[static_workload]
fn above() {}

fn main() {}
