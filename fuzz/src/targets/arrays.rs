//! Array files other than `.npy`: NumPy archives, safetensors and tables.

use std::fs;

use gpulap_bench::Value;

/// The first byte of an input chooses one of these formats, and the rest is the file.
const EXTENSIONS: [&str; 4] = [".npz", ".safetensors", ".csv", ".tsv"];

pub fn seeds() -> Vec<Vec<u8>> {
    let value: Value = "2x3xf32=1,-2.5,3e9,4,5,6".parse().unwrap();
    let seed = |(format, extension)| {
        let file = tempfile::NamedTempFile::with_suffix(extension).unwrap();
        value.save(file.path()).unwrap();
        [vec![format], fs::read(file).unwrap()].concat()
    };
    (0..).zip(EXTENSIONS).map(seed).collect()
}

pub fn check(input: &[u8]) -> Option<()> {
    let (&format, contents) = input.split_first()?;
    let file = tempfile::NamedTempFile::with_suffix(EXTENSIONS.get(usize::from(format))?).unwrap();
    fs::write(&file, contents).unwrap();
    let value: Value = format!("2x3xf32=@{}", file.path().display()).parse().ok()?;
    value.contents().ok()?;
    super::value::expect_saved_unchanged(&value);
    Some(())
}
