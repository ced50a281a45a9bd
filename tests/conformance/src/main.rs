//! The conformance suite of the compute runtime. Every driver runs every case.
//!
//! Each case has a process of its own, so that a hang or a crash fails only that one. This binary
//! runs itself as `gpulap-conformance --case CASE URI`, which also works by hand.

mod case;
mod cases;
mod checks;
mod cuda_kernels;
mod heap;
mod kernels;
mod test;

use std::env;
use std::process::ExitCode;

use libtest_mimic::Arguments;

use crate::case::CASE_FLAG;

/// The URIs to test, with spaces between them. The default is each driver's best device.
const DEVICES: &str = "GPULAP_DEVICES";

fn main() -> ExitCode {
    let cases = cases::all();
    if let [_, flag, name, uri] = &env::args().collect::<Vec<_>>()[..]
        && flag == CASE_FLAG
    {
        let Some(case) = cases.iter().find(|case| case.name == name) else {
            eprintln!("there is no case {name}");
            return ExitCode::FAILURE;
        };
        return case.run_here(uri);
    }
    let uris: Vec<String> = match env::var(DEVICES) {
        Ok(list) if !list.trim().is_empty() => list.split_whitespace().map(Into::into).collect(),
        _ => {
            // The other drivers have a software device, which CI installs.
            let is_expected = |it: &gpulap::Driver| it.name != "cuda" || it.devices.is_ok();
            gpulap::drivers().into_iter().filter(is_expected).map(|it| it.name.into()).collect()
        }
    };
    let trials = uris.iter().flat_map(|uri| cases.iter().map(|case| case.trial(uri.clone())));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
