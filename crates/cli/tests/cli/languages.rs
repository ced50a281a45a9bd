//! Kernels in each language, and their compilers.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::test_dir::{TestDir, entry_point, wgsl};
use super::{Ran, run};

const GLSL: &str = "#version 460
layout(binding = 0) buffer Values { uint values[]; };
void main() { values[gl_WorkGroupID.x] *= FACTOR; }
";

const HLSL: &str = "[[vk::binding(0)]] RWStructuredBuffer<uint> values;
[numthreads(1, 1, 1)] void main(uint3 id : SV_GroupID) { values[id.x] *= FACTOR; }
[numthreads(1, 1, 1)] void add(uint3 id : SV_GroupID) { values[id.x] += FACTOR; }
";

const PAIR: &str = "--groups 2 --input 2xu32=1,2";

fn installed(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|it| it.join(program)).find(|it| it.is_file())
}

/// `gpulap run` with glslang alone on the path, and with glslc alone if it is installed.
fn with_each_compiler(dir: &TestDir, arguments: &str) -> Vec<Ran> {
    let glslang = installed("glslangValidator").expect("glslang-tools is installed");
    let compilers = [glslang].into_iter().chain(installed("glslc"));
    compilers.map(|compiler| with_only(&compiler, dir, arguments)).collect()
}

fn with_only(compiler: &Path, dir: &TestDir, arguments: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    symlink(compiler, folder.path().join(compiler.file_name().unwrap())).unwrap();
    run(dir.command(&format!("run {arguments}")).env("PATH", folder.path()))
}

#[track_caller]
fn assert_each_prints(dir: &TestDir, arguments: &str, lines: &str) {
    for ran in with_each_compiler(dir, &format!("{PAIR} {arguments}")) {
        ran.assert_prints(lines);
    }
}

#[test]
fn glsl_and_hlsl_take_macros() {
    let dir = TestDir::new().with("k.comp", GLSL).with("k.glsl", GLSL).with("k.hlsl", HLSL);
    assert_each_prints(&dir, "k.comp -D FACTOR=2 -DFACTOR=7", "0=2xu32=7,14");
    assert_each_prints(&dir, "k.glsl -D FACTOR", "0=2xu32=1,2");
    assert_each_prints(&dir, "k.hlsl -D FACTOR=3", "0=2xu32=3,6");
    assert_each_prints(&dir, "k.hlsl -D FACTOR=3 --entry add", "0=2xu32=4,5");
}

/// Like [`with_each_compiler`], and also with dxc and slangc alone if they are installed.
fn with_each_hlsl_compiler(dir: &TestDir, arguments: &str) -> Vec<Ran> {
    let others = ["dxc", "slangc"].into_iter().filter_map(installed);
    let others = others.map(|compiler| with_only(&compiler, dir, arguments));
    with_each_compiler(dir, arguments).into_iter().chain(others).collect()
}

const REGISTERS: &str = "RWStructuredBuffer<uint> target : register(u0);
StructuredBuffer<uint> source : register(t0);
cbuffer Settings : register(b0) { unsigned int gain; };
[numthreads(4, 1, 1)] void CSMain(uint i : SV_GroupIndex) { target[i] = source[3 - i] * gain; }";

const REGISTER_INPUTS: &str = "--input u32=10 --input 4xu32=1,2,3,4 --input 4xu32";

#[test]
fn each_class_of_hlsl_register_has_its_own_inputs() {
    let (declarations, function) = REGISTERS.rsplit_once('\n').unwrap();
    let dir = TestDir::new()
        .with("k.hlsl", REGISTERS)
        .with("named.comp", REGISTERS)
        .with("registers.h", declarations.replace("unsigned int", "uint"))
        .with("including.hlsl", format!("#include \"registers.h\"\n{function}"));
    for kernel in ["k.hlsl", "including.hlsl", "named.comp --language HLSL"] {
        for ran in with_each_hlsl_compiler(&dir, &format!("{kernel} {REGISTER_INPUTS}")) {
            ran.assert_prints("2=4xu32=40,30,20,10");
        }
    }
    dir.run("named.comp").assert_refusal(2, "It looks like HLSL: pass --language hlsl");
}

