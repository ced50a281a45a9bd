//! `gpulap devices`.

use serde_json::json;

use super::{gpulap, run};

#[test]
fn json_matches_the_librarys_capabilities() {
    let inventory = run(gpulap(".", "devices --format json")).json(0);
    let drivers = gpulap::drivers().into_iter();
    let known: Vec<_> = drivers.filter_map(|driver| driver.devices.ok()).flatten().collect();
    assert_eq!(inventory["devices"].as_array().map(Vec::len), Some(known.len()));

    let listed = &inventory["devices"][0];
    let known = &known[0];
    assert_eq!([&listed["uri"], &listed["api"]], ["vulkan://0", "vulkan"]);
    assert_eq!(listed["name"], known.name);
    assert_eq!(listed["uuid"], known.uuid.to_string());
    assert_eq!(listed["auto_timing"], known.timing[0].to_string());
    assert_eq!(listed["features"], json!(known.features.names().collect::<Vec<_>>()));
    assert_eq!(listed["limits"]["grid"], json!(known.limits.grid));
    assert_eq!(listed["limits"]["storage"]["size"], known.limits.storage.size);
    assert_eq!(listed["subgroups"]["size"], known.subgroups.size);
    assert_eq!(listed["matrix_shapes"].as_array().map(Vec::len), Some(known.matrix_shapes.len()));
    assert_eq!(listed["kernel_formats"], json!(["wgsl", "spirv"]));
    assert_eq!(listed["lanes"][0], json!({ "kind": "compute", "hardware_queue": 0 }));
}

#[test]
fn the_table_and_the_capabilities_fit_the_terminal() {
    for width in [60, 80, 120] {
        let ran = run(gpulap(".", "devices").env("COLUMNS", width.to_string()));
        assert!(ran.stdout.lines().all(|line| line.chars().count() <= width), "{}", ran.stdout);
        for topic in ["Features", "Kernels", "Subgroups", "Memory", "Bindings", "Lanes"] {
            assert!(ran.stdout.contains(&format!("\n  {topic}: ")), "{}", ran.stdout);
        }
    }
}

#[test]
fn a_missing_driver_is_listed_with_a_remedy() {
    let mut devices = gpulap(".", "devices --format json");
    devices.env("VK_DRIVER_FILES", "/no/driver.json").env("VK_ICD_FILENAMES", "/no/driver.json");
    devices.env("CUDA_VISIBLE_DEVICES", "");
    let inventory = run(devices).json(0);
    assert_eq!(inventory["devices"], json!([]));
    assert_eq!(inventory["unavailable"][0]["api"], "vulkan");
    let remedy = inventory["unavailable"][0]["remedy"].as_str().unwrap();
    assert!(remedy.starts_with("Install") && remedy.contains("libEGL.so.1"), "{remedy}");
    assert!(!inventory["unavailable"][0]["reason"].as_str().unwrap().contains("Install"));
}

#[test]
fn without_a_gpu_cuda_is_listed_with_a_remedy() {
    let ran = run(gpulap(".", "devices").env("CUDA_VISIBLE_DEVICES", "").env("COLUMNS", "400"));
    let line = ran.stdout.lines().find(|line| line.starts_with("cuda: unavailable ("));
    assert!(line.is_some_and(|line| line.contains("needs an NVIDIA GPU")), "{}", ran.stdout);
}
