//! Checks that a device can run a kernel.

use std::collections::BTreeSet;

use gpulap_spirv::reflect::{BindingKind, ImageUsage, Reflection};
use gpulap_spirv::{Capability, Module};

use crate::{BindingLimits, Capabilities, Features, Result};

fn feature(capability: Capability) -> Features {
    use Capability::*;
    match capability {
        Float16 => Features::F16,
        BFloat16TypeKHR | BFloat16DotProductKHR | BFloat16CooperativeMatrixKHR => Features::BF16,
        Float64 => Features::F64,
        Int8 => Features::INT8,
        Int16 => Features::INT16,
        Int64 => Features::INT64,
        Int64Atomics => Features::INT64_ATOMICS,
        StorageBuffer8BitAccess | UniformAndStorageBuffer8BitAccess | StoragePushConstant8 => {
            Features::STORAGE_8BIT
        }
        StorageBuffer16BitAccess | UniformAndStorageBuffer16BitAccess | StoragePushConstant16 => {
            Features::STORAGE_16BIT
        }
        DotProduct | DotProductInputAll | DotProductInput4x8Bit | DotProductInput4x8BitPacked => {
            Features::INTEGER_DOT_PRODUCT
        }
        VulkanMemoryModel | VulkanMemoryModelDeviceScope => Features::MEMORY_MODEL,
        PhysicalStorageBufferAddresses => Features::DEVICE_ADDRESSES,
        CooperativeMatrixKHR => Features::COOPERATIVE_MATRIX,
        ShaderClockKHR => Features::SHADER_CLOCK,
        SampledBuffer | ImageBuffer => Features::TEXEL_BUFFERS,
        _ => Features::empty(),
    }
}

/// Returns the extension that provides a common capability which is not one of our features.
fn extension(capability: Capability) -> Option<&'static str> {
    use Capability::*;
    match capability {
        AtomicFloat32AddEXT | AtomicFloat64AddEXT => Some("VK_EXT_shader_atomic_float"),
        AtomicFloat16AddEXT
        | AtomicFloat16MinMaxEXT
        | AtomicFloat32MinMaxEXT
        | AtomicFloat64MinMaxEXT => Some("VK_EXT_shader_atomic_float2"),
        CooperativeMatrixNV => Some("VK_NV_cooperative_matrix"),
        CooperativeMatrixReductionsNV
        | CooperativeMatrixConversionsNV
        | CooperativeMatrixPerElementOperationsNV
        | CooperativeMatrixTensorAddressingNV
        | CooperativeMatrixBlockLoadsNV => Some("VK_NV_cooperative_matrix2"),
        _ => None,
    }
}

pub(super) fn features(module: &Module<'_>) -> Features {
    module.capabilities().map(feature).collect()
}

