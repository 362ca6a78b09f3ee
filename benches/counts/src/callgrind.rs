//! Runs a case under callgrind, and reads what that has counted between two marks.

use std::error::Error;
use std::hint::black_box;
use std::process::{self, Command};
use std::{env, fs};

/// The first argument of the process that runs one case.
pub const CHILD: &str = "--case";
const ALLOCATORS: [&str; 4] = ["malloc", "calloc", "realloc", "posix_memalign"];

/// For one operation, in all threads.
#[derive(Clone, Copy)]
pub struct Counts {
    instructions: f64,
    atomics: f64,
    allocations: f64,
}

impl Counts {
    pub fn heading() -> String {
        format!("{:24}{:>14}{:>14}{:>14}", "case", "instructions", "atomics", "allocations")
    }

    pub fn row(self, name: &str) -> String {
        format!("{name:24}{:14.0}{:14.2}{:14.2}", self.instructions, self.atomics, self.allocations)
    }

    /// If the row is that of this case.
    pub fn of_row(name: &str, row: &str) -> Option<Self> {
        let mut cells = row.strip_prefix(name)?.strip_prefix(' ')?.split_whitespace();
        let mut next = || cells.next()?.parse().ok();
        Some(Self { instructions: next()?, atomics: next()?, allocations: next()? })
    }

    pub fn exceed(self, known: Self, most: impl Fn(f64) -> f64) -> bool {
        self.instructions > most(known.instructions)
            || self.atomics > most(known.atomics)
            || self.allocations > most(known.allocations)
    }
}

// The bodies of the marks differ, or the compiler would make them one function.

#[inline(never)]
fn begin_counting() {
    black_box("begin");
}

#[inline(never)]
fn end_counting() {
    black_box("end");
}

/// A case calls it once.
pub fn counted(body: impl FnOnce()) {
    begin_counting();
    body();
    end_counting();
}

pub fn count(case: &str, operations: usize) -> Result<Counts, Box<dyn Error>> {
    let folder = env::temp_dir().join(format!("workload-counts-{}", process::id()));
    fs::create_dir_all(&folder)?;
    let status = Command::new("valgrind")
        .args(["-q", "--tool=callgrind", "--collect-bus=yes", "--compress-strings=no"])
        .args(["--zero-before=*::begin_counting", "--dump-before=*::end_counting"])
        .arg(format!("--callgrind-out-file={}", folder.join("profile").display()))
        .arg(env::current_exe()?)
        .args([CHILD, case])
        .status();
    let profile = fs::read_to_string(folder.join("profile.1"));
    fs::remove_dir_all(folder)?;
    let status = status.map_err(|error| format!("cannot run valgrind; install it: {error}"))?;
    if !status.success() {
        return Err(format!("the case {case} has failed: {status}").into());
    }
    read(&profile?, operations as f64).ok_or_else(|| "callgrind's profile has no totals".into())
}

/// The format is in valgrind's manual, under "Callgrind Format Specification".
fn read(profile: &str, operations: f64) -> Option<Counts> {
    let each = |count: &str| count.parse::<f64>().ok().map(|it| it / operations);
    let mut totals = profile.lines().find_map(|it| it.strip_prefix("totals: "))?.split(' ');
    let allocations = |(callee, calls): (&str, &str)| {
        callee.strip_prefix("cfn=").filter(|name| ALLOCATORS.contains(name))?;
        each(calls.strip_prefix("calls=")?.split(' ').next()?)
    };
    let pairs = profile.lines().zip(profile.lines().skip(1));
    Some(Counts {
        instructions: each(totals.next()?)?,
        // Zeros at the end of a line are left out.
        atomics: totals.next().map_or(Some(0.0), each)?,
        allocations: pairs.filter_map(allocations).fold(0.0, |sum, it| sum + it),
    })
}
