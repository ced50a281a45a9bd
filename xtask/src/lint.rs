//! Every check that runs no test.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use gpulap_harness::{cargo, workspace_root};
use gpulap_hsa_tests::SYSTEM_HEADERS;
use gpulap_tools::cache::Cache;
use gpulap_tools::system::{self, Run};

use crate::{api, cuda_headers};

/// Without its default features the binary embeds no probe, which no lint needs built.
const EVERY_CRATE: [&str; 2] = ["--workspace", "--no-default-features"];
const CLANG_FORMAT: &str = "clang-format==19.1.7";

pub fn run() -> Result<()> {
    cargo().args(["fmt", "--all", "--check"]).run()?;
    clippy(&[]).run()?;
    api::check()?;
    let mut rustdoc = cargo();
    rustdoc.arg("doc").args(EVERY_CRATE).args(["--no-deps", "--document-private-items"]);
    rustdoc.env("RUSTDOCFLAGS", "-D warnings").run()?;

    let files = in_checkout("git").arg("ls-files").read().context("cannot list git's files")?;
    system::install(&["shellcheck"])?;
    in_checkout("shellcheck").args(files.lines().filter(|file| is_shell_script(file))).run()?;

    check_c(&files)?;

    let node_tools = system::node_tools()?;
    in_checkout(node_tools.join("eslint")).arg("--max-warnings=0").run()?;
    in_checkout(node_tools.join("tsc")).run()?;

    let python = Cache::open()?.python(&["ruff", "mypy"])?;
    let check = |tool: &str, flags: &[&str]| {
        let is_python = |file: &&str| [".py", ".pyi", ".ipynb"].iter().any(|it| file.ends_with(it));
        let is_typed = |file: &&str| file.ends_with(".py") && !file.starts_with("python/tests/");
        let scripts =
            files.lines().filter(|it| if tool == "mypy" { is_typed(it) } else { is_python(it) });
        in_checkout(python.join(tool)).args(flags).args(scripts).run()
    };
    check("ruff", &["check", "--no-cache", "--line-length=100"])?;
    check("ruff", &["format", "--check", "--no-cache", "--line-length=100"])?;
    // The clients' packages may not be installed, and the result must not depend on that.
    let alone = ["--no-site-packages", "--ignore-missing-imports", "--cache-dir=/dev/null"];
    check("mypy", &[&["--strict"], &alone[..]].concat())
}

pub fn clippy(options: &[&str]) -> Command {
    let mut clippy = cargo();
    clippy.arg("clippy").args(EVERY_CRATE).args(options);
    clippy.args(["--all-targets", "--", "-D", "warnings"]);
    clippy
}

fn check_c(files: &str) -> Result<()> {
    let ending_in = |endings: &'static [&str]| {
        files.lines().filter(move |file| endings.iter().any(|ending| file.ends_with(ending)))
    };
    system::install(&[system::FOR_HSA, &["cppcheck"]].concat())?;
    // Each release of clang-format lays code out a little differently.
    let mut format = in_checkout(Cache::open()?.python(&[CLANG_FORMAT])?.join("clang-format"));
    format
        .args(["--dry-run", "-Werror"])
        .args(ending_in(&[".c", ".h", ".cpp", ".cu", ".hip"]))
        .run()?;

    // Unlike a compiler, cppcheck needs none of the headers of the clients' libraries. Given
    // several files at once, version 2.10 mistakes one function for another.
    for file in ending_in(&[".c", ".cpp"]) {
        let flags = ["--quiet", "--error-exitcode=1", "--enable=warning,performance,portability"];
        in_checkout("cppcheck").args(flags).arg(file).run()?;
    }

    let warn = |mut compiler: Command, folders: &[&str]| {
        let is_inside = |file: &&str| folders.iter().any(|folder| file.starts_with(folder));
        compiler.args(["-fsyntax-only", "-Wall", "-Wextra", "-Wshadow", "-Werror"]);
        compiler.args(ending_in(&[".c", ".cpp"]).filter(is_inside));
        compiler.current_dir(workspace_root()).run()
    };
    for (version, _) in gpulap_cuda_tests::RELEASES {
        let headers = cuda_headers::folder(&Cache::open()?, version)?;
        let mut compiler = gpulap_cuda_tests::compiler(&headers);
        // The mock's kernels are compiled once for each edit.
        compiler.arg("-DEDIT=original");
        warn(compiler, &["tests/cuda/", "tests/clients/programs/cuda/"])?;
    }
    warn(gpulap_hsa_tests::compiler(SYSTEM_HEADERS.as_ref()), &["tests/hsa/", "tests/harness/"])
}

fn in_checkout(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(workspace_root());
    command
}

fn is_shell_script(file: &str) -> bool {
    let text = fs::read_to_string(workspace_root().join(file)).unwrap_or_default();
    text.lines().next().is_some_and(|line| line.starts_with("#!/") && line.ends_with("sh"))
}
