//! Prints the SHA-256 of every file under a folder, in the format of `sha256sum`:
//! `cargo run --release --example hash_folder -- FOLDER`.
//!
//! The walk is much faster than the hashing. `when_full = Block` makes it wait, so memory stays
//! flat however many files there are, and none is refused. Links are not followed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, SyncSender};
use std::{env, thread};

use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;
use workload::pipeline_config;

/// `CpuIntense` runs one closure per CPU, at a priority that leaves the machine responsive.
#[pipeline_config(lane = CpuIntense, max_queue_depth = 256, when_full = Block)]
struct Hashing;

type Hashed = (PathBuf, io::Result<String>);

fn main() -> ExitCode {
    let folder = PathBuf::from(env::args_os().nth(1).unwrap_or_else(|| ".".into()));
    let progress = ProgressBar::new(0);
    // Bounded too, so that a slow reader of the output holds back the hashing.
    let (sender, results) = mpsc::sync_channel(256);
    let found = progress.clone();
    thread::spawn(move || submit_all(&folder, &found, &sender));

    let (mut hashed, mut failed) = (0_u64, 0_u64);
    for (path, result) in results {
        progress.inc(1);
        match result {
            Ok(digest) => {
                hashed += 1;
                let line = line(&digest, &path);
                if let Err(error) = progress.suspend(|| io::stdout().write_all(&line)) {
                    progress.finish_and_clear();
                    eprintln!("cannot write the output: {error}");
                    return ExitCode::FAILURE;
                }
            }
            Err(error) => {
                failed += 1;
                progress.suspend(|| eprintln!("cannot hash {path:?}: {error}"));
            }
        }
    }
    progress.finish_and_clear();
    eprintln!("{hashed} hashed, {failed} failed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Sends exactly one result for each file, and for each folder that cannot be listed.
fn submit_all(folder: &Path, progress: &ProgressBar, results: &SyncSender<Hashed>) {
    let hashing = workload::manager().pipeline::<Hashing>();
    for entry in WalkDir::new(folder) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                progress.inc_length(1);
                let (path, results) = (entry.into_path(), results.clone());
                let (failed_path, failures) = (path.clone(), results.clone());
                hashing.execute(
                    move |error| drop(failures.send((failed_path, Err(io::Error::other(error))))),
                    move || drop(results.send((path.clone(), sha256(&path)))),
                );
            }
            Ok(_) => {}
            Err(error) => {
                progress.inc_length(1);
                let path = error.path().unwrap_or(folder).to_owned();
                let cause = error.into_io_error().expect("only a followed link can make a loop");
                drop(results.send((path, Err(cause))));
            }
        }
    }
}

fn sha256(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(64 * 1024, File::open(path)?);
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

/// A name may hold any byte. A leading backslash says that it has been escaped.
fn line(digest: &str, path: &Path) -> Vec<u8> {
    let name = path.as_os_str().as_encoded_bytes();
    let escape = |byte: &u8| match byte {
        b'\\' | b'\n' | b'\r' => byte.escape_ascii().collect(),
        _ => vec![*byte],
    };
    let escaped: Vec<u8> = name.iter().flat_map(escape).collect();
    let mark = if escaped == name { "" } else { "\\" };
    [mark.as_bytes(), digest.as_bytes(), b"  ", &escaped, b"\n"].concat()
}
