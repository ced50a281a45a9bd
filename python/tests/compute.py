"""Functions of NumPy arrays that run on Vulkan. As a program, it scales 3 times and squares once."""

import functools

import numpy as np
import wgpu

SOURCE = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(64) fn NAME(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if i < arrayLength(&y) { BODY }
}"""


def source(name, body):
    return SOURCE.replace("NAME", name).replace("BODY", body)


@functools.cache
def device():
    return wgpu.gpu.request_adapter_sync().request_device_sync()


def function(name, body):
    """Returns a function that runs this kernel on an array of f32."""

    @functools.cache
    def pipeline():
        module = device().create_shader_module(code=source(name, body))
        stage = {"module": module, "entry_point": name}
        return device().create_compute_pipeline(layout="auto", compute=stage)

    def call(x):
        given = device().create_buffer_with_data(data=np.ascontiguousarray(x), usage="STORAGE")
        result = device().create_buffer(size=x.nbytes, usage="STORAGE|COPY_SRC")
        entries = [
            {"binding": at, "resource": {"buffer": it}} for at, it in enumerate([given, result])
        ]
        layout = pipeline().get_bind_group_layout(0)
        encoder = device().create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline())
        compute.set_bind_group(0, device().create_bind_group(layout=layout, entries=entries))
        compute.dispatch_workgroups(-(-x.size // 64))
        compute.end()
        device().queue.submit([encoder.finish()])
        return np.frombuffer(device().queue.read_buffer(result), "f4").reshape(x.shape).copy()

    return call


scale = function("scale", "y[i] = 3 * x[i];")
square = function("square", "y[i] = x[i] * x[i];")

if __name__ == "__main__":
    values = np.arange(256, dtype="f4")
    for _ in range(3):
        scale(values)
    square(values)
