"""Ways to run a kernel called `work` from Python."""

import ctypes
from collections.abc import Callable

WGSL = """
@group(0) @binding(0) var<storage, read_write> values: array<u32>;
@compute @workgroup_size(1) fn work() { values[0] += 1u; }
"""

SLANG = """
RWStructuredBuffer<uint> values;
[shader("compute")] [numthreads(1, 1, 1)] void work() { values[0] += 1; }
"""

opened: list[Callable[[], object]] = []


def from_library(path: str) -> Callable[[], object]:
    library = ctypes.CDLL(path)
    library.open_device()
    return library.launch_and_wait


def from_wgpu() -> Callable[[], object]:
    import wgpu

    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    stage = {"module": device.create_shader_module(code=WGSL), "entry_point": "work"}
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    values = device.create_buffer(size=4, usage="STORAGE|COPY_SRC")
    group = device.create_bind_group(
        layout=pipeline.get_bind_group_layout(0),
        entries=[{"binding": 0, "resource": {"buffer": values}}],
    )

    def run() -> object:
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(1)
        compute.end()
        device.queue.submit([encoder.finish()])
        return device.queue.read_buffer(values)

    return run


def from_slangpy() -> Callable[[], object]:
    import slangpy

    device = slangpy.Device(type=slangpy.DeviceType.vulkan)
    module = device.load_module_from_source("work", SLANG)
    kernel = device.create_compute_kernel(
        device.link_program([module], [module.entry_point("work")])
    )
    values = device.create_buffer(size=4, usage=slangpy.BufferUsage.unordered_access)

    def run() -> object:
        kernel.dispatch(thread_count=[1, 1, 1], vars={"values": values})
        return device.wait()

    return run


def open_device(backend: str, *arguments: str) -> None:
    opened.append(globals()[f"from_{backend}"](*arguments))


def launch() -> object:
    return opened[0]()
