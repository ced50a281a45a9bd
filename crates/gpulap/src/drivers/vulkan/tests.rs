//! Tests the driver directly, under validation. The conformance suite covers the rest.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use ash::vk;
use gpulap_producer::Producer;
use gpulap_trace::options::Options;
use gpulap_trace::record::Families;
use gpulap_trace::write::Sink;

use super::{VulkanDriver, wrap_device};
use crate::drivers::{
    Batch, CommandsInfo, Encoder, KernelSource, Launch, NativeBinding, NativeBuffer,
    NativeCommands, NativeDevice, NativeDriver, NativeGrid, Point, Span, Work,
};
use crate::{
    DeviceOptions, ErrorKind, ExternalMemory, Features, Memory, ParameterKind, Scalar, TexelFormat,
};

const ADD: &str = "
    @group(0) @binding(3) var<storage, read_write> total: u32;
    @compute @workgroup_size(1) fn main() { total += 1u; }";

fn open(query: &str) -> Arc<dyn NativeDevice> {
    VulkanDriver.open(&format!("vulkan?validate&name=a%00b&{query}").parse().unwrap()).unwrap()
}

fn add_kernel() -> Arc<KernelSource> {
    let module = naga::front::wgsl::parse_str(ADD).unwrap();
    let info =
        naga::valid::Validator::new(Default::default(), Default::default()).validate(&module);
    let options = naga::back::spv::Options { fake_missing_bindings: true, ..Default::default() };
    let code = naga::back::spv::write_vec(&module, &info.unwrap(), &options, None).unwrap();
    Arc::new(KernelSource {
        name: "add".into(),
        bindings: vec![NativeBinding { binding: 3, count: 1, kind: ParameterKind::Storage }],
        block_bytes: 4,
        ..KernelSource::new(crate::drivers::Original::Spirv(code), "main".into(), [1; 3])
    })
}

fn transfers<'a>(buffers: &'a [&'a dyn NativeBuffer]) -> CommandsInfo<'a> {
    let work = Work::TRANSFERS;
    let name = Some("test");
    CommandsInfo {
        hardware_queue: 0,
        work,
        reusable: false,
        name,
        buffers,
        kernels: &[],
        profiler: None,
    }
}

fn record(
    device: &dyn NativeDevice,
    info: &CommandsInfo<'_>,
    commands: impl FnOnce(&mut dyn Encoder),
) -> Arc<dyn NativeCommands> {
    // SAFETY: the tests record only valid commands.
    let mut encoder = unsafe { device.encode(info) }.unwrap();
    commands(&mut *encoder);
    encoder.finish().unwrap()
}

/// Returns the times of the dispatches.
fn run(device: &dyn NativeDevice, commands: &[Arc<dyn NativeCommands>]) -> Vec<Option<u64>> {
    let point = Point { timeline: 0, tick: device.reached(0).unwrap() + 1 };
    let batch = Batch { point, waits: &[], commands, labels: &["batch".into()] };
    // SAFETY: the queue is idle, and the batch is waited for.
    let measurement = unsafe { device.submit(&batch) }.unwrap();
    assert!(device.wait(point, Duration::MAX).unwrap());
    assert_eq!(device.validation_errors(), [""; 0]);
    measurement.map(|it| it.finish(true)).unwrap_or_default()
}

fn read(buffer: &dyn NativeBuffer, bytes: usize) -> Vec<u8> {
    // SAFETY: the buffer is this long, and idle.
    unsafe { slice::from_raw_parts(buffer.mapping().unwrap().as_ptr(), bytes) }.to_vec()
}

fn span(buffer: usize, offset: u64, bytes: u64) -> Span {
    Span { buffer, offset, bytes }
}

#[test]
fn unaligned_transfers_work_on_every_kind_of_buffer_and_leak_nothing() {
    let device = open("allocation_bytes=1048576");
    let features = device.capabilities().features;
    let before = device.usage();
    let mut targets = vec![(device.allocate(Memory::Device, 21, false).unwrap(), 0)];
    if features.contains(Features::SPARSE_BINDING) {
        targets.push((device.allocate(Memory::Device, 3 << 20, false).unwrap(), (1 << 20) - 8));
    }
    if features.contains(Features::EXTERNAL_MEMORY) {
        let handle = device.allocate(Memory::Device, 21, true).unwrap().export().unwrap();
        let memory = ExternalMemory::new(handle, 21, device.capabilities().uuid);
        // SAFETY: the device has just exported the memory.
        targets.push((unsafe { device.import_buffer(memory) }.unwrap(), 0));
    }
    for (target, at) in targets {
        let readback = device.allocate(Memory::Readback, 21, false).unwrap();
        let commands = record(&*device, &transfers(&[&*target, &*readback]), |encoder| {
            encoder.fill(span(0, at, 21), *b"....").unwrap();
            encoder.barrier();
            encoder.fill(span(0, at + 1, 13), *b"abcd").unwrap();
            encoder.fill(span(0, at + 17, 2), *b"wxyz").unwrap();
            encoder.update(span(0, at + 15, 1), b"!").unwrap();
            encoder.barrier();
            encoder.copy(span(0, at, 21), span(1, 0, 21));
        });
        run(&*device, &[commands]);
        assert_eq!(read(&*readback, 21), b".abcdabcdabcda.!.wx..");
    }
    let too_large = device.allocate(Memory::Upload, 2 << 20, false);
    assert_eq!(too_large.err().map(|error| error.kind()), Some(ErrorKind::Unsupported));
    device.trim();
    assert_eq!((device.usage().objects, device.usage().reserved_bytes), (before.objects, 0));
}

#[test]
fn each_dispatch_is_timed_by_every_method() {
    const DISPATCHES: usize = 10;
    for (query, reusable) in [("", false), ("push_descriptors=off", true)] {
        let device = open(query);
        // SAFETY: the kernel is valid.
        let (kernel, _) = unsafe { device.compile(&add_kernel(), None, true) }.unwrap();
        let total = device.allocate(Memory::Readback, 4, false).unwrap();
        for &timing in &device.capabilities().timing {
            let options = Options {
                timing: timing.in_trace(),
                families: Families::all(),
                ..Options::default()
            };
            let profiler =
                device.profile(Arc::new(Producer::new(Sink::discarding(), options))).unwrap();
            let buffers = [&*total];
            let kernels = [&*kernel];
            let work = Work::TRANSFERS | Work::KERNELS;
            let profiler = Some(&profiler);
            let info =
                CommandsInfo { work, reusable, kernels: &kernels, profiler, ..transfers(&buffers) };
            let commands = record(&*device, &info, |encoder| {
                encoder.begin_label("sum");
                encoder.fill(span(0, 0, 4), [0; 4]).unwrap();
                for _ in 0..DISPATCHES {
                    let grid = NativeGrid::Direct([1; 3]);
                    let bindings = &[span(0, 0, 4)];
                    encoder.barrier();
                    encoder
                        .dispatch(&Launch {
                            descriptors: &[],
                            kernel: 0,
                            grid,
                            bindings,
                            constants: &[0; 4],
                            repeats: 1,
                        })
                        .unwrap();
                }
                encoder.end_label();
            });
            let batch = vec![commands; if reusable { 2 } else { 1 }];
            let times = run(&*device, &batch);
            assert_eq!(read(&*total, 4), (DISPATCHES as u32).to_ne_bytes());
            let plausible = times.iter().flatten().filter(|&&ns| ns < 10_000_000_000);
            assert_eq!(plausible.count(), DISPATCHES * batch.len(), "{timing}: {times:?}");
            profiler.inspect(|profiler| profiler.end());
        }
        assert_eq!(device.validation_errors(), [""; 0]);
    }
}

#[test]
fn a_wrapped_device_has_only_the_features_that_its_owner_enabled() {
    let instance = super::Instance::new(false).unwrap();
    let physical = instance.devices().unwrap().swap_remove(0).handle;
    let application = vk::ApplicationInfo::default().api_version(instance.api_version);
    let instance_info = vk::InstanceCreateInfo::default().application_info(&application);
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let original = vk::PhysicalDeviceFeatures::default().shader_int64(true);
    let mut newer =
        vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true).shader_int8(true);
    let info = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_features(&original)
        .push_next(&mut newer);
    // SAFETY: the infos are true, and the device outlives its wrapper.
    unsafe {
        let raw = instance.raw.create_device(physical, &info, None).unwrap();
        let wrap = |options| {
            wrap_device(
                &instance.entry,
                &instance.raw,
                &instance_info,
                physical,
                &raw,
                &info,
                &options,
            )
        };
        let device = wrap(DeviceOptions::default().without(Features::TIMESTAMPS)).unwrap();
        assert_eq!(
            device.capabilities().features,
            Features::IMAGES
                | Features::INT8
                | Features::INT64
                | Features::TEXEL_BUFFERS
                | Features::KERNEL_BINARIES
                | Features::BINDING_ARRAYS
                | Features::INDIRECT_DISPATCH
        );
        run(&*device, &[]);
        drop(device);
        assert!(wrap(DeviceOptions::default().require(Features::F64)).is_err());
        raw.destroy_device(None);
    }
}

