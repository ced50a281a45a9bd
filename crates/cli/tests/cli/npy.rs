//! NumPy's files.

use super::test_dir::{TestDir, wgsl};

/// A file with the header that NumPy writes.
fn npy(version: u8, descr: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let text = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}");
    let length_bytes = if version == 1 { 2 } else { 4 };
    let length = 128 - 8 - length_bytes;
    let text = format!("{text:0$}\n", length - 1);
    let length = &(length as u32).to_le_bytes()[..length_bytes];
    [b"\x93NUMPY", &[version, 0][..], length, text.as_bytes(), data].concat()
}

fn words(values: impl IntoIterator<Item = u32>, bytes: fn(u32) -> [u8; 4]) -> Vec<u8> {
    values.into_iter().flat_map(bytes).collect()
}

/// `k.wgsl` may write its one input, so `run` prints that.
fn with_file(contents: &[u8]) -> TestDir {
    TestDir::new().with("k.wgsl", wgsl("u32", "a[i] |= i;")).with("x.npy", contents)
}

#[track_caller]
fn assert_reads(contents: &[u8], value: &str) {
    with_file(contents).run("k.wgsl --input @x.npy").assert_prints(&format!("0={value}"));
}

#[test]
fn each_version_is_read_in_either_byte_order() {
    let (little, big) = (words(1..=6, u32::to_le_bytes), words(1..=6, u32::to_be_bytes));
    for version in 1..=3 {
        for (descr, data) in [("'<u4'", &little), ("'>u4'", &big)] {
            assert_reads(&npy(version, descr, false, "(2, 3)", data), "2x3xu32=1,2,3,4,5,6");
        }
    }
}

#[test]
fn fortran_order_is_transposed() {
    let data = words([0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11], u32::to_be_bytes);
    assert_reads(&npy(1, "'>i4'", true, "(2, 3, 2)", &data), "2x3x2xi32=0,1,2,3,4,5,6,7,8,9,10,11");
}

#[test]
fn a_single_number_halves_and_booleans_are_read() {
    assert_reads(&npy(1, "'<u4'", false, "()", &[7, 0, 0, 0]), "u32=7");
    assert_reads(&npy(1, "'>f2'", false, "(2,)", &[0x3c, 0, 0xc0, 0]), "2xf16=1,-2");
    assert_reads(&npy(1, "'<V2'", false, "(2,)", &[0x80, 0x3f, 0, 0xc0]), "2xbf16=1,-2");
    assert_reads(&npy(1, "'|b1'", false, "(4,)", &[1, 1, 0, 0]), "1xu32=257");
}

#[test]
fn an_empty_array_is_read_but_cannot_be_bound() {
    let empty = npy(1, "'<u4'", true, "(0, 3)", &[]);
    let dir = with_file(&empty);
    dir.run("k.wgsl --input @x.npy").assert_refusal(2, "input 0 (0x3xu32) does not fit");
    dir.run("k.wgsl --input u32 --input @x.npy --output 1=@y.npy").assert_prints("0=u32=0");
    assert_eq!(dir.read("y.npy"), npy(1, "'<u4'", false, "(0,3,)", &[]));
}

#[test]
fn an_output_has_its_shape_and_type_and_can_be_expected() {
    let dir = with_file(&[]);
    dir.run("k.wgsl --groups 4 --input 2x2xi32 --output 0=@y.npy").assert_prints("");
    let data = words(0..4, u32::to_le_bytes);
    assert_eq!(dir.read("y.npy"), npy(1, "'<i4'", false, "(2,2,)", &data));
    for (groups, status) in [(4, 0), (3, 1)] {
        let ran = dir.run(&format!("k.wgsl --groups {groups} --input 2x2xi32 --expect 0=@y.npy"));
        assert_eq!(ran.status, status, "{ran:?}");
    }
}

#[test]
fn a_stated_type_is_converted_to_and_a_stated_size_must_be_the_files() {
    let dir = with_file(&npy(1, "'<u4'", false, "(2,)", &words([1, 2], u32::to_le_bytes)));
    dir.run("k.wgsl --input 1x2xu32=@x.npy").assert_prints("0=1x2xu32=1,2");
    dir.run("k.wgsl --input 2xi32=@x.npy").assert_prints("0=2xi32=1,2");
    dir.run("k.wgsl --input 4xu16=@x.npy").assert_refusal(2, "holds 2xu32, not 4xu16");
}

#[test]
fn a_file_that_is_truncated_or_holds_no_numbers_is_refused_by_name() {
    let whole = npy(1, "'<u4'", false, "(4,)", &[0; 16]);
    let of = |descr| npy(1, descr, false, "(1,)", &[0; 16]);
    for (contents, words) in [
        (&whole[..140], "is cut short: it has 12 of 16 bytes"),
        (&whole[..40], "is cut short, within its header"),
        (&whole[..7], "is cut short, within its header"),
        (&[], "it does not begin as one"),
        (b"PK\x03\x04", "it is an archive"),
        (&npy(4, "'<u4'", false, "()", &[0; 4]), "its version is 4"),
        (&of(&format!("{}1{}", "{".repeat(40), "}".repeat(40))), "not that of an array"),
        (&npy(1, "'<u4'", false, "(0, 4294967296, 4294967296)", &[]), "shape is too large"),
        (&npy(1, "'<u4'", false, "(0x100000000, 0x100000000)", &[]), "plain decimals"),
        (&of(&"(1,".repeat(40)), "not that of an array"),
        (&of(&format!("{}1{}", "[".repeat(40), "]".repeat(40))), "holds records"),
        (&of("'|O'"), "pickled objects"),
        (&of("'<c8'"), "holds the type <c8"),
        (&of("[('x', '<f4'), ('y', '<f4')]"), "holds records"),
    ] {
        let ran = with_file(contents).run("k.wgsl --input @x.npy");
        ran.assert_refusal(2, words);
        ran.assert_says(2, &["\"x.npy\""]);
    }
}
