// Copies units of 1, 2 or 4 bytes between two strided layouts. Each binding is under 2 GiB.

const AXES = 6;
const GROUP_SIZE = 256u;

struct Copy {
    // The innermost first: its length, then its stride in the source and in the target.
    // Immediate data cannot hold an array.
    axis_0: vec4<u32>,
    axis_1: vec4<u32>,
    axis_2: vec4<u32>,
    axis_3: vec4<u32>,
    axis_4: vec4<u32>,
    axis_5: vec4<u32>,
    offsets: vec2<u32>,
    units: u32,
    unit_bytes: u32,
}

var<immediate> copy: Copy;
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> words: array<u32>;
@group(0) @binding(1) var<storage, read_write> shared_words: array<atomic<u32>>;

// Where a unit is in the source and in the target.
fn places(unit: u32) -> vec2<u32> {
    let axes = array(copy.axis_0, copy.axis_1, copy.axis_2, copy.axis_3, copy.axis_4, copy.axis_5);
    var rest = unit;
    var at = copy.offsets;
    for (var axis = 0; axis < AXES; axis++) {
        let along = axes[axis];
        at += rest % along.x * along.yz;
        rest /= along.x;
    }
    return at;
}

@compute @workgroup_size(GROUP_SIZE)
fn copy_words(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    for (var unit = id.x; unit < copy.units; unit += grid.x * GROUP_SIZE) {
        let at = places(unit);
        words[at.y] = source[at.x];
    }
}

// Other invocations, or other work, may own the rest of a word.
@compute @workgroup_size(GROUP_SIZE)
fn copy_bytes(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let mask = (1u << (8 * copy.unit_bytes)) - 1;
    for (var unit = id.x; unit < copy.units; unit += grid.x * GROUP_SIZE) {
        let at = places(unit) * copy.unit_bytes;
        let shift = at % 4 * 8;
        let value = (source[at.x / 4] >> shift.x) & mask;
        atomicAnd(&shared_words[at.y / 4], ~(mask << shift.y));
        atomicOr(&shared_words[at.y / 4], value << shift.y);
    }
}
