//! A GPU's capabilities, in the runtime's terms.

use gpulap_cuda::ask;
use gpulap_cuda::driver::{Driver, Identity};

use super::REMEDY;
use super::gpu::to_error;
use crate::{
    BindingLimits, Capabilities, DeviceClock, DeviceKind, Error, Features, KernelFormat, Lane,
    LaneKind, Limits, Result, Subgroups, Timing, Uuid,
};

const COMPUTE_STREAMS: usize = 4;
const TRANSFER_STREAMS: usize = 2;

/// Values of `CUdevice_attribute`.
#[derive(Clone, Copy)]
pub(super) enum Attribute {
    BlockThreads = 1,
    BlockX = 2,
    BlockY = 3,
    BlockZ = 4,
    GridX = 5,
    GridY = 6,
    GridZ = 7,
    WarpSize = 10,
    Multiprocessors = 16,
    Integrated = 18,
    Major = 75,
    Minor = 76,
    Cooperative = 95,
    SharedBytes = 97,
    Clusters = 120,
}

/// Returns an attribute's value, or 0 if the driver does not know the attribute.
pub(super) fn attribute(driver: &Driver, device: i32, which: Attribute) -> u32 {
    // SAFETY: the output pointer is valid.
    ask(|out| unsafe { driver.cuDeviceGetAttribute(out, which as u32, device) }).unwrap_or(0)
}

pub(super) fn device(driver: &Driver, ordinal: usize) -> gpulap_cuda::Result<i32> {
    // SAFETY: the output pointer is valid.
    ask(|out| unsafe { driver.cuDeviceGet(out, ordinal as u32) })
}

pub(super) fn list_devices(driver: &Driver) -> Result<Vec<Capabilities>> {
    let list = || -> gpulap_cuda::Result<Vec<_>> {
        let identities = driver.identities()?.into_iter().enumerate();
        identities.map(|(ordinal, identity)| capabilities(driver, ordinal, identity)).collect()
    };
    let devices = list().map_err(|cause| to_error("list the devices", cause))?;
    if devices.is_empty() {
        return Err(Error::missing("NVIDIA's driver has no device", REMEDY));
    }
    Ok(devices)
}

fn capabilities(
    driver: &Driver,
    ordinal: usize,
    identity: Identity,
) -> gpulap_cuda::Result<Capabilities> {
    use Attribute::*;
    let device = device(driver, ordinal)?;
    let (major, minor) = driver.version()?;
    let get = |which| attribute(driver, device, which);
    // SAFETY: the output pointer is valid.
    let memory_bytes = ask(|out| unsafe { driver.cuDeviceTotalMem_v2(out, device) })? as u64;
    let mut features = Features::F16
        | Features::F64
        | Features::INT8
        | Features::INT16
        | Features::INT64
        | Features::STORAGE_8BIT
        | Features::STORAGE_16BIT
        | Features::INT64_ATOMICS
        | Features::DEVICE_ADDRESSES
        | Features::SHADER_CLOCK
        | Features::TIMESTAMPS
        | Features::KERNEL_BINARIES;
    features.set(Features::BF16, get(Major) >= 8);
    // Volta raised the limit on parameters from 4 KiB.
    let constant_bytes = if get(Major) >= 7 { 32_764 } else { 4096 };
    let none = BindingLimits { count: 0, size: 0, alignment: 1 };
    let kinds = [LaneKind::Compute; COMPUTE_STREAMS].into_iter();
    let kinds = kinds.chain([LaneKind::Transfer; TRANSFER_STREAMS]);
    Ok(Capabilities {
        uri: format!("cuda://{ordinal}"),
        name: identity.name,
        kind: if get(Integrated) == 0 { DeviceKind::Discrete } else { DeviceKind::Integrated },
        uuid: Uuid(identity.uuid),
        driver: format!("NVIDIA, for CUDA {major}.{minor}"),
        api_version: format!("{major}.{minor}, sm_{}{}", get(Major), get(Minor)),
        features,
        extensions: Vec::new(),
        limits: Limits {
            grid: [GridX, GridY, GridZ].map(get),
            workgroup_size: [BlockX, BlockY, BlockZ].map(get),
            workgroup_invocations: get(BlockThreads),
            shared_bytes: get(SharedBytes),
            constant_bytes,
            memory_bytes,
            allocation_bytes: memory_bytes,
            buffer_bytes: memory_bytes,
            storage: BindingLimits { count: constant_bytes / 16, size: memory_bytes, alignment: 1 },
            uniform: none,
            texel: none,
            sampled_images: 0,
            storage_images: 0,
            samplers: 0,
        },
        subgroups: Subgroups {
            size: get(WarpSize),
            sizes: get(WarpSize)..=get(WarpSize),
            per_workgroup: 0,
        },
        matrix_shapes: Vec::new(),
        kernel_formats: vec![KernelFormat::Cuda, KernelFormat::Ptx, KernelFormat::Cubin],
        lanes: kinds.zip(0..).map(|(kind, hardware_queue)| Lane { kind, hardware_queue }).collect(),
        clock: Some(DeviceClock { tick_ns: 1.0, bits: 64 }),
        timing: vec![Timing::Timestamp],
    })
}
