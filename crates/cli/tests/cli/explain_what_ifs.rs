//! The what-ifs of `gpulap explain` that are real fixes, and the estimates of the others.

use gpulap_spirv::Module;
use gpulap_spirv::access::Accesses;
use gpulap_spirv::analysis::{Analysis, DivisorLogger, Launch, Operation, WhatIf, Work};
use serde_json::Value;

use super::explain::{INPUTS, findings, strided};
use super::test_dir::TestDir;

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)).collect()
}

/// Compiles GLSL, and lets `check` rewrite and run it.
pub fn analyse(source: &str, grid: [u32; 3], check: impl FnOnce(&TestDir, &[u32], &Analysis<'_>)) {
    let dir = TestDir::new().with("k.comp", source);
    dir.tool("glslangValidator", "-V --target-env vulkan1.2 k.comp -o k.spv");
    let code = words(&dir.read("k.spv"));
    let module = Module::parse(&code).unwrap();
    let entry = module.entry_point(b"main").unwrap();
    let accesses = Accesses::find(&entry, &[], &[]).unwrap();
    let workgroup_size = entry.workgroup_size(&[]).unwrap();
    let launch = Launch { grid, workgroup_size, overlapping: Vec::new() };
    check(&dir, &code, &Analysis::new(&accesses, launch).unwrap());
}

/// Validates and runs a module, and returns what the input with the index `output` then holds.
pub fn run(
    dir: &TestDir,
    code: &[u32],
    [x, y, z]: [u32; 3],
    inputs: &str,
    output: usize,
) -> Vec<u32> {
    let bytes: Vec<u8> = code.iter().flat_map(|word| word.to_ne_bytes()).collect();
    std::fs::write(dir.path("copy.spv"), bytes).unwrap();
    dir.tool("spirv-val", "--target-env vulkan1.2 copy.spv");
    dir.run(&format!("copy.spv --groups {x},{y},{z} {inputs} --output {output}=@out.bin --force"))
        .assert_says(0, &[]);
    words(&dir.read("out.bin"))
}

fn explain(source: &str, inputs: &str) -> Value {
    let dir = TestDir::new().with("k.comp", source);
    dir.gpulap(&format!("explain k.comp {inputs} --format json")).json(0)
}

#[test]
fn merged_workgroups_see_the_built_ins_of_the_original() {
    let source = "#version 460
        layout(local_size_x_id = 0, local_size_x = 3, local_size_y = 2, local_size_z = 2) in;
        layout(binding = 0) writeonly buffer Y { uvec4 y[][3]; };
        void main() {
            uvec3 size = gl_NumWorkGroups * gl_WorkGroupSize, id = gl_GlobalInvocationID;
            uint i = (id.z * size.y + id.y) * size.x + id.x;
            y[i][0] = uvec4(gl_LocalInvocationID, gl_LocalInvocationIndex);
            y[i][1] = uvec4(gl_WorkGroupID, gl_WorkGroupSize.x);
            y[i][2] = uvec4(gl_LocalInvocationID.x, gl_WorkGroupID.x, gl_WorkGroupID.y, gl_NumWorkGroups.x);
        }";
    let grid = [10, 2, 2];
    analyse(source, grid, |dir, code, analysis| {
        let expected = run(dir, code, grid, "--input 5760xu32", 0);
        assert_eq!(expected[5748..], [2, 1, 1, 11, 9, 1, 1, 3, 2, 9, 1, 10]);
        let merged = WhatIf::Merged(5);
        let copy = merged.apply(analysis).unwrap();
        assert_eq!(merged.grid(grid), [2, 2, 2]);
        assert_eq!(run(dir, &copy, [2, 2, 2], "--input 5760xu32 --input 1xu32", 0), expected);
        assert!(WhatIf::Merged(4).apply(analysis).is_err());
    });
}

#[test]
fn workgroups_whose_invocations_cooperate_are_not_merged() {
    for body in
        ["part[i % 2] = i;", "barrier();", "i = subgroupAdd(i);", "i += gl_SubgroupInvocationID;"]
    {
        let source = format!(
            "#version 460
             #extension GL_KHR_shader_subgroup_arithmetic : require
             layout(local_size_x = 2) in;
             layout(binding = 0) buffer Y {{ uint y; }};
             shared uint part[2];
             void main() {{ uint i = gl_GlobalInvocationID.x; {body} y = i; }}"
        );
        analyse(&source, [8, 1, 1], |_, _, analysis| {
            assert!(WhatIf::Merged(2).apply(analysis).is_err(), "{body}");
        });
    }
}

#[test]
fn small_workgroups_are_merged_where_the_grid_allows_it() {
    let source = strided("y[i] = x[i];").replace("64", "2");
    for (groups, what_if, is_bound) in
        [(1000, "each workgroup had 250 invocations", false), (1009, "did nothing", true)]
    {
        let report = explain(&source, &INPUTS.replace("64", &groups.to_string()));
        assert_eq!(findings(&report, "small_workgroup")[0]["gain_is_bound"], is_bound);
        assert!(report["what_ifs"].to_string().contains(what_if), "{report:#}");
    }
}

#[test]
fn divisors_that_never_vary_become_constants_and_give_the_same_results() {
    let source = "#version 460
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 64) in;
        layout(push_constant) uniform Constants { int d; };
        layout(binding = 0) writeonly buffer Y { int y[][6]; };
        void main() {
            int i = int(gl_GlobalInvocationID.x), n = 1000 * i - 7777;
            y[i][0] = n / -d;
            ivec2 pair = ivec2(n, i) / ivec2(d, d + 1);
            y[i][1] = pair.x + 100 * pair.y;
            y[i][2] = int((uint64_t(i) << 40) / (uint64_t(d) << 33));
            y[i][3] = int16_t(n) / int16_t(-d);
            y[i][4] = n / (i == 100 ? d + 1 : d);
            if (i > 1000) y[i][5] = n / d;
        }";
    let grid = [2, 1, 1];
    analyse(source, grid, |dir, code, analysis| {
        let inputs = "--constant i32=7 --input 768xi32";
        let statements = &analysis.outline().statements;
        let divides = |&position: &usize| {
            matches!(statements[position].work, Work::Arithmetic(Operation::IntegerDivision, ..))
        };
        let divisions = Vec::from_iter((0..statements.len()).filter(divides));
        let logger = DivisorLogger::new(analysis, &divisions).unwrap();
        let with_log = format!("{inputs} --input {}xu32", logger.log_words());
        let fixed = logger.read(&run(dir, &logger.code, grid, &with_log, 1));
        let minus_7 = (-7_i32).cast_unsigned();
        let values = Vec::from_iter(fixed.iter().map(|it| &it.words[..]));
        assert_eq!(values, [&[minus_7][..], &[7, 8], &[0, 14], &[minus_7]]);

        let copy = WhatIf::ConstantDivisors(fixed).apply(analysis).unwrap();
        let expected = run(dir, code, grid, inputs, 0);
        assert_eq!(run(dir, &copy, grid, &with_log, 0), expected);
        // Only the division that was left alone follows another constant.
        let other = run(dir, &copy, grid, &with_log.replace("=7", "=9"), 0);
        assert!(other[..4] == expected[..4] && other[4] != expected[4]);
    });
}

