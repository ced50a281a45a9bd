//! Checks the code for Windows and macOS, from Linux.

mod sysroot;
pub mod wine;
mod wine_root;

use anyhow::Result;
use gpulap_harness::{cargo, is_ci};
use gpulap_tools::cache::Cache;
use gpulap_tools::system::Run;

use self::sysroot::{Need, Sysroot};

const WINDOWS: &str = "x86_64-pc-windows-gnu";
const MACOS: &str = "aarch64-apple-darwin";

/// These packages and their dependencies are all that supports other systems.
const PACKAGES: [&str; 3] =
    ["--package=gpulap-cli", "--package=gpulap-probe", "--package=gpulap-conformance"];

#[derive(clap::Args)]
pub struct Options {
    /// Install a standard library that is missing, as with CI=true.
    #[arg(long)]
    install: bool,
}

pub fn lint(options: &Options) -> Result<()> {
    let sysroot = Sysroot::new(Cache::for_cross()?)?;
    if options.install || is_ci() {
        sysroot.install(&[WINDOWS, MACOS], Need::Check)?;
    }
    // One run for both targets shares the macros and build scripts. No lint needs the probe built.
    let mut clippy = cargo();
    let mut has_target = false;
    clippy.args(["clippy", "--no-default-features"]).args(PACKAGES);
    for target in [WINDOWS, MACOS] {
        if sysroot.add_target(&mut clippy, target, Need::Check) {
            has_target = true;
        } else {
            eprintln!("skipped {target}: its standard library is missing; pass --install");
        }
    }
    if has_target { clippy.args(["--", "-D", "warnings"]).run() } else { Ok(()) }
}
