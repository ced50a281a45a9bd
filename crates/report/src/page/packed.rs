//! Packs many small numbers into a short text, which `page/packed.js` reads.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::encoding::encode_varint;
use serde::{Serialize, Serializer};

/// Unsigned LEB128 numbers, written as Base64.
#[derive(Default)]
pub(super) struct Packed(Vec<u8>);

impl FromIterator<u64> for Packed {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let mut bytes = Vec::new();
        numbers.into_iter().for_each(|number| encode_varint(number, &mut bytes));
        Self(bytes)
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

/// Turns rising times into the differences between them, which are small.
pub(super) fn steps_from(mut last_ns: i64) -> impl FnMut(i64) -> u64 {
    move |ns| ns.abs_diff(std::mem::replace(&mut last_ns, ns))
}
