//! Sets `cfg(has_wgpu)` where the wgpu driver is built.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_wgpu)");
    let is_native = env::var_os("CARGO_CFG_WINDOWS").is_some()
        || env::var_os("CARGO_CFG_TARGET_VENDOR").is_some_and(|vendor| vendor == "apple");
    if is_native || env::var_os("CARGO_FEATURE_WGPU").is_some() {
        println!("cargo::rustc-cfg=has_wgpu");
    }
}
