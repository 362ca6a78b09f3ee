//! What Cargo makes of the manifests.

use std::process::Command;

use serde_json::Value;

fn version(text: &str) -> Vec<u32> {
    text.split('.').take(2).map(|part| part.parse().unwrap()).collect()
}

#[test]
fn the_readme_names_a_version_of_rust_that_builds_everything_in_the_repository() {
    let (_, rest) = include_str!("../../README.md").split_once("With Rust ").unwrap();
    let stated = version(rest.split(' ').next().unwrap());
    let arguments = ["metadata", "--locked", "--all-features", "--format-version=1"];
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .arg("--filter-platform=host-tuple")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let needed = packages
        .iter()
        .filter_map(|it| Some((version(it["rust_version"].as_str()?), it["name"].as_str())));
    let (newest, name) = needed.max().unwrap();
    assert!(newest <= stated, "{name:?} needs {newest:?}");
}

/// This crate has chosen ring, and has `fleet` on.
#[test]
#[allow(deprecated)]
fn the_fleet_leaves_the_choice_of_a_tls_provider_to_the_application() {
    let builder =
        workload::WorkloadManager::builder().fleet_url("redis://127.0.0.1:1").on_incident(|_| ());
    builder.add_pipeline("p", |p| p.max_concurrent(1).fleet(true)).build().unwrap();
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
    // This panics if the features of rustls name a second provider.
    drop(rustls::ClientConfig::builder());
}
