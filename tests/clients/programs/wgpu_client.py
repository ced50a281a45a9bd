"""Runs two entry points of one module through wgpu, one indirectly, and prints a checksum."""

import hashlib
from array import array

import wgpu

GROUPS = 1024
SHADER = """
@group(0) @binding(0) var<storage, read_write> values: array<u32>;

@compute @workgroup_size(64)
fn scramble(@builtin(global_invocation_id) id: vec3u) {
    for (var i = 0; i < 200; i++) { values[id.x] = values[id.x] * 1664525u + 1013904223u; }
}

@compute @workgroup_size(64)
fn add_one(@builtin(global_invocation_id) id: vec3u) { values[id.x] += 1u; }
"""


def main() -> None:
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    module = device.create_shader_module(code=SHADER)
    values = device.create_buffer_with_data(
        data=array("I", range(64 * GROUPS)), usage="STORAGE|COPY_SRC"
    )
    grid = device.create_buffer_with_data(data=array("I", [GROUPS, 1, 1]), usage="INDIRECT")
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass(label="both_kernels")

    def bind(entry_point: str) -> None:
        pipeline = device.create_compute_pipeline(
            layout="auto", compute={"module": module, "entry_point": entry_point}
        )
        group = device.create_bind_group(
            layout=pipeline.get_bind_group_layout(0),
            entries=[{"binding": 0, "resource": {"buffer": values}}],
        )
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)

    bind("scramble")
    compute.dispatch_workgroups(GROUPS)
    bind("add_one")
    compute.dispatch_workgroups_indirect(grid, 0)
    compute.end()
    device.queue.submit([encoder.finish()])
    print(hashlib.sha256(device.queue.read_buffer(values)).hexdigest())


if __name__ == "__main__":
    main()