pub(super) fn extensions(module: &Module<'_>) -> BTreeSet<&'static str> {
    module.capabilities().filter_map(extension).collect()
}

pub(super) fn check_features(module: &Module<'_>, device: &Capabilities) -> Result<()> {
    let name = &device.name;
    let lacking = features(module) - device.features;
    ensure!(
        lacking.is_empty(),
        Unsupported,
        "it needs {lacking}, which {name} lacks or has disabled"
    );
    for wanted in extensions(module) {
        ensure!(
            device.extensions.iter().any(|known| known == wanted),
            Unsupported,
            "it needs {wanted}; open {name} with that extension, if it has it"
        );
    }
    Ok(())
}

fn at_most(what: &str, used: u128, limit: u64, device: &Capabilities) -> Result<()> {
    let name = &device.name;
    ensure!(used <= limit.into(), Unsupported, "it has {used} {what}, and {name} allows {limit}");
    Ok(())
}

pub(super) fn check_workgroup(
    size: [u32; 3],
    shared_bytes: u64,
    constant_bytes: u32,
    device: &Capabilities,
) -> Result<()> {
    let name = &device.name;
    let limits = &device.limits;
    ensure!(!size.contains(&0), InvalidArgument, "its workgroup size, {size:?}, is empty");
    ensure!(
        size.iter().zip(limits.workgroup_size).all(|(&axis, limit)| axis <= limit),
        Unsupported,
        "its workgroup size is {size:?}, and {name} allows {:?}",
        limits.workgroup_size
    );
    let at_most = |what, used, limit: u32| at_most(what, used, limit.into(), device);
    at_most("invocations in a workgroup", invocations(size), limits.workgroup_invocations)?;
    at_most("bytes of shared memory", shared_bytes.into(), limits.shared_bytes)?;
    at_most("bytes of constants", constant_bytes.into(), limits.constant_bytes)
}

pub(super) fn check_limits(kernel: &Reflection, device: &Capabilities) -> Result<()> {
    check_workgroup(kernel.workgroup_size, kernel.shared_bytes, kernel.block.bytes, device)?;
    let limits = &device.limits;
    let feature = Features::BINDING_ARRAYS;
    if let Some(array) = kernel.bindings.iter().find(|it| it.length.is_some()) {
        ensure!(
            device.features.contains(feature),
            Unsupported,
            "binding {} of its set {} needs {feature}, which {} lacks or has disabled; give each buffer a binding",
            array.binding,
            array.set,
            device.name
        );
    }
    let count = |is_kind: &dyn Fn(BindingKind) -> bool| {
        let bindings = kernel.bindings.iter().filter(|binding| is_kind(binding.kind));
        bindings.map(|binding| u128::from(binding.length.unwrap_or(1))).sum::<u128>()
    };
    let check = |what: &str, limits: BindingLimits, is_kind: fn(BindingKind) -> bool| {
        at_most(&format!("{what} buffers"), count(&is_kind), limits.count.into(), device)?;
        let bindings = kernel.bindings.iter().filter(|binding| is_kind(binding.kind));
        let largest = bindings.map(|binding| binding.least_bytes).max().unwrap_or(0);
        at_most(&format!("bytes in one {what} buffer"), largest.into(), limits.size, device)
    };
    check("storage", limits.storage, |kind| kind == BindingKind::Storage)?;
    check("uniform", limits.uniform, |kind| kind == BindingKind::Uniform)?;
    check("texel", limits.texel, |kind| {
        matches!(kind, BindingKind::UniformTexel | BindingKind::StorageTexel(_))
    })?;

    let images = |usage| count(&|kind| matches!(kind, BindingKind::Image(it) if it.usage == usage));
    let combined = images(ImageUsage::Combined);
    let counts = [
        ("storage images", images(ImageUsage::Storage), limits.storage_images),
        ("sampled images", images(ImageUsage::Sampled) + combined, limits.sampled_images),
        ("samplers", count(&|kind| kind == BindingKind::Sampler) + combined, limits.samplers),
    ];
    let has_images = device.features.contains(Features::IMAGES);
    counts.into_iter().try_for_each(|(what, used, limit)| {
        at_most(what, used, if has_images { limit.into() } else { 0 }, device)
    })
}

pub(super) fn check_subgroups(size: u32, workgroup: [u32; 3], device: &Capabilities) -> Result<()> {
    let name = &device.name;
    let subgroups = &device.subgroups;
    let feature = Features::SUBGROUP_SIZE_CONTROL;
    ensure!(
        device.features.contains(feature),
        Unsupported,
        "a subgroup size of {size} needs {feature}, which {name} lacks or has disabled"
    );
    ensure!(
        size.is_power_of_two() && subgroups.sizes.contains(&size),
        Unsupported,
        "its subgroup size is {size}, and {name} allows the powers of two in {:?}",
        subgroups.sizes
    );
    let count = invocations(workgroup).div_ceil(size.into());
    ensure!(
        count <= subgroups.per_workgroup.into(),
        Unsupported,
        "its workgroup has {count} subgroups of {size}, and {name} allows {}",
        subgroups.per_workgroup
    );
    Ok(())
}

fn invocations(size: [u32; 3]) -> u128 {
    size.into_iter().map(u128::from).product()
}
