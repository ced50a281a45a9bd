//! Makes RenderDoc captures, and reads them back with RenderDoc's converter. This is a single test,
//! because RenderDoc cannot be unloaded from a process.

#![cfg(target_os = "linux")]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use gpulap::{CaptureTo, Code, Device, DeviceOptions, ErrorKind, Features, Result};

const ADD_ONE: &str = "@group(0) @binding(0) var<storage, read_write> total: u32;
    @compute @workgroup_size(1) fn main() { total += 1; }";

fn dispatch(device: &Device, times: u32) -> Result<()> {
    let kernel = device.kernel(Code::wgsl(ADD_ONE)).build()?;
    let queue = device.queue();
    let total = queue.upload(&[0_u32])?;
    for _ in 0..times {
        queue.dispatch(&kernel, 1, &[&total], &()).submit()?;
    }
    assert_eq!(queue.read::<u32>(&total)?, [times]);
    Ok(())
}

fn dispatches_in(capture: &Path) -> usize {
    let xml = capture.with_extension("xml");
    let mut convert = Command::new("renderdoccmd");
    convert.args(["convert", "-c", "xml", "-f"]).arg(capture).arg("-o").arg(&xml).output().unwrap();
    fs::read_to_string(xml).unwrap().matches(r#"name="vkCmdDispatch""#).count()
}

#[test]
fn renderdoc_captures_a_range_or_a_whole_life() -> Result<()> {
    let absent = Device::open("vulkan?capture=tool").unwrap_err();
    assert_eq!(absent.kind(), ErrorKind::Unavailable, "{absent}");
    if Command::new("renderdoccmd").arg("version").output().is_err() {
        assert!(env::var_os("CI").is_none(), "renderdoccmd is not installed");
        eprintln!("skipped: renderdoccmd is not installed");
        return Ok(());
    }

    // SAFETY: this is the only test in its process, and no device is open.
    unsafe { env::set_var("ENABLE_VULKAN_RENDERDOC_CAPTURE", "1") };
    let options = DeviceOptions::default().without(Features::DEVICE_ADDRESSES).kernel_cache(None);
    let folder = tempfile::tempdir().unwrap();
    let [range, life] = ["range.rdc", "life.rdc"].map(|name| folder.path().join(name));

    let device = Device::open_with(&options)?;
    dispatch(&device, 1)?;
    let capture = device.debugger_capture(CaptureTo::File(range.clone()))?;
    assert!(device.is_debugger_capturing());
    assert_eq!(device.debugger_capture(CaptureTo::Tool).unwrap_err().kind(), ErrorKind::Busy);
    dispatch(&device, 2)?;
    assert_eq!(capture.finish()?.as_ref(), Some(&range));
    assert!(!device.is_debugger_capturing());
    assert_eq!(dispatches_in(&range), 2);

    let taken = device.debugger_capture(CaptureTo::File(range)).unwrap_err();
    assert_eq!(taken.kind(), ErrorKind::Io);

    let capture = device.debugger_capture(CaptureTo::Tool)?;
    dispatch(&device, 1)?;
    let moved = folder.path().join("tool.rdc");
    let kept = capture.finish()?.unwrap();
    fs::copy(&kept, &moved).and_then(|_| fs::remove_file(kept)).unwrap();
    assert_eq!(dispatches_in(&moved), 1);
    drop(device);

    dispatch(&Device::open_with(&options.debugger_capture(CaptureTo::File(life.clone())))?, 3)?;
    assert_eq!(dispatches_in(&life), 3);
    Ok(())
}
