//! Builds `fixtures/user` as a user would: a workspace of its own, with no lock file.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{fs, io};

const REPORT: &str = "\
double: 42
storage: limit 6, submitted 3
Exports: submitted 1
generic: limit 2
cloned: submitted 0
";

#[test]
fn expansions_pass_strict_lints() {
    cargo(&["clippy", "--workspace"]);
}

#[test]
fn a_linked_crate_registers_its_items() {
    assert_eq!(cargo(&["run"]), REPORT);
}

#[test]
fn registrations_survive_fat_lto() {
    // The last crate's level decides what the link removes, so the others can stay unoptimised.
    let lto = "--config=profile.dev.lto='fat'";
    let optimised = "--config=profile.dev.package.app.opt-level=1";
    assert_eq!(cargo(&["run", lto, optimised]), REPORT);
}

/// Runs cargo in the copy, whose crates deny warnings, and returns the standard output.
fn cargo(arguments: &[&str]) -> String {
    // One at a time, since each build replaces the binary that another would run.
    static COPY: LazyLock<Mutex<PathBuf>> = LazyLock::new(|| Mutex::new(copy_fixture().unwrap()));
    let copy = COPY.lock().unwrap_or_else(PoisonError::into_inner);
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .arg("--quiet")
        .current_dir(&*copy)
        .env("CARGO_TARGET_DIR", copy.with_file_name("user-target"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn copy_fixture() -> io::Result<PathBuf> {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join("user");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    copy_folder(&tests.join("fixtures/user"), &copy)?;

    let manifest = copy.join("Cargo.toml");
    let workload = format!("{:?}", tests.with_file_name("workload"));
    fs::write(
        &manifest,
        fs::read_to_string(&manifest)?.replace("\"../../../workload\"", &workload),
    )?;
    Ok(copy)
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let (entry, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        if name == "target" || name == "Cargo.lock" {
            continue;
        }
        if entry.is_dir() {
            copy_folder(&entry, &to.join(name))?;
        } else {
            fs::copy(&entry, to.join(name))?;
        }
    }
    Ok(())
}
