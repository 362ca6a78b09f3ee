//! Changing a running manager through its file.

use std::fs;

use workload::Settings;

use crate::support::*;

#[test]
fn a_setting_that_leaves_the_file_goes_back_to_the_programs() {
    let file = File::new("[pipeline.Reports]\nmax_concurrent = 5\nkeys = ['weekly']");
    let manager = file.builder().build().unwrap();
    file.write("[pipeline.Reports]\nmax_queue_depth = 3");
    assert_eq!(capacity(&manager), (5, 8));
    manager.reload().unwrap();
    assert_eq!(capacity(&manager), (2, 3));
    assert_eq!(destination(&manager, "weekly").unwrap(), "PartnerCalls");
}

#[test]
fn variables_and_retuning_still_outrank_it() {
    let file = File::new("");
    let variable = [("WORKLOAD_PIPELINE_REPORTS_MAX_CONCURRENT", "5")];
    let manager = file.builder().environment(variable).build().unwrap();
    manager.retune(Settings::new().pipeline("Reports", |it| it.max_queue_depth(6))).unwrap();
    file.write("[pipeline.Reports]\nmax_concurrent = 3\nmax_queue_depth = 3");
    manager.reload().unwrap();
    assert_eq!(capacity(&manager), (5, 6));
    manager.undo_retuning().unwrap();
    assert_eq!(capacity(&manager), (5, 3));
}

#[test]
fn a_file_that_is_bad_empty_or_gone_changes_nothing() {
    let file = File::new("[pipeline.Reports]\nmax_concurrent = 5");
    let manager = file.builder().build().unwrap();
    for (text, expected) in [
        (
            "[pipeline.Reports]\nmax_concurrent = 6\nqueue = 'Fair'",
            ":3: queue of pipeline \"Reports\" cannot change",
        ),
        ("[pipeline.Reports]\nmax_concurrent = 6\nmax_latency = 1", ":3: max_latency takes"),
        ("[pipeline.Reports]\nmax_concur", ":2: this is not valid TOML"),
        ("\n", "the file is empty"),
        ("", "the file is empty"),
    ] {
        file.write(text);
        assert_problems(manager.reload(), &[expected]);
    }
    fs::remove_file(file.path()).unwrap();
    assert_problems(manager.reload(), &["cannot read the configuration file"]);
    assert_eq!(capacity(&manager), (5, 8));

    file.write("# Nothing, on purpose.");
    manager.reload().unwrap();
    assert_eq!(capacity(&manager), (2, 8));
}

#[test]
fn added_items_may_change_places_but_not_come_or_go() {
    let table = |name, limit| format!("[add_pipeline.{name}]\nmax_concurrent = {limit}\n");
    let file = File::new(table("A", 1) + &table("B", 2));
    let manager = file.builder().build().unwrap();
    let handles = ["A", "B"].map(|name| manager.pipeline_named(name).unwrap());
    file.write(table("B", 4) + &table("A", 3));
    manager.reload().unwrap();
    assert_eq!(handles.each_ref().map(|it| it.stats().limit), [3, 4]);

    file.write(table("C", 5) + &table("B", 6));
    assert_problems(manager.reload(), &["\"C\" cannot be added", "\"A\" cannot be removed"]);
    assert_eq!(handles.each_ref().map(|it| it.stats().limit), [3, 4]);
}

#[test]
fn a_manager_without_a_file_says_how_to_name_one() {
    assert_problems(builder().build().unwrap().reload(), &["there is no file to reload"]);
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_afresh() {
    let [old, new] =
        [3, 4].map(|limit| File::new(format!("pipeline.Reports.max_concurrent = {limit}")));
    let link = old.folder.path().join("link");
    std::os::unix::fs::symlink(old.path(), &link).unwrap();
    let manager = builder().config_file(&link).build().unwrap();
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(new.path(), &link).unwrap();
    manager.reload().unwrap();
    assert_eq!(capacity(&manager), (4, 8));
}
