//! What `gpulap run` is given, and what it prints, saves and checks.

use super::test_dir::{TestDir, wgsl};
use super::{names_in, run};

/// `words.wgsl` and `floats.wgsl` copy `a` to `b`.
fn copiers() -> TestDir {
    let copy = |element| wgsl(element, "b[i] = a[i];").replacen("read_write", "read", 1);
    TestDir::new().with("words.wgsl", copy("u32")).with("floats.wgsl", copy("f32"))
}

#[test]
fn every_form_of_value_reaches_the_kernel() {
    let raw = [1.5_f32, -2.0, 0.0, 8.0].map(f32::to_le_bytes);
    let dir = copiers().with("x.bin", raw.as_flattened());
    for (value, copied) in [
        ("2x2xf32=1,2,3,4", "1,2,3,4"),
        ("2x2xf32=[[1, 2], [3 4e1]]", "1,2,3,40"),
        ("4xf32", "0,0,0,0"),
        ("4xf32=1.5", "1.5,1.5,1.5,1.5"),
        ("4xf32=nan,inf,-inf,-0", "NaN,inf,-inf,-0"),
        ("4xf32=@x.bin", "1.5,-2,0,8"),
    ] {
        let mut command = dir.command("run floats.wgsl --groups 4 --input");
        let ran = run(command.args([value, "--input", "2x2xf32=9"]));
        ran.assert_prints(&format!("1=2x2xf32={copied}"));
    }
}

#[test]
fn small_numbers_are_packed_into_words() {
    let dir = copiers();
    for (value, word) in [
        ("2xf16=1,-2", 0xc000_3c00_u32),
        ("2xbf16=1,-2", 0xc000_3f80),
        ("4xi8=1,2,3,-1", 0xff03_0201),
    ] {
        dir.run(&format!("words.wgsl --input {value} --input u32"))
            .assert_prints(&format!("1=u32={word}"));
        let kind = value.split('=').next().unwrap();
        dir.run(&format!("words.wgsl --input u32={word} --input {kind}"))
            .assert_prints(&format!("1={value}"));
    }
}

#[test]
fn random_inputs_are_the_same_in_every_run_and_differ_from_each_other() {
    let dir = TestDir::new().with("k.wgsl", wgsl("f32", "b[i] -= a[i];"));
    let ran = || dir.run("k.wgsl --input f32=random --input f32=random");
    let first = ran();
    ran().assert_prints(first.stdout.trim_end());
    let difference: f32 = first.stdout.trim_end().rsplit('=').next().unwrap().parse().unwrap();
    assert!(difference != 0.0 && difference.abs() <= 2.0, "{first:?}");
}

#[test]
fn constants_follow_each_other_and_must_fill_the_block() {
    let block = "struct Line { slope: f32, shift: i32 } var<immediate> line: Line;";
    let source = wgsl("f32", "a[i] = a[i] * line.slope + f32(line.shift);") + block;
    let dir = TestDir::new().with("k.wgsl", source);
    let first = "--input f32=2 --constant f32=1.5";
    dir.run(&format!("k.wgsl {first} --constant i32=-10")).assert_prints("0=f32=-7");
    dir.run(&format!("k.wgsl {first}"))
        .assert_refusal(2, "takes 8 bytes of constants, and was given 4");
}

#[test]
fn a_binding_that_is_not_used_may_have_an_input_or_none() {
    let dir = TestDir::new().with("k.wgsl", wgsl("u32", "b[i] += 1;"));
    dir.run("k.wgsl --input u32=5").assert_prints("0=u32=6");
    dir.run("k.wgsl --input u32=5 --input u32=7").assert_prints("1=u32=8");
}

#[test]
fn an_output_goes_to_a_file_and_replaces_one_only_with_force() {
    let dir = copiers();
    let save = |word: u32, flag: &str| {
        dir.run(&format!("words.wgsl --input u32={word} --input u32 --output 1=@out.bin {flag}"))
    };
    save(0x0403_0201, "").assert_prints("");
    save(9, "").assert_refusal(2, "--force");
    assert_eq!(dir.read("out.bin"), [1, 2, 3, 4]);
    save(9, "--force").assert_prints("");
    assert_eq!(dir.read("out.bin"), [9, 0, 0, 0]);
}

