//! Listing, opening and describing devices.

use gpulap::{Device, DeviceOptions};

use super::prelude::*;

cases![
    opens_by_default_ordinal_and_uuid,
    an_unknown_device_names_those_that_exist,
    features_can_be_required_and_disabled,
    an_extension_is_enabled_on_request,
    capabilities_agree_with_each_other,
    handles_are_send_and_sync_and_used_across_threads,
    a_uri_carries_options,
];

fn opens_by_default_ordinal_and_uuid(test: &Test) -> Result<()> {
    let ours = test.device.capabilities();
    let driver = gpulap::drivers().into_iter().find(|it| it.name == test.driver());
    let listed = driver.context("the driver is not listed")?.devices?;
    let entry = listed.iter().find(|it| it.uri == ours.uri).context("the device is not listed")?;
    assert_eq!((entry.uuid, &entry.name), (ours.uuid, &ours.name));
    for uri in [ours.uri.clone(), format!("{}://{}", test.driver(), ours.uuid)] {
        let device = Device::open(&format!("{uri}?cache=off"))?;
        assert_eq!(device.capabilities().uuid, ours.uuid);
        assert_ne!(device.id(), test.device.id());
    }
    let queue = Device::open("default?cache=off")?.queue();
    assert_eq!(queue.read::<u32>(&queue.upload(&[7_u32])?)?, [7]);
    Ok(())
}

fn an_unknown_device_names_those_that_exist(test: &Test) -> Result<()> {
    let driver = test.driver();
    let uri = &test.device.capabilities().uri;
    assert_fails(Device::open("abacus"), Unavailable, &["abacus", driver]);
    assert_fails(Device::open(&format!("{driver}://99")), Unavailable, &["99", uri]);
    let uuid = "01234567-89ab-cdef-0123-456789abcdef";
    assert_fails(Device::open(&format!("{driver}://{uuid}")), Unavailable, &[uuid, uri]);
    assert_fails(Device::open(&format!("{uri}?colour=red")), InvalidArgument, &["colour"]);
    Ok(())
}

fn features_can_be_required_and_disabled(test: &Test) -> Result<()> {
    let all = test.device.capabilities().features;
    assert_eq!(test.open(|it| it.require(all))?.capabilities().features, all);
    let unwanted = Features::F64 | Features::INT64_ATOMICS | Features::DEVICE_ADDRESSES;
    let lesser = test.open(|it| it.without(unwanted))?;
    assert_eq!(lesser.capabilities().features, all - unwanted);
    assert_fails(lesser.buffer(4)?.address(), Unsupported, &["device_addresses"]);
    for lacking in (Features::all() - all).iter() {
        let opened = Device::open_with(&test.options().require(lacking));
        assert_fails(opened, Unsupported, &[&lacking.to_string()]);
    }
    let with = |name| Device::open_with(&test.options().extension(name));
    assert_fails(with("no_such_extension"), Unsupported, &["no_such_extension"]);
    Ok(())
}

fn an_extension_is_enabled_on_request(test: &Test) -> Result<()> {
    test.needs_vulkan()?;
    let name = "VK_KHR_storage_buffer_storage_class";
    let has = |device: &Device| device.capabilities().extensions.iter().any(|it| it == name);
    assert!(!has(&test.device));
    assert!(has(&test.open(|options| options.extension(name))?));
    Ok(())
}

fn capabilities_agree_with_each_other(test: &Test) -> Result<()> {
    let it = test.device.capabilities();
    let limits = &it.limits;
    let subgroups = &it.subgroups;
    assert!(limits.grid.iter().all(|&groups| groups >= 65_535));
    assert!(limits.workgroup_invocations >= 128 && limits.shared_bytes >= 16 << 10);
    assert!(limits.constant_bytes >= 128 && limits.allocation_bytes <= limits.buffer_bytes);
    // CUDA alone takes no WGSL, and so has no uniform buffers.
    let is_cuda = test.driver() == "cuda";
    for binding in [limits.storage].into_iter().chain((!is_cuda).then_some(limits.uniform)) {
        assert!(binding.alignment.is_power_of_two() && binding.count >= 4);
    }
    assert!(subgroups.size.is_power_of_two() && subgroups.sizes.contains(&subgroups.size));
    assert_eq!(test.has(Features::COOPERATIVE_MATRIX), !it.matrix_shapes.is_empty());
    assert_eq!(test.has(Features::TIMESTAMPS), !it.timing.is_empty());
    assert!(test.takes(if is_cuda { KernelFormat::Ptx } else { KernelFormat::Wgsl }));
    let lanes = |kind| it.lanes.iter().filter(|lane| lane.kind == kind).count();
    assert!(lanes(LaneKind::Compute) >= 2 && lanes(LaneKind::Transfer) >= 1);
    assert_eq!(lanes(LaneKind::Sparse) > 0, test.has(Features::SPARSE_BINDING));
    assert_eq!(it.uuid.to_string().parse::<gpulap::Uuid>()?, it.uuid);
    Ok(())
}

fn handles_are_send_and_sync_and_used_across_threads(test: &Test) -> Result<()> {
    fn shared<T: Send + Sync>() {}
    use gpulap::*;
    shared::<(Device, DeviceGroup, DeviceOptions, Queue, Semaphore, Timepoint, Reached, Error)>();
    shared::<(Buffer, Pool, Heap, Block, File, View<u8>, Mirrored<u8>, ExternalMemory)>();
    shared::<(Kernel, Commands, CommandBuffer, Slot, Profile, Profiled, HookGuard)>();
    shared::<(Mapped<'_, u8>, MappedMut<'_, u8>)>();

    let kernel = test.wgsl(COUNT)?;
    let total = test.buffer(&[0_u32])?;
    let mut commands = test.device.commands();
    commands.dispatch(&kernel, 3, &[&total], &())?;
    let queue = test.device.queue();
    let there = queue.clone();
    thread::spawn(move || there.run(commands).submit()).join().unwrap()?;
    assert_eq!(queue.read::<u32>(&total)?, [3]);
    Ok(())
}

fn a_uri_carries_options(test: &Test) -> Result<()> {
    let uri = format!("{}?name=my%20gpu&without=f64&cache=off", test.device.capabilities().uri);
    let device = Device::open_with(&uri.parse::<DeviceOptions>()?.validate(true))?;
    assert_eq!(device.name(), "my gpu");
    assert!(!device.capabilities().features.contains(Features::F64));
    Ok(())
}
