//! Settings inside an application's own configuration.

use serde::Deserialize;
use serde_json::json;
use workload::Settings;

use crate::support::*;

#[derive(Debug, Deserialize)]
struct Application {
    port: u16,
    #[serde(default)]
    limits: Settings,
}

#[test]
fn settings_fit_into_another_file() {
    for (limits, expected) in
        [("", (2, 8)), ("[limits.pipeline.Reports]\nmax_concurrent = 5", (5, 8))]
    {
        let application: Application = toml::from_str(&format!("port = 80\n{limits}")).unwrap();
        assert_eq!(application.port, 80);
        assert_eq!(capacity(&builder().settings(application.limits).build().unwrap()), expected);
    }
}

#[test]
fn json_retunes_a_manager_and_null_switches_a_limit_off() {
    let change =
        json!({ "pipeline": { "Reports": { "max_queue_depth": 3, "max_latency": null } } });
    let manager = builder().build().unwrap();
    manager.retune(serde_json::from_value(change).unwrap()).unwrap();
    assert_eq!(capacity(&manager), (2, 3));
    assert_eq!(effective(&manager)["pipeline"]["Reports"]["max_latency"].as_str(), Some("none"));
}

#[test]
fn bad_keys_and_values_are_all_named_by_their_paths() {
    let bad = json!({ "pipeline": { "Reports": { "qeue": "Fair", "max_concurrent": null } } });
    let error = serde_json::from_value::<Settings>(bad).unwrap_err().to_string();
    assert!(error.contains("settings.pipeline.Reports.qeue: unknown key"), "{error}");
    assert!(
        error.contains("Reports.max_concurrent: max_concurrent takes a whole number"),
        "{error}"
    );
}

#[test]
fn a_repeated_key_is_refused() {
    let twice = r#"{ "default_lane": "WillBlock", "default_lane": "BestEffort" }"#;
    let error = serde_json::from_str::<Settings>(twice).unwrap_err().to_string();
    assert!(error.contains("\"default_lane\" is there twice"), "{error}");
}

#[test]
fn names_are_checked_where_the_settings_are_applied() {
    let settings = serde_json::from_value(json!({ "pipeline": { "Report": {} } })).unwrap();
    let expected = "settings.pipeline.Report: no pipeline is named \"Report\"";
    assert_problems(builder().settings(settings).build(), &[expected]);
}
