//! Runs a kernel on a Vulkan instance, device and buffer that the program owns and destroys.

use std::error::Error;

use gpulap::vulkan::ash::{self, vk};
use gpulap::vulkan::{Handles, detach_buffer, wrap_buffer, wrap_device};
use gpulap::{Code, Device, DeviceOptions};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BYTES: u64 = size_of::<[u32; 4]>() as u64;
const USAGE: vk::BufferUsageFlags = vk::BufferUsageFlags::STORAGE_BUFFER;

const SQUARES: &str = "
    @group(0) @binding(0) var<storage, read_write> values: array<u32>;
    @compute @workgroup_size(4)
    fn squares(@builtin(local_invocation_index) i: u32) { values[i] = i * i; }";

fn main() -> Result<()> {
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
    let instance_info = vk::InstanceCreateInfo::default().application_info(&application);
    // SAFETY: each object is used only between its creation and its destruction, and is described
    // to the runtime as it was created. The runtime is gone before any of them is destroyed.
    unsafe {
        let entry = ash::Entry::load()?;
        let instance = entry.create_instance(&instance_info, None)?;
        let physical = *instance.enumerate_physical_devices()?.first().ok_or("no device")?;
        let families = instance.get_physical_device_queue_family_properties(physical);
        let family =
            families.iter().position(|it| it.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(family.ok_or("no queue for compute")? as u32)
            .queue_priorities(&[1.0])];
        let mut features = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
        let device_info =
            vk::DeviceCreateInfo::default().queue_create_infos(&queues).push_next(&mut features);
        let device = instance.create_device(physical, &device_info, None)?;
        let handles = Handles::new(&entry, &instance, physical, &device);
        let (buffer, memory) = host_buffer(handles)?;

        let runtime =
            wrap_device(handles, &instance_info, &device_info, &DeviceOptions::default())?;
        let values = wrap_buffer(&runtime, buffer, BYTES, USAGE)?;
        write_squares(&runtime, &values)?;
        assert_eq!(detach_buffer(&values)?, buffer);
        drop((values, runtime));

        let mapped = device.map_memory(memory, 0, BYTES, vk::MemoryMapFlags::empty())?;
        assert_eq!(mapped.cast::<[u32; 4]>().read(), [0, 1, 4, 9]);
        device.destroy_buffer(buffer, None);
        device.free_memory(memory, None);
        device.destroy_device(None);
        instance.destroy_instance(None);
    }
    Ok(())
}

/// From here on, a wrapped device and buffer are like any other.
fn write_squares(device: &Device, values: &gpulap::Buffer) -> gpulap::Result<()> {
    let kernel = device.kernel(Code::wgsl(SQUARES)).build()?;
    device.queue().dispatch(&kernel, 1, &[values], &()).wait()
}

/// A buffer in memory that the host can read.
///
/// # Safety
///
/// The handles are live, and belong together.
unsafe fn host_buffer(handles: Handles<'_>) -> Result<(vk::Buffer, vk::DeviceMemory)> {
    let Handles { instance, physical_device, device, .. } = handles;
    let wanted = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
    // SAFETY: the caller promises the handles, and the memory meets the buffer's requirements.
    unsafe {
        let buffer = device
            .create_buffer(&vk::BufferCreateInfo::default().size(BYTES).usage(USAGE), None)?;
        let needs = device.get_buffer_memory_requirements(buffer);
        let offers = instance.get_physical_device_memory_properties(physical_device);
        let fits = |&index: &u32| {
            needs.memory_type_bits >> index & 1 == 1
                && offers.memory_types[index as usize].property_flags.contains(wanted)
        };
        let index = (0..offers.memory_type_count).find(fits).ok_or("no memory for the host")?;
        let info =
            vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
        let memory = device.allocate_memory(&info, None)?;
        device.bind_buffer_memory(buffer, memory, 0)?;
        Ok((buffer, memory))
    }
}
