//! `gpulap doctor`.

use std::process::Command;

use serde_json::Value;

use super::test_dir::TestDir;
use super::{gpulap, run};

fn doctor() -> Command {
    let mut command = gpulap(".", "doctor --format json");
    command.env("CUDA_VISIBLE_DEVICES", "");
    command
}

fn finding<'a>(findings: &'a Value, check: &str) -> &'a Value {
    let all = findings["checks"].as_array().unwrap();
    all.iter().find(|it| it["check"] == check).unwrap_or_else(|| panic!("{check} in {findings:#}"))
}

#[track_caller]
fn assert_finds(findings: &Value, check: &str, status: &str, remedy: &str) {
    let found = finding(findings, check);
    assert!(found["status"] == status && found["remedy"].to_string().contains(remedy), "{found:#}");
}

#[test]
fn a_complete_installation_passes() {
    let findings = run(doctor()).json(0);
    let on_device = ["vulkan://0", "vulkan://0 record", "vulkan://0 capture"];
    for check in ["probe", "GLSL", "HLSL", "spirv-cross"].iter().chain(&on_device) {
        assert_finds(&findings, check, "ok", "null");
    }
    assert_finds(&findings, "cuda", "absent", "NVIDIA");
}

#[test]
fn missing_compilers_are_no_failure() {
    let findings = run(doctor().env("PATH", "/nowhere")).json(0);
    assert_finds(&findings, "GLSL", "absent", "apt install glslc");
    assert_finds(&findings, "spirv-cross", "absent", "apt install spirv-cross");
}

#[test]
fn a_layer_that_never_loads_is_detected() {
    // Only the processes that `record` starts lose the variable, as under `sudo`.
    let source = r#"#include <stdlib.h>
        __attribute__((constructor)) static void drop(void) { unsetenv("VK_INSTANCE_LAYERS"); }"#;
    let dir = TestDir::new().with("drop.c", source);
    dir.tool("cc", "-shared -fPIC drop.c -o drop.so");

    let findings = run(doctor().env("LD_PRELOAD", dir.path("drop.so"))).json(1);
    assert_finds(&findings, "vulkan://0", "ok", "null");
    assert_finds(&findings, "vulkan://0 record", "failed", "VK_LOADER_DEBUG");
}

#[test]
fn with_no_device_at_all_each_driver_fails_with_its_remedy() {
    let mut command = gpulap(".", "doctor");
    command.env("VK_DRIVER_FILES", "/no/driver.json").env("VK_ICD_FILENAMES", "/no/driver.json");
    let ran = run(command.env("CUDA_VISIBLE_DEVICES", "").env("COLUMNS", "80"));
    ran.assert_says(1, &["ok      probe ", "FAILED  vulkan ", "FAILED  cuda ", "Install"]);
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 80), "{}", ran.stdout);
}