#[test]
fn texel_bindings_and_named_extensions_are_valid() {
    let offered = VulkanDriver.devices().unwrap().swap_remove(0);
    let known = ["atomic_float2", "subgroup_rotate", "float_controls2", "explicit_layout"];
    let is_known = |name: &&String| known.iter().any(|end| name.ends_with(end));
    let named = offered.extensions.iter().filter(is_known);
    let options = named.fold(offered.uri.parse().unwrap(), DeviceOptions::extension);
    let device = VulkanDriver.open(&options.validate(true)).unwrap();
    let total = device.allocate(Memory::Readback, 4, false).unwrap();
    let texels = device.allocate(Memory::Device, 40, false).unwrap();
    for (channels, is_format) in [(4, true), (0, false), (5, false)] {
        let mut source = Arc::unwrap_or_clone(add_kernel());
        let kind = ParameterKind::StorageTexel(TexelFormat::new(Scalar::F32, channels));
        source.bindings.push(NativeBinding { binding: 4, count: 2, kind });
        // SAFETY: the kernel is valid, and need not use every binding.
        let compiled = unsafe { device.compile(&Arc::new(source), None, false) };
        assert_eq!(compiled.is_ok(), is_format);
        let Ok((kernel, _)) = compiled else { continue };
        let buffers = [&*total, &*texels];
        let kernels = [&*kernel];
        let info = CommandsInfo { work: Work::KERNELS, kernels: &kernels, ..transfers(&buffers) };
        let commands = record(&*device, &info, |encoder| {
            let bindings = &[span(0, 0, 4), span(1, 0, 40), span(1, 0, 16)];
            let grid = NativeGrid::Direct([1; 3]);
            encoder
                .dispatch(&Launch {
                    kernel: 0,
                    grid,
                    bindings,
                    descriptors: &[],
                    constants: &[0; 4],
                    repeats: 1,
                })
                .unwrap();
        });
        run(&*device, &[commands]);
    }
}