#[test]
fn registers_that_do_not_collide_are_bindings_and_an_edit_keeps_those_of_its_baseline() {
    let apart = REGISTERS.replace("t0", "t1").replace("b0", "b2");
    let dir = TestDir::new()
        .with("k.hlsl", REGISTERS)
        .with("apart.hlsl", apart)
        .with("constant.hlsl", REGISTERS.replace("source[3 - i] * gain", "(4 - i) * 10"));
    for ran in
        with_each_hlsl_compiler(&dir, "apart.hlsl --input 4xu32 --input 4xu32=2 --input u32=3")
    {
        ran.assert_prints("0=4xu32=6,6,6,6");
    }
    let report = dir.json(&format!("k.hlsl {REGISTER_INPUTS} --against constant.hlsl"), 0);
    assert_eq!(report["variants"][1]["outputs_match"], true);
}

#[test]
fn slang_runs_or_its_compiler_is_named() {
    let source = "RWStructuredBuffer<uint> values;
        [shader(\"compute\")] [numthreads(1, 1, 1)]
        void computeMain(uint3 id : SV_GroupID, uniform uint add) { values[id.x] += add * FACTOR; }";
    let dir = TestDir::new().with("k.slang", source);
    let arguments = format!("k.slang {PAIR} --constant u32=5 -D FACTOR=2");
    run(dir.command(&format!("run {arguments}")).env("PATH", "")).assert_refusal(2, "needs slangc");
    match installed("slangc") {
        Some(_) => dir.run(&arguments).assert_prints("0=2xu32=11,12"),
        None => eprintln!("only the refusal is tested: slangc is not installed"),
    }
}

#[test]
fn a_failed_compiler_is_explained_in_a_few_lines_and_another_is_tried() {
    let dir = TestDir::new()
        .with("k.hlsl", HLSL)
        .with("none.comp", GLSL.replace("#version 460", ""))
        .with("old.comp", GLSL.replace("460", "100"))
        .with("bin/dxc", "#!/bin/sh\nkill -SEGV $$");
    dir.run("none.comp").assert_refusal(2, "has no #version line. Begin it with #version 450");
    let ran = dir.run("old.comp");
    assert!(ran.status == 2 && ran.stderr.lines().count() <= 15, "{ran:?}");

    // A child copies it, since a file that another test's fork has open for writing cannot be run.
    fs::set_permissions(dir.path("bin/dxc"), fs::Permissions::from_mode(0o755)).unwrap();
    dir.tool("cp", "bin/dxc dxc");
    let mut command = dir.command(&format!("run k.hlsl {PAIR} -D FACTOR=3"));
    command.env("PATH", dir.as_ref());
    run(&mut command).assert_refusal(2, "dxc has crashed (signal: 11");
    symlink(installed("glslangValidator").unwrap(), dir.path("glslangValidator")).unwrap();
    run(command).assert_prints("0=2xu32=3,6");
}

#[test]
fn a_header_is_found_beside_the_kernel_or_through_a_flag() {
    let includes = "#include \"near.h\"\n#include \"far.h\"\n";
    // Only glslc enables this extension by default.
    let extension = "#extension GL_GOOGLE_include_directive : require";
    let dir = TestDir::new()
        .with("src/k.comp", GLSL.replacen('\n', &format!("\n{extension}\n{includes}"), 1))
        .with("src/k.hlsl", format!("{includes}{HLSL}"))
        .with("src/marked.hlsl", format!("\u{feff}{includes}{HLSL}"))
        .with("src/near.h", "#define NEAR 2\n")
        .with("lib/far.h", "#define FACTOR (NEAR + 3)\n");
    for kernel in ["src/k.comp", "src/k.hlsl", "src/marked.hlsl"] {
        assert_each_prints(&dir, &format!("{kernel} -I lib"), "0=2xu32=5,10");
        for ran in with_each_compiler(&dir, &format!("{kernel} {PAIR}")) {
            ran.assert_says(2, &[kernel, "far.h"]);
        }
    }
}

#[test]
fn spirv_needs_no_compiler_and_takes_constants_by_id_or_name() {
    let constant = "\nlayout(constant_id = 4) const uint FACTOR = 2;\n";
    let dir = TestDir::new().with("k.comp", GLSL.replacen('\n', constant, 1));
    dir.tool("glslangValidator", "-V k.comp -o k.spv");
    for (flag, values) in [("", "2,4"), ("--spec 4=3", "3,6"), ("--spec FACTOR=5", "5,10")] {
        let ran = run(dir.command(&format!("run k.spv {PAIR} {flag}")).env("PATH", ""));
        ran.assert_prints(&format!("0=2xu32={values}"));
    }
    dir.run(&format!("k.spv {PAIR} --spec 9=1")).assert_refusal(2, "9");
    dir.run(&format!("k.spv {PAIR} -D A=1")).assert_refusal(2, "cannot define A");

    fs::write(dir.path("cut.spv"), &dir.read("k.spv")[..101]).unwrap();
    dir.run(&format!("cut.spv {PAIR}")).assert_refusal(2, "cut.spv");
}

#[test]
fn a_missing_compiler_is_named_with_its_package() {
    let dir = TestDir::new().with("k.comp", GLSL);
    for command in ["run", "bench", "bench --sweep FACTOR=1,2"] {
        let ran = run(dir.command(&format!("{command} k.comp {PAIR}")).env("PATH", dir.as_ref()));
        ran.assert_refusal(2, "need glslc or glslangValidator on the path. Install one");
    }
}

#[test]
fn an_error_shows_its_file_and_line() {
    let dir = TestDir::new()
        .with("k.comp", GLSL)
        .with("k.hlsl", HLSL)
        .with("k.wgsl", wgsl("u32", "a[i] = FACTOR;"));
    for (kernel, place) in [("k.comp", "k.comp:3"), ("k.hlsl", "k.hlsl:2"), ("k.wgsl", "k.wgsl:4:")]
    {
        for ran in with_each_compiler(&dir, &format!("{kernel} {PAIR}")) {
            ran.assert_says(2, &[place, "FACTOR"]);
        }
    }
}

#[test]
fn a_file_from_a_windows_editor_runs() {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let dir = TestDir::new()
        .with("K.COMP", saved(GLSL))
        .with("k.hlsl", saved(HLSL))
        .with("k.wgsl", saved(&wgsl("u32", "a[i] *= 3;")));
    let utf16: Vec<_> = saved(GLSL).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = [b"// \xe9\n", wgsl("u32", "a[i] *= 3;").as_bytes()].concat();
    let dir = dir.with("wide.comp", utf16).with("latin.wgsl", latin1);
    assert_each_prints(&dir, "wide.comp -D FACTOR=3", "0=2xu32=3,6");
    for arguments in ["K.COMP -D FACTOR=3", "k.hlsl -D FACTOR=3", "k.wgsl", "latin.wgsl"] {
        assert_each_prints(&dir, arguments, "0=2xu32=3,6");
    }
    for ran in with_each_compiler(&dir, &format!("K.COMP {PAIR}")) {
        ran.assert_says(2, &["K.COMP:3"]);
    }
}

#[test]
fn a_name_may_look_like_a_flag() {
    let dir = TestDir::new().with("-é'$.comp", GLSL);
    assert_each_prints(&dir, "-D FACTOR=3 -- -é'$.comp", "0=2xu32=3,6");
}

#[test]
fn the_entry_point_is_main_unless_one_that_exists_is_named() {
    let source = wgsl("u32", "a[i] *= 3;") + &entry_point("add", "a[i] += 3;");
    let dir = TestDir::new().with("k.wgsl", &source).with("k.comp", GLSL).with("k.hlsl", HLSL);
    let dir = dir.with("other.wgsl", source.replace("main", "triple"));
    dir.run(&format!("k.wgsl {PAIR} --entry add")).assert_prints("0=2xu32=4,5");
    dir.run(&format!("k.wgsl {PAIR}")).assert_prints("0=2xu32=3,6");
    dir.run(&format!("other.wgsl {PAIR}")).assert_says(2, &["triple", "add"]);
    dir.run(&format!("k.wgsl {PAIR} --entry sum")).assert_says(2, &["sum", "main", "add"]);
    for kernel in ["k.comp", "k.hlsl"] {
        for ran in with_each_compiler(&dir, &format!("{kernel} {PAIR} -D FACTOR --entry sum")) {
            ran.assert_says(2, &[kernel, "sum"]);
        }
    }
}

#[test]
fn a_file_that_is_no_kernel_is_refused_by_name() {
    let dir = TestDir::new().with("k.cl", "").with("empty.wgsl", "").with("text.spv", "void main");
    dir.run("k.cl").assert_refusal(2, "cannot tell the language of \"k.cl\"");
    dir.run("none.wgsl").assert_refusal(2, "cannot read \"none.wgsl\"");
    dir.run("empty.wgsl").assert_refusal(2, "empty.wgsl");
    dir.run("text.spv").assert_refusal(2, "text.spv");
}

#[test]
fn describe_lists_what_a_kernel_takes() {
    let dir = TestDir::new().with("k.comp", GLSL);
    dir.run("k.comp -D FACTOR --describe")
        .assert_says(0, &["main: workgroups of 1x1x1", "set 0, binding 0", "storage", "u32"]);
}
