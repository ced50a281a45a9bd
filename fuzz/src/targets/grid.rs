//! The expressions of `--groups`.

use gpulap_bench::unstable::GridExpression;

pub fn seeds() -> Vec<Vec<u8>> {
    ["100/TILE, 1 + 2*3, 4096/(wx*2)-2", "((most-most))+4294967295"].map(Vec::from).into()
}

pub fn check(input: &[u8]) -> Option<()> {
    let names = [("TILE".into(), 48), ("wx".into(), 64), ("most".into(), u64::MAX)];
    let evaluate = |text: &str| text.parse::<GridExpression>().ok()?.evaluate(&names).ok();
    let text = String::from_utf8_lossy(input);
    let groups = evaluate(&text)?;
    let compact: String = text.split_whitespace().collect();
    assert_eq!(evaluate(&compact), Some(groups), "spaces mean nothing");
    Some(())
}
