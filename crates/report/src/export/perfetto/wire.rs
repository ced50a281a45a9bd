//! Protobuf, written straight into a buffer.
//!
//! A trace has tens of millions of tiny nested messages, and a message type would measure each of
//! them once for every level above it.

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;

/// The fields of a message, one after another.
#[derive(Default)]
pub(super) struct Fields(pub(super) Vec<u8>);

impl Fields {
    #[inline]
    pub(super) fn number(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | VARINT);
        self.varint(value);
    }

    #[inline]
    pub(super) fn fixed(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | FIXED_64);
        self.0.extend_from_slice(&value.to_le_bytes());
    }

    pub(super) fn text(&mut self, field: u64, text: &str) {
        self.message(field, |content| content.0.extend_from_slice(text.as_bytes()));
    }

    #[inline]
    pub(super) fn message(&mut self, field: u64, fill: impl FnOnce(&mut Self)) {
        self.varint(field << 3 | DELIMITED);
        // One byte nearly always holds the length.
        self.0.push(0);
        let start = self.0.len();
        fill(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen(start - 1, length),
        }
    }

    #[cold]
    fn widen(&mut self, at: usize, length: usize) {
        let mut prefix = Self::default();
        prefix.varint(length as u64);
        self.0.splice(at..=at, prefix.0);
    }

    #[inline]
    fn varint(&mut self, value: u64) {
        prost::encoding::encode_varint(value, &mut self.0);
    }
}