#[test]
fn a_divisor_that_varies_or_that_the_kernel_writes_has_no_gain() {
    for (divisor, words) in [("i + 2", "integers that vary"), ("uint(y[i]) + 2", "the same")] {
        let body = format!(
            "uint d = {divisor}, at = i;
             for (uint k = 0; k < 8; k++) at = at / d + k % d;
             y[i] = x[at];"
        );
        let report = explain(&strided(&body), INPUTS);
        let finding = findings(&report, "integer_division")[0];
        assert!(finding["text"].to_string().contains(words), "{finding}");
        assert_eq!(finding["gain"], Value::Null);
    }
}

#[test]
fn combining_atomics_leaves_one_for_each_workgroup_and_address() {
    let source = strided("for (uint k = 0; k < 8; k++) atomicAdd(y[i % 4], uint(x[i]));")
        .replace("float y", "uint y");
    let report = explain(&source, &INPUTS.replace("4096xf32", "4xu32"));
    let text = findings(&report, "atomics")[0]["text"].to_string();
    assert!(text.contains("32768 atomics") && text.contains("leaves about 256."), "{text}");
}

#[test]
fn each_division_of_wgsl_has_its_own_divisor_and_line() {
    let source = "var<immediate> base: i32;
        @group(0) @binding(0) var<storage, read_write> y: array<i32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
            var value = y[id.x] / 3;
            for (var k = 0; k < 8; k++) {
                value = value / base + value % (base + 1);
            }
            y[id.x] = clamp(value, 0, 9);
        }";
    let dir = TestDir::new().with("k.wgsl", source);
    let report =
        dir.gpulap("explain k.wgsl --input 64xi32=999 --constant i32=7 --format json").json(0);
    assert_eq!(report["counts"]["operations"]["integer_division"], 64 * 8 * 2);
    let finding = findings(&report, "integer_division")[0];
    assert!(finding["line"] == 6 && finding["gain"].is_f64(), "{report:#}");
}
