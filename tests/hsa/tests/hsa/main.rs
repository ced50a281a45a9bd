//! HSA programs with known work, recorded by the real `gpulap` on the simulated runtime.
//!
//! The programs are in `programs/scenarios`. Every case runs once for each layout of the API table.

mod dispatches;
mod faults;
mod lifetimes;
mod loading;
mod memory;
mod options;
mod releases;
mod signals;
mod stacks;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use gpulap_harness::Release;
use gpulap_hsa_tests::{ROCM_6_HEADERS, SYSTEM_HEADERS, Simulator};
use libtest_mimic::Arguments;

fn release(name: &str, headers: Option<PathBuf>) -> Arc<Release<Simulator>> {
    let headers = headers.filter(|folder| folder.join("hsa_api_trace.h").exists());
    Release::new(name, headers, Simulator::build)
}

fn main() -> ExitCode {
    let system = release("system", Some(SYSTEM_HEADERS.into()));
    let rocm_6 = release("6.3", env::var_os(ROCM_6_HEADERS).map(PathBuf::from));
    let cases = [
        dispatches::CASES,
        faults::CASES,
        lifetimes::CASES,
        loading::CASES,
        memory::CASES,
        options::CASES,
        signals::CASES,
        stacks::CASES,
    ];
    let mut trials = Vec::new();
    for (name, body) in cases.concat() {
        trials.extend([system.trial(name, body), rocm_6.trial(name, body)]);
    }
    trials.extend(releases::CASES.iter().map(|&(name, body)| rocm_6.trial(name, body)));
    trials.push(system.trial("hsa::releases::rocm_5_5", releases::rocm_5_5));
    let has_gpu = std::path::Path::new("/dev/kfd").exists();
    let real = system.trial("hsa::loading::real_runtime_without_a_gpu", loading::without_a_gpu);
    trials.push(real.with_ignored_flag(has_gpu));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
