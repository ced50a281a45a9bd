//! The labels that a thread has open, as work on a queue carries them.

use std::sync::Arc;

use gpulap_trace::write::{BatchWriter, cut};

/// The deepest nesting that a recording keeps.
pub const MAX_DEPTH: usize = 32;

/// One opening of a label.
pub struct Label {
    text: Box<[u8]>,
    /// Each domain closes its own labels.
    pub domain: usize,
}

/// Open labels, outermost first.
pub type Labels = Arc<[Arc<Label>]>;

impl Label {
    /// Creates a label, with its text cut to the length that a recording keeps.
    pub fn new(domain: usize, text: &[u8]) -> Arc<Self> {
        Arc::new(Self { text: cut(text).into(), domain })
    }
}

/// Closes and opens labels on a queue to change them from `open` to `wanted`.
pub fn follow(open: &mut Labels, wanted: &Labels, batches: &mut BatchWriter<'_>) {
    if !Arc::ptr_eq(open, wanted) {
        let shared = open.iter().zip(wanted.iter()).take_while(|(a, b)| Arc::ptr_eq(a, b)).count();
        open[shared..].iter().for_each(|_| batches.close_label());
        wanted[shared..].iter().for_each(|label| batches.open_label(&label.text));
        *open = Arc::clone(wanted);
    }
}

/// The labels of work that was recorded inside `recorded`, and is launched inside `launched`.
/// Outer labels that both have are not repeated.
pub fn nested(launched: &Labels, recorded: &Labels) -> Labels {
    let shared = launched.iter().zip(recorded.iter()).take_while(|(a, b)| a.text == b.text).count();
    if shared == recorded.len() {
        return Arc::clone(launched);
    }
    launched.iter().chain(&recorded[shared..]).cloned().collect()
}
