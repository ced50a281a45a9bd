//! CUDA programs with known work, recorded by the real `gpulap` on the mock driver and CUPTI.
//!
//! The programs are in `programs/scenarios`. Every case runs once for each major version of CUDA,
//! and those that depend on the version also on the oldest and the newest.

mod capture;
mod counters;
mod explain;
mod hint;
mod kernels;
mod labels;
mod lifetimes;
mod loading;
mod memory;
mod options;
mod own_cupti;
mod package;
mod stacks;
mod steps;
mod triton;
mod versions;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use gpulap_cuda_tests::{Mocks, RELEASES, Version};
use gpulap_harness::Release;
use libtest_mimic::Arguments;

type Simulator = Mocks;

fn main() -> ExitCode {
    let of_every_version = [kernels::CASES, memory::CASES, versions::CASES].concat();
    let of_major_versions = [
        counters::CASES,
        hint::CASES,
        labels::CASES,
        lifetimes::CASES,
        loading::CASES,
        options::CASES,
        own_cupti::CASES,
        stacks::CASES,
    ]
    .concat();
    // A real toolkit's CUPTI would be found where these cases need there to be none.
    let has_toolkit = Path::new("/usr/local/cuda").exists();
    let mut trials = Vec::new();
    for (version, variable) in RELEASES {
        let headers = env::var_os(variable).map(PathBuf::from);
        let headers = headers.filter(|folder| folder.join("cupti.h").exists());
        let release = Release::new(version, headers, move |headers| Mocks::build(headers, version));
        let trial = |&(name, body): &(&str, _)| release.trial(name, body);
        trials.extend(of_every_version.iter().map(trial));
        if version == Version(13, 0) {
            trials.extend(
                [capture::CASES, explain::CASES, package::CASES, steps::CASES, triton::CASES]
                    .concat()
                    .iter()
                    .map(trial),
            );
        }
        if !matches!(version, Version(12, 9) | Version(13, 0)) {
            continue;
        }
        trials.extend(of_major_versions.iter().map(trial));
        let others = loading::without_a_toolkit::CASES.iter().map(trial);
        trials.extend(others.map(|trial| trial.with_ignored_flag(has_toolkit)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
