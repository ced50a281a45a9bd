// histogram.comp, in another language.
@group(0) @binding(0) var<storage, read> values: array<u32>;
@group(0) @binding(1) var<storage, read_write> bins: array<atomic<u32>>;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < 3000u {
        atomicAdd(&bins[values[id.x] / 256u % 61u], 1u);
    }
}
