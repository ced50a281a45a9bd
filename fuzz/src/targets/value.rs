//! Values as text.

use gpulap_bench::Value;

/// Larger values are skipped, because allocating what the text asks for is not a bug.
const MAX_BYTES: u64 = 1 << 12;

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "2x2xi8= [[1, -2], [0x7f 4]] ",
        "3xf16=inf,-1.5e3,nan",
        "2x1xbf16=random",
        "u64=18446744073709551615",
        "2xi64=-9223372036854775808,7",
        "4xf64=1e-300",
        "0x4xf32",
    ];
    seeds.map(Vec::from).into()
}

pub fn check(input: &[u8]) -> Option<()> {
    // An `@` would name a file on this machine.
    let text = String::from_utf8_lossy(input).replace('@', "");
    let value = text.parse::<Value>().ok().filter(|it| it.bytes() <= MAX_BYTES)?;
    let printed: Value = format!("{value:#}").parse().expect("it prints as it is parsed");
    assert_eq!(format!("{printed:#}"), format!("{value:#}"));
    expect_saved_unchanged(&value);
    Some(())
}

pub fn expect_saved_unchanged(value: &Value) {
    let file = tempfile::Builder::new().suffix(".npy").tempfile().unwrap();
    value.save(file.path()).unwrap();
    let saved = Value::open(file.path()).unwrap();
    assert_eq!(
        (saved.kind(), saved.contents().unwrap()),
        (value.kind(), value.contents().unwrap())
    );
}
