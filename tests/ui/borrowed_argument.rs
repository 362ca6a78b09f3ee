use std::borrow::Cow;

use workload::{pipeline_config, static_workload};

#[pipeline_config(default)]
struct Api;

#[static_workload]
fn reference(text: &str) -> usize {
    text.len()
}

#[static_workload]
fn nested(id: u8, texts: Vec<&mut String>) -> impl Copy {
    (id, texts.len())
}

#[static_workload]
fn lifetime(text: Cow<'_, str>) -> usize {
    text.len()
}

fn main() {
    reference("a").wait().unwrap();
}
