//! Cases, and how they become tests.

use std::env;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use gpulap_harness::{Finished, PRODUCTS, Products, Skip, attempt, completion};
use libtest_mimic::Trial;

use crate::test::Test;

pub const CASE_FLAG: &str = "--case";
/// A case that takes longer has hung.
pub const WATCHDOG: Duration = Duration::from_secs(120);
const SKIPPED: u8 = 77;
/// The runtime prints this before each validation error, even while a device is being closed.
const VALIDATION_PREFIX: &str = "validation error:";

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub body: fn(&Test) -> Result<()>,
    /// Whether the case needs the workspace's programs, whose build the watchdog must not time.
    pub needs_products: bool,
}

/// Lists a module's cases.
macro_rules! cases {
    (@names $needs_products:literal $($body:ident),+) => {
        pub const CASES: &[$crate::case::Case] = &[$($crate::case::Case {
            name: concat!(module_path!(), "::", stringify!($body))
                .split_at("gpulap_conformance::cases::".len())
                .1,
            body: $body,
            needs_products: $needs_products,
        }),+];
    };
    (with products: $($body:ident),+ $(,)?) => { cases!(@names true $($body),+); };
    ($($body:ident),+ $(,)?) => { cases!(@names false $($body),+); };
}
pub(crate) use cases;

impl Case {
    pub fn trial(self, uri: String) -> Trial {
        let name = format!("{}/{uri}", self.name);
        Trial::ignorable_test(name, move || completion(self.run_in_child_process(&uri)))
    }

    pub fn run_here(self, uri: &str) -> ExitCode {
        let run = |test: Test| (self.body)(&test).and_then(|()| test.finish());
        let Err(error) = Test::new(self.name, uri).and_then(run) else { return ExitCode::SUCCESS };
        if let Some(skip) = error.downcast_ref::<Skip>() {
            println!("{skip}");
            return SKIPPED.into();
        }
        eprintln!("{error:?}");
        ExitCode::FAILURE
    }

    fn run_in_child_process(self, uri: &str) -> Result<()> {
        let mut command = command(self.name, uri)?;
        if self.needs_products {
            command.env(Products::PREBUILT, PRODUCTS.folder());
        }
        let finished = attempt(&mut command, WATCHDOG)?;
        ensure!(
            finished.status.code() != Some(SKIPPED.into()),
            Skip(finished.stdout.trim().into())
        );
        ensure_clean(&finished)
    }
}

/// Returns the command that runs one case in a process of its own.
pub fn command(name: &str, uri: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args([CASE_FLAG, name, uri]);
    // Newer validation layers otherwise overlook what kernels read and write.
    command.env("VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "true");
    Ok(command)
}

/// Runs a process that a case has made with [`Test::again`], and checks that it ends cleanly.
pub fn run_cleanly(command: &mut Command) -> Result<()> {
    ensure_clean(&attempt(command, WATCHDOG / 2)?)
}

/// Checks that a case's process succeeded, and that validation found nothing.
pub fn ensure_clean(Finished { status, stderr, .. }: &Finished) -> Result<()> {
    const MOST_LINES: usize = 5;
    let (findings, rest): (Vec<_>, Vec<_>) =
        stderr.lines().partition(|line| line.starts_with(VALIDATION_PREFIX));
    if !findings.is_empty() {
        let first = findings[..findings.len().min(MOST_LINES)].join("\n");
        bail!("validation found {} errors:\n{first}\n{}", findings.len(), rest.join("\n"));
    }
    ensure!(status.success(), "{status}\n{stderr}");
    Ok(())
}
