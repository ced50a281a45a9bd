//! Array files other than `.npy`: NumPy archives, safetensors, tables and pictures.

use std::fs;

use gpulap_bench::Value;

/// The first byte of an input chooses one of these formats, and the rest is the file.
const EXTENSIONS: [&str; 5] = [".npz", ".safetensors", ".csv", ".tsv", ".png"];

/// Larger arrays are skipped, because a small picture may rightly hold one.
const MAX_BYTES: u64 = 1 << 20;

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(format, value): (u8, &str)| {
        let file = tempfile::NamedTempFile::with_suffix(EXTENSIONS[usize::from(format)]).unwrap();
        value.parse::<Value>().unwrap().save(file.path()).unwrap();
        [vec![format], fs::read(file).unwrap()].concat()
    };
    let numbers = (0..4).map(|format| (format, "2x3xf32=1,-2.5,3e9,4,5,6"));
    numbers.chain([(4, "2x3x4xu8=random"), (4, "3x2xu16=random")]).map(seed).collect()
}

pub fn check(input: &[u8]) -> Option<()> {
    let (&format, contents) = input.split_first()?;
    let file = tempfile::NamedTempFile::with_suffix(EXTENSIONS.get(usize::from(format))?).unwrap();
    fs::write(&file, contents).unwrap();
    // A table does not state its type.
    let typed = || format!("2x3xf32=@{}", file.path().display()).parse();
    let value = Value::open(file.path()).or_else(|_| typed()).ok()?;
    (value.bytes() <= MAX_BYTES).then(|| value.contents().ok())??;
    super::value::expect_saved_unchanged(&value);
    Some(())
}
