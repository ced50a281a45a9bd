//! Cases, and how they become tests.

use std::process::{Command, ExitCode};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Result, bail, ensure};
use gpulap_harness::{Finished, Products, Profile, Running};
use libtest_mimic::{Completion, Trial};

use crate::test::Test;

pub const CASE_FLAG: &str = "--case";
/// A case that takes longer has hung.
pub const WATCHDOG: Duration = Duration::from_secs(120);
const SKIPPED: u8 = 77;
/// The runtime prints this before each validation error, even while a device is being closed.
const VALIDATION_PREFIX: &str = "validation error:";

pub static PRODUCTS: LazyLock<Products> =
    LazyLock::new(|| Products::build(Profile::Debug).expect("the workspace builds"));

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

/// The reason why a case cannot run here.
#[derive(Debug)]
pub struct Skip(pub String);

impl Case {
    pub fn trial(self, uri: String) -> Trial {
        Trial::ignorable_test(format!("{}/{uri}", self.name), move || {
            self.run_in_child_process(&uri).map_err(|error| format!("{error:#}").into())
        })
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

    fn run_in_child_process(self, uri: &str) -> Result<Completion> {
        let mut command = command(self.name, uri)?;
        if self.needs_products {
            command.env(Products::PREBUILT, PRODUCTS.folder());
        }
        let finished = Running::start(&mut command)?.finish(WATCHDOG)?;
        if finished.status.code() == Some(SKIPPED.into()) {
            return Ok(Completion::ignored_with(finished.stdout.trim()));
        }
        ensure_clean(&finished).map(|()| Completion::Completed)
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

impl fmt::Display for Skip {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Skip {}
