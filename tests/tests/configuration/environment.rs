//! `WORKLOAD_*` variables.

use workload::Lane;

use crate::support::*;

#[test]
fn a_name_is_found_in_any_case_and_punctuation() {
    for name in
        ["PARTNER_CALLS", "PARTNERCALLS", "PartnerCalls", "CONFIGURATION_SUPPORT_PARTNER_CALLS"]
    {
        let variable = format!("WORKLOAD_PIPELINE_{name}_MAX_CONCURRENT");
        let manager = from_variables(&[(&variable, " 7\r")]).unwrap();
        assert_eq!(manager.pipeline::<PartnerCalls>().stats().limit, 7, "{name}");
    }
}

#[test]
fn a_name_that_then_fits_two_items_is_refused() {
    let built = builder()
        .add_pipeline("partner-calls", |it| it)
        .environment([("WORKLOAD_PIPELINE_PARTNER_CALLS_MAX_CONCURRENT", "7")]);
    assert_problems(built.build(), &["is ambiguous"]);
}

#[test]
fn variables_add_pipelines_workloads_and_mappings() {
    let manager = from_variables(&[
        ("WORKLOAD_ADD_PIPELINE_BULK_MAIL_LANE", "cpu_intense"),
        ("WORKLOAD_ADD_PIPELINE_BULK_MAIL_ROUTES", "/mail, GET /post,"),
        ("WORKLOAD_ADD_WORKLOAD_DIGEST_PIPELINE", "bulk_mail"),
        ("WORKLOAD_ADD_WORKLOAD_DIGEST_KEYS", r#"["a,b", "c"]"#),
        ("WORKLOAD_UNMAP_KEYS", "nightly"),
    ])
    .unwrap();
    assert_eq!(manager.workload_named("digest").unwrap().lane(), Lane::CpuIntense);
    for name in ["/mail", "/post", "a,b", "c"] {
        assert_eq!(destination(&manager, name).unwrap(), "bulk_mail", "{name}");
    }
    assert_eq!(destination(&manager, "nightly").unwrap(), "PartnerCalls");
}

#[test]
fn a_variable_adds_no_twin_in_another_spelling() {
    let file = File::new("[add_pipeline.Bulk-Mail]\n[add_pipeline.Other]");
    let variable = [("WORKLOAD_ADD_PIPELINE_BULK_MAIL_ROUTES", "/mail")];
    let manager = file.builder().environment(variable).build().unwrap();
    assert_eq!(destination(&manager, "/mail").unwrap(), "Bulk-Mail");
    file.write("[add_pipeline.Other]\n[add_pipeline.Bulk-Mail]");
    manager.reload().unwrap();
    assert_eq!(destination(&manager, "/mail").unwrap(), "Bulk-Mail");

    let twins = file.builder().add_pipeline("BulkMail", |it| it).environment(variable);
    assert_problems(twins.build(), &["is ambiguous"]);
    let annotated = from_variables(&[("WORKLOAD_ADD_PIPELINE_REPORTS_ROUTES", "/mail")]);
    assert_problems(annotated, &["cannot add the pipeline \"reports\": it exists"]);
}

#[test]
fn workload_config_takes_the_place_of_the_builders_file() {
    let ours = File::new("pipeline.Reports.max_concurrent = 3");
    let theirs = File::new("pipeline.Reports.max_queue_depth = 4");
    let builder = ours.builder().environment([("WORKLOAD_CONFIG", theirs.path())]);
    assert_eq!(capacity(&builder.build().unwrap()), (2, 4));
}

#[test]
fn empty_variables_and_those_of_other_software_are_ignored() {
    let manager = from_variables(&[
        ("WORKLOAD_CONFIG", ""),
        ("WORKLOAD_PIPELINE_REPORTS_MAX_CONCURRENT", "\r"),
        ("WORKLOAD_IDENTITY_POOL", "pool"),
        ("WORKLOAD_SERVICE_PORT", "80"),
        ("WORKLOAD_NAME", "shop"),
        ("WORKLOAD_API_KEYS", "a,b"),
        ("WORKLOAD_SQS_QUEUE", "orders"),
        ("WORKLOAD_SQS_REPORTS_QUEUE", "reports"),
        ("WORKLOAD_JOB_PRIORITY", "high"),
        ("WORKLOAD_REPORTS_PRIORITY", "high"),
        ("WORKLOAD_CONFIG_DIR", "/etc"),
        ("PIPELINE_REPORTS_MAX_CONCURRENT", "9"),
    ]);
    assert_eq!(capacity(&manager.unwrap()), (2, 8));
}

#[test]
fn quotes_that_an_env_file_left_make_no_difference() {
    let file = File::new("pipeline.Reports.core_threads = 2");
    let path = file.path();
    let plain = [
        ("WORKLOAD_CONFIG", path.to_str().unwrap()),
        ("WORKLOAD_DEFAULT_LANE", ""),
        ("WORKLOAD_LANE_WILL_BLOCK_STACK_SIZE", "1e+06"),
        ("WORKLOAD_PIPELINE_REPORTS_DEFAULT", "true"),
        ("WORKLOAD_PIPELINE_REPORTS_DESCRIPTION", "For the board"),
        ("WORKLOAD_PIPELINE_REPORTS_KEYS", "weekly"),
        ("WORKLOAD_PIPELINE_REPORTS_MAX_CONCURRENT", "7"),
        ("WORKLOAD_PIPELINE_REPORTS_MAX_LATENCY", "1m 30s"),
        ("WORKLOAD_PIPELINE_REPORTS_QUEUE", "Fair"),
        ("WORKLOAD_PIPELINE_REPORTS_ROUTES", "GET /a, /b"),
        ("WORKLOAD_WORKLOAD_QUOTE_PIPELINE", "Reports"),
    ];
    let expected = from_variables(&plain).unwrap().effective_config();
    for (before, after) in [("\"", "\""), ("'", "'"), (" \"", "\"\r")] {
        let quoted = plain.map(|(name, value)| (name, format!("{before}{value}{after}")));
        let manager = builder().environment(quoted).build().unwrap();
        assert_eq!(manager.effective_config(), expected, "{before}");
    }
}

#[test]
fn a_list_may_have_quotes_around_it_or_its_items() {
    let keys = |written| {
        let manager = from_variables(&[("WORKLOAD_PIPELINE_PARTNER_CALLS_KEYS", written)]).unwrap();
        effective(&manager)["pipeline"]["PartnerCalls"]["keys"].to_string()
    };
    let whole = [r#""a, b""#, r#"'["a", "b"]'"#, r#""[\"a\", \"b\"]""#, r#""["a", "b"]""#];
    for written in whole.into_iter().chain([r#""a", "b""#, "'a','b'", r#"a, "b""#]) {
        assert_eq!(keys(written), r#"["a", "b"]"#, "{written}");
    }
    assert_eq!(keys("it's, 5'"), r#"["it's", "5'"]"#);
}

#[test]
fn the_variables_of_a_kubernetes_service_are_ignored() {
    let ends = "SERVICE_HOST SERVICE_PORT SERVICE_PORT_HTTP SERVICE_PORT_QUEUE PORT PORT_80_TCP \
                PORT_80_TCP_PROTO PORT_80_TCP_PORT PORT_80_TCP_ADDR PORT_53_UDP PORT_9_SCTP_ADDR";
    for service in ["PIPELINE", "PIPELINE_REPORTS", "LANE", "WORKLOAD", "ADD_PIPELINE_X", "CONFIG"]
    {
        let variables =
            ends.split(' ').map(|end| (format!("WORKLOAD_{service}_{end}"), "10.0.0.1"));
        assert_eq!(capacity(&builder().environment(variables).build().unwrap()), (2, 8));
    }
}

#[test]
fn an_item_may_be_named_like_a_part_of_those() {
    for name in ["port", "port_80_tcp", "my_service_port"] {
        let variable = format!("WORKLOAD_ADD_PIPELINE_{}_MAX_CONCURRENT", name.to_uppercase());
        let manager = from_variables(&[(&variable, "7")]).unwrap();
        assert_eq!(manager.pipeline_named(name).unwrap().stats().limit, 7);
    }
}

#[test]
fn a_slip_is_named_with_its_variable() {
    for (name, value, expected) in [
        ("PIPELINE_REPORTS_MAX_CONCURENT", "2", "the nearest is \"max_concurrent\""),
        ("PIPELINE_REPORTS_MAX_THREADS", "2", "the limit is \"max_concurrent\""),
        ("PIPELINE_REPROTS_QUEUE", "Fair", "the nearest is \"Reports\""),
        ("PIPELINE_REPORTS_QUEUE", "Fare", "the nearest is \"Fair\""),
        ("PIPELINE_REPORTS_KEYS", "[a, b]", "a list is written"),
        ("PIPELINE_QUEUE", "Fair", "does not end in a name and an option"),
        ("LANE_CPU_INTENS_NICE", "1", "the nearest is \"CpuIntense\""),
        ("PIPELINES_REPORTS_QUEUE", "Fair", "unknown variable"),
        ("REPORTS_MAX_CONCURRENT", "2", "unknown variable"),
        ("RENDER_MAX_CONCURRENT", "2", "WORKLOAD_WORKLOAD_<NAME>_<OPTION>"),
        ("DEFAULT_LAIN", "WillBlock", "unknown variable"),
        ("WILL_BLOCK_NICE", "1", "unknown variable"),
        ("CONFIG_FILE", "workload.toml", "unknown variable"),
        ("CONFIG_PATH", "workload.toml", "unknown variable"),
    ] {
        let variable = format!("WORKLOAD_{name}");
        let built = from_variables(&[(&variable, value)]);
        assert_problems(built.clone(), &[&format!("${variable}: ")]);
        assert_problems(built, &[expected]);
    }
}

#[test]
fn a_slip_may_name_an_item_that_any_source_adds() {
    let file = File::new("[add_pipeline.Mail]");
    let built = file.builder().add_workload("job", |it| it).environment([
        ("WORKLOAD_ADD_PIPELINE_SQS_CORE_THREADS", "1"),
        ("WORKLOAD_JOB_PRIORITY", "1"),
        ("WORKLOAD_MAIL_QUEUE", "Fair"),
        ("WORKLOAD_SQS_QUEUE", "Fair"),
    ]);
    assert_problems(built.build(), &["unknown variable"; 3]);
}

#[cfg(unix)]
#[test]
fn a_value_that_is_not_text_matters_only_in_a_variable_of_ours() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let built = |name| builder().environment([(name, OsStr::from_bytes(b"\xff"))]).build();
    assert_problems(built("WORKLOAD_DEFAULT_LANE"), &["not Unicode"]);
    assert!(built("WORKLOAD_IDENTITY").is_ok());
}
