//! SPIR-V: reflection, and every pass.

use std::fs;
use std::process::Command;

use gpulap_spirv::access::{Accesses, Options};
use gpulap_spirv::clock::{self, Width};
use gpulap_spirv::{
    EntryPoint, Module, OneSet, Specialization, body_hash, indirect_addresses, nudge_angles,
};

const BINDINGS: &str = "#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint N = 4;
layout(constant_id = 2) const bool FLIP = true;
layout(push_constant) uniform Constants { uint count; layout(row_major) mat2x3 turn; };
layout(binding = 0) buffer Values { float v[]; } values[2];
layout(set = 1, binding = 3) uniform Table { vec4 rows[N]; };
layout(binding = 2, r32f) uniform imageBuffer texels;
shared float tile[FLIP ? N * 2 : N / 2];
float twice(float x) { return x * turn[0].x; }
void main() {
    if (gl_GlobalInvocationID.x >= count) return;
    tile[gl_LocalInvocationIndex] = twice(rows[1].x + imageLoad(texels, 0).x);
    values[1].v[gl_WorkGroupID.x] = tile[0];
}";

const ADDRESSES: &str = "#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shared_memory_block : require
layout(buffer_reference) buffer Node;
layout(buffer_reference) buffer Node { Node next[2]; uint value; };
layout(push_constant) uniform Constants { Node first[2]; uint step; };
layout(binding = 0) buffer List { Node all[]; };
shared Words { uint words[4]; };
void main() { words[0] = step; first[1].next[0].value = all[step].value + words[1]; }";

const IMAGES: &str = "#version 450
layout(binding = 0) uniform sampler2D source;
layout(binding = 1, rgba8) uniform writeonly image2DArray targets[];
void main() {
    ivec3 at = ivec3(gl_GlobalInvocationID);
    imageStore(targets[1], at, sin(texture(source, at.xy)) + texelFetch(source, at.xy, 1));
}";

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        compile(BINDINGS, "vulkan1.0", "-g"),
        compile(BINDINGS, "vulkan1.3", "-g0"),
        compile(ADDRESSES, "vulkan1.2", "-g"),
        compile(IMAGES, "vulkan1.2", "-g0"),
    ]
}

pub fn compile(source: &str, target: &str, debug_flag: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.comp"), source).unwrap();
    let mut glslang = Command::new("glslangValidator");
    glslang.current_dir(&folder).args(["-V", "--target-env", target, debug_flag, "k.comp"]);
    let compiled = glslang.output().expect("glslangValidator is installed");
    assert!(compiled.status.success(), "{compiled:?}");
    fs::read(folder.path().join("comp.spv")).unwrap()
}

pub fn words(input: &[u8]) -> Vec<u32> {
    input.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

pub fn check(input: &[u8]) -> Option<()> {
    let code = words(input);
    body_hash(&code);
    // The runtime has its own reflection.
    // SAFETY: it is only read, and not run.
    let runtime = unsafe { gpulap::Code::spirv_bytes(input) };
    let _ = (runtime.entry_points(), runtime.bindings(), runtime.features(), runtime.extensions());

    let module = Module::parse(&code).ok()?;
    // Nothing reads the generator's word, so it serves as a constant's value.
    let given = [Specialization { id: 1, value: code[2].to_le_bytes().into() }];
    let _ = (module.source_file(), module.source_text(), module.hints());
    let _ = (module.declared_bindings(), OneSet::of(&module));
    expect_module(Ok(module.without_shared_layout()));
    expect_module(module.frozen(&given));
    expect_module(module.pinned(&given));
    expect_module(module.with_grid_base([1, 2, 3], [64, 1, 1]));
    expect_module(Ok(module.rebound(&[([0, 1], [2, 3])])));
    expect_module(Ok(module.with_array_lengths(|_, _| 2)));
    nudge_angles(&module).transpose().into_iter().for_each(expect_module);
    for entry in module.entry_points().take(4) {
        check_entry_point(&entry, &[]);
        check_entry_point(&entry, &given);
    }
    module.check().ok()
}

fn check_entry_point(entry: &EntryPoint<'_>, given: &[Specialization]) {
    let _ = (entry.workgroup_size(given), entry.settings(), entry.reflect(given));
    let _ = entry.push_constant_bytes(given);
    if let Ok(types) = entry.pointer_types(given) {
        for root in types.bindings.iter().map(|it| it.1).chain(types.block) {
            let found = types.addresses(root, 256, &mut 1000);
            assert!(found.iter().all(|&(offset, _)| offset + 8 <= 256));
        }
    }
    expect_module(indirect_addresses(entry));
    if let Ok(accesses) = Accesses::find(entry, given, &[]) {
        let _ = (accesses.reinterprets_floats(), accesses.float_constants());
        let options = Options { footprint: true, races: true, memories: 2, ..Options::default() };
        expect_module(accesses.instrument(&options).map(|it| it.code));
    }
    for width in [Width::Full, Width::Low32] {
        expect_module(clock::instrument(entry, given, 0..128, width).map(|it| it.code));
        expect_module(clock::instrument_borrowing(entry, given, width).map(|it| it.code));
    }
}

/// A pass may return an error, but any code that it returns must parse.
pub fn expect_module(passed: gpulap_spirv::Result<Vec<u32>>) {
    if let Ok(code) = passed {
        Module::parse(&code).unwrap();
    }
}
