//! Archives and tables as inputs and outputs, and values and flags as people type them.

use super::run;
use super::test_dir::{TestDir, wgsl};

/// What `numpy.savez_compressed(f, x=float64([[1.5, 2], [3, 4]]), n=int64([7, -1]))` writes.
const NPZ: &[u8] = include_bytes!("../kernels/arrays.npz");

/// `k.wgsl` and `u.wgsl` may write their one input, so `run` prints that.
fn dir() -> TestDir {
    let printer = |element| wgsl(element, "a[i] += 0;");
    TestDir::new().with("k.wgsl", printer("f32")).with("u.wgsl", printer("u32")).with("x.npz", NPZ)
}

#[test]
fn an_array_is_taken_from_an_archive_by_name_and_converted_if_its_numbers_fit() {
    let dir = dir();
    dir.run("k.wgsl --input 4xf32=@x.npz:x").assert_prints("0=4xf32=1.5,2,3,4");
    dir.run("k.wgsl --input f32=x.npz:x").assert_prints("0=2x2xf32=1.5,2,3,4");
    dir.run("u.wgsl --input i32=@x.npz:n").assert_prints("0=2xi32=7,-1");
    dir.run("k.wgsl --input x.npz").assert_refusal(2, "holds 2 arrays (n, x); name one");
    dir.run("k.wgsl --input @x.npz:x").assert_refusal(2, "convert a file's numbers with f32=@FILE");
    dir.run("u.wgsl --input u32=@x.npz:n").assert_refusal(2, "-1 is outside u32's range");
    dir.run("u.wgsl --input u32=@x.npz:x").assert_refusal(2, "\"1.5\" is not a whole number");
    dir.with("cut.npz", &NPZ[..200]).run("k.wgsl --input @cut.npz").assert_refusal(2, "cut.npz");
}

#[test]
fn a_tensor_is_taken_from_a_safetensors_file() {
    let header = r#"{"__metadata__":{"format":"pt"},"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},
        "w.0":{"dtype":"BF16","shape":[1,2],"data_offsets":[4,8]}}"#;
    let length = (header.len() as u64).to_le_bytes();
    let file = [&length, header.as_bytes(), &[0, 0, 0, 0, 0x80, 0x3f, 0, 0xc0]].concat();
    let dir = dir().with("m.safetensors", &file).with("cut.safetensors", &file[..file.len() - 1]);
    dir.run("k.wgsl --input f32=@m.safetensors:w.0").assert_prints("0=1x2xf32=1,-2");
    dir.run("k.wgsl --input f32=@cut.safetensors:w.0").assert_refusal(2, "is cut short");
}

#[test]
fn an_output_is_saved_in_the_format_that_its_name_says() {
    let dir = dir();
    for name in ["o.npz", "o.safetensors", "o.csv", "o.tsv"] {
        dir.run(&format!("k.wgsl --input 2x2xf32=0.1,-2,3e30,nan --output 0={name}"))
            .assert_prints("");
        dir.run(&format!("k.wgsl --input 4xf32=@{name}")).assert_prints("0=4xf32=0.1,-2,3e30,NaN");
    }
    assert_eq!(dir.read("o.csv"), b"0.1,-2\n3e30,NaN\n");
    assert!(dir.read("o.npz").starts_with(b"PK"));
    assert!(
        dir.read("o.safetensors")[8..].starts_with(br#"{"arr_0":{"dtype":"F32","shape":[2,2]"#)
    );
}

#[test]
fn a_table_is_read_as_its_writer_meant_it_or_refused() {
    let read = |text: &[u8]| {
        let dir = TestDir::new().with("t.csv", text);
        let value =
            format!("2x2xf32=@{}", dir.path("t.csv").display()).parse::<gpulap_bench::Value>();
        value.map(|value| value.to_string()).map_err(|error| error.to_string())
    };
    let utf16: Vec<u8> =
        "\u{feff}1.5\t2\r\n3\t1024.5".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let tables = [
        "1.5,2\n3,1024.5",
        "\u{feff}Weights, run 2\r\n\r\nx,y\r\n\"1.5\", 2,\r\n3,\"1,024.5\",\r\n,,\r\n",
        "# saved by NumPy\n1.500e+00  2.000e+00\n3.000e+00  1.0245e+03\n",
        ",0,1\n0,1.5,2\n1,3,1024.5\n",
        "sep=;\n1,5;2\n3;1.024,5\n",
    ];
    for table in tables.map(str::as_bytes).into_iter().chain([&*utf16]) {
        assert_eq!(read(table).unwrap(), "2x2xf32=1.5,2,3,1024.5");
    }
    for (table, words) in [
        ("1;2\n3;1,024", "1,024 on line 2 may have decimals or thousands"),
        ("1,5;2\n3;1.024", "1.024 on line 2 may have decimals or thousands"),
        ("0,1\n1,2\n3,4", "has 3x2 numbers, and 2x2xf32 takes 4"),
        ("1,2\n#N/A,4\n5,6", "line 2: \"#N/A\" is not a number"),
        (",2\n3,4", "line 1: \"\" is not a number"),
        ("1,2\n3,4,5", "line 2: the rows above have 2 cells, and this one has 3"),
    ] {
        let message = read(table.as_bytes()).unwrap_err();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn flags_are_taken_as_people_type_them() {
    let dir = dir();
    dir.run(
        "k.wgsl --input 2xF32=1.0f --output 0=@x.npy --groups (2,1,1) --timeout 1min --device 0",
    )
    .assert_prints("");
    let mut command = dir.command("run ../k.wgsl --input @~/x.npy --output 0=@~/y.npy");
    std::fs::create_dir(dir.path("below")).unwrap();
    run(command.env("HOME", dir.as_ref()).current_dir(dir.path("below"))).assert_prints("");
    assert_eq!(dir.read("y.npy"), dir.read("x.npy"));
    assert_eq!(dir.bench("k.wgsl --input x.npy --format JSON --mode COLD").json(0)["mode"], "cold");
    dir.run("k.wgsl --input x.npy --groups 1,024").assert_says(2, &["1,024 is ambiguous"]);
}
