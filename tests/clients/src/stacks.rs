//! Call stacks and pauses on Vulkan: of a C program, and of Python on each version of CPython.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use gpulap_harness::{
    Program, check_mixed_stacks, check_native_stacks, check_pauses, check_python_stacks, compile,
    output, python_program, workspace_root,
};
use gpulap_tools::lavapipe::Lavapipe;

use super::programs::WGPU;
use super::{Environment, LIMIT};

const READABLE: [&str; 6] = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];

/// One that is too old, and one whose objects have another layout.
const UNREADABLE: [(&str, &str); 2] = [
    ("python=3.9", "the program runs Python 3.9"),
    ("python-freethreading=3.14", "has other types"),
];

const SLANGPY: &str = "slangpy==0.43.1";
const KERNEL: &str = "#version 450\nlayout(local_size_x = 1) in;\nvoid main() {}\n";

pub(super) fn check(environment: &Environment) -> Result<()> {
    let cache = environment.cache;
    let (scenarios, library) = build(environment)?;
    let scenario = |name: &str| {
        let mut command = environment.command(scenarios.clone());
        command.arg(name);
        command
    };
    let nested = Program(scenario("nested_calls"));
    check_native_stacks(&nested)?;
    nested.record(&[])?.expect_waits("vkQueueWaitIdle", 15)?;
    let forked = Program(scenario("same_calls_in_a_child")).record(&["--stacks=native"])?;
    forked.expect_paths("work", &["outer", "inner"], &[("outer > inner", 6)])?;
    check_pauses(scenario("server"))?;
    println!("  C: exact stacks, waits and pauses");

    let like = scenario("");
    let on_library =
        |python: &Path| python_program(python, &["library".as_ref(), library.as_ref()], &like);
    for version in READABLE {
        let python = cache.interpreter(&format!("python={version}"), &[WGPU])?;
        check_python_stacks(&python_program(&python, &["wgpu".as_ref()], &like), &[])?;
        check_mixed_stacks(&on_library(&python))?;
        println!("  Python {version}: exact stacks through wgpu, and among native frames");
    }
    for (package, reason) in UNREADABLE {
        let outcome = on_library(&cache.interpreter(package, &[])?).record(&[])?;
        outcome.expect_warning(&["no Python stacks", reason])?;
        let launches = outcome.finished.stdout.lines().count();
        outcome.expect_paths("work", &["launch"], &[("", launches)])?;
        println!("  {package}: no stacks, and no harm");
    }

    // Slang needs features that Debian 12's lavapipe lacks.
    let mut slangpy =
        python_program(cache.python(&[SLANGPY])?.join("python"), &["slangpy".as_ref()], &like);
    slangpy.0.envs(Lavapipe::Current.variables(cache)?);
    check_python_stacks(&slangpy, &[])?;
    println!("  slangpy: exact stacks");
    Ok(())
}

/// Returns the C program, and the library through which Python launches.
fn build(environment: &Environment) -> Result<(PathBuf, PathBuf)> {
    let folder = environment.scratch.path();
    fs::write(folder.join("work.comp"), KERNEL)?;
    let mut glslang = Command::new("glslangValidator");
    glslang.args("-V work.comp --sep main -e work --vn WORK -o work.h".split(' '));
    output(glslang.current_dir(folder), LIMIT)?;

    let headers = environment.cache.vulkan_headers()?;
    let build = |name: &str, sources: &[&str], flag: &str| {
        let mut compiler = Command::new("cc");
        compiler
            .args(["-O2", "-g", "-fPIC", "-pthread", "-I.", "-o", name, flag, "-I"])
            .arg(&headers);
        let shared = ["clients/programs/vulkan_launcher.c", "harness/c/scenario.c"];
        let sources = [&shared[..], sources].concat();
        compile(
            compiler.current_dir(folder),
            &workspace_root().join("tests"),
            &sources,
            &["-l:libvulkan.so.1"],
        )
        .map(|()| folder.join(name))
    };
    Ok((
        build("scenarios", &["harness/c/launching.c"], "-pie")?,
        build("liblauncher.so", &[], "-shared")?,
    ))
}