#[test]
fn a_wrong_output_shows_its_count_its_first_and_its_worst() {
    let dir = copiers();
    let expect = |values: &str| {
        dir.run(&format!(
            "floats.wgsl --groups 4 --input 4xf32=1,2,3,nan --input 2x2xf32 --expect 1=2x2xf32={values}"
        ))
    };
    expect("1,2,3,nan").assert_prints("1=2x2xf32=1,2,3,NaN");
    expect("1,2.5,30,nan").assert_says(
        1,
        &["output 1: 2 of 4 f32", "first, [0, 1] is 2, not 2.5", "worst, [1, 0] is 3, not 30"],
    );
}

#[test]
fn floats_have_tolerances_and_integers_have_none() {
    let dir = copiers();
    let floats = "floats.wgsl --input f32=101 --input f32 --expect 1=f32=100";
    for (flags, status) in
        [("", 1), ("--atol 0.9", 1), ("--atol 1.1", 0), ("--rtol 0.009", 1), ("--rtol 0.011", 0)]
    {
        assert_eq!(dir.run(&format!("{floats} {flags}")).status, status, "{flags}");
    }
    dir.run("words.wgsl --input u32=101 --input u32 --expect 1=u32=100 --atol 9 --rtol 9")
        .assert_says(1, &["1 of 1 u32 elements differ"]);
}

#[test]
fn bytes_are_read_as_the_kernel_declares_them_unless_a_flag_says() {
    let dir = copiers();
    let arguments = "floats.wgsl --input f32=1 --input 4xu8";
    dir.run(arguments).assert_prints("1=1xf32=1");
    dir.run(&format!("{arguments} --type 1=bf16")).assert_prints("1=2xbf16=0,1");
}

#[test]
fn bad_input_is_refused_by_name_and_nothing_is_written() {
    let dir = copiers().with("short.bin", [0; 3]);
    let before = names_in(&dir);
    for (arguments, words) in [
        ("", "takes 2 inputs (\"a\" at set 0, binding 0, \"b\" at set 0, binding 1)"),
        ("--input f32 --input f32", "and was given 3"),
        ("--input 3xf32=1,2", "input 1: the value \"3xf32=1,2\": 3xf32 has 3 elements"),
        ("--input 4xf23", "f23"),
        ("--input 4xi32", "input 1 (4xi32) does not fit"),
        ("--input 2xu8", "it has 2 bytes, and needs 4"),
        ("--input f32=@short.bin", "\"short.bin\" has 3 bytes, and f32 takes 4"),
        ("--input 1000000000000xf32=random", "input 1 (1000000000000xf32) has 4000000000000 bytes"),
        ("--input f32 --groups 1,4000000000", "the grid [1, 4000000000, 1] is not within"),
        ("--input f32 --groups 0", "the grid [0, 1, 1]"),
        ("--input f32 --groups N/4", "\"N\" is neither"),
        ("--input f32 --expect 2=f32", "there is no output 2"),
        ("--input f32 --expect 1=2xf32", "output 1 is f32, and cannot be 2xf32"),
        ("--input f32 --expect 1=u32", "output 1 is f32, and cannot be u32"),
        ("--input f32 --type 1=f64", "output 1 are not all f64"),
        ("--input f32 --atol -1", "a tolerance is 0 or more"),
        ("--input f32 --output 2=@x.npy", "there is no output 2"),
        ("--input f32 --output 1=@", "--output 1=@FILE"),
        ("--input f32 --output 1=@none/x.npy", "there is no folder \"none\""),
        ("--input f32 --device vulkan://99", "99"),
    ] {
        let arguments = format!("floats.wgsl --output 0=@a.npy --input f32 {arguments}");
        dir.run(&arguments).assert_refusal(2, words);
        dir.bench(&arguments).assert_refusal(2, words);
    }
    assert_eq!(names_in(&dir), before);
}

#[test]
fn a_kernel_that_runs_too_long_ends_at_the_timeout() {
    // lavapipe leaves a loop after 65,535 iterations, so the grid is what makes this take hours.
    let spin = wgsl("u32", "for (var n = 0; n < 60000; n++) { a[0] = a[0] * 3 + a[a[0] & 1]; }");
    let dir = TestDir::new().with("k.wgsl", spin);
    let arguments = "k.wgsl --input 2xu32=1 --groups 60000,1000 --timeout 200ms";
    for ran in [dir.run(arguments), dir.bench(arguments)] {
        ran.assert_refusal(2, "has not ended after 200ms");
    }
}

#[test]
fn describing_into_a_closed_pipe_is_not_a_failure() {
    let dir = TestDir::new().with("k.wgsl", wgsl("u32", "a[i] += 1;"));
    let (_, closed) = std::io::pipe().unwrap();
    crate::run(dir.command("run k.wgsl --describe").stdout(closed)).assert_prints("");
}
