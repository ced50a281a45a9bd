//! Suites that run on a simulated runtime, once for each release of its vendor's headers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use libtest_mimic::Trial;

use crate::{completion, missing, output};

const COMPILE_LIMIT: Duration = Duration::from_secs(300);

/// A case, which is given the simulator.
pub type Body<S> = fn(&S) -> Result<()>;
type Build<S> = dyn Fn(&Path) -> Result<S> + Send + Sync;

/// Lists a module's cases as `CASES`. The suite's root names their argument's type `Simulator`.
#[macro_export]
#[expect(clippy::crate_in_macro_def, reason = "the type is the caller's")]
macro_rules! cases {
    ($($body:ident),+ $(,)?) => {
        pub const CASES: &[(&str, $crate::Body<crate::Simulator>)] =
            &[$((concat!(module_path!(), "::", stringify!($body)), $body)),+];
    };
}

/// A release of the headers, and the simulator that the first case to need it builds from them.
pub struct Release<S> {
    name: String,
    headers: Option<PathBuf>,
    build: Box<Build<S>>,
    simulator: OnceLock<Result<S>>,
}

impl<S: Send + Sync + 'static> Release<S> {
    /// Without headers its cases are skipped, or with `CI=true` fail.
    pub fn new(
        name: impl ToString,
        headers: Option<PathBuf>,
        build: impl Fn(&Path) -> Result<S> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (name, build) = (name.to_string(), Box::new(build));
        Arc::new(Self { name, headers, build, simulator: OnceLock::new() })
    }

    /// A case on this release.
    pub fn trial(self: &Arc<Self>, name: &str, body: Body<S>) -> Trial {
        let release = self.clone();
        let name = format!("{name}/{}", self.name);
        Trial::ignorable_test(name, move || completion(release.run(body)))
    }

    fn run(&self, body: Body<S>) -> Result<()> {
        let reason = "the vendor's headers are missing; `cargo xtask test` installs them";
        let headers = self.headers.as_ref().ok_or_else(|| missing(reason))?;
        let simulator = self.simulator.get_or_init(|| (self.build)(headers));
        simulator.as_ref().map_err(|error| anyhow!("{error:#}")).and_then(body)
    }
}

/// Runs a compiler on files under `root`, where a folder stands for its C and C++ files.
pub fn compile(
    compiler: &mut Command,
    root: &Path,
    sources: &[&str],
    flags: &[&str],
) -> Result<()> {
    for source in sources.iter().map(|source| root.join(source)) {
        if source.is_file() {
            compiler.arg(source);
            continue;
        }
        for entry in fs::read_dir(source)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "c" || extension == "cpp") {
                compiler.arg(path);
            }
        }
    }
    output(compiler.args(flags), COMPILE_LIMIT).map(drop)
}
