//! Numbers and bytes as hexadecimal text. TOML has no bytes, and no integer beyond 2⁶³.

use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A 64-bit number, such as `"0x7f3a00001000"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hex(pub u64);

/// Bytes in order, in groups of four, such as `"0000803f 40000000"`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HexBytes(pub Vec<u8>);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let number = u64::from_str_radix(text.trim_start_matches("0x"), 16);
        number.map(Self).map_err(|_| D::Error::custom("it is not a hexadecimal number of 64 bits"))
    }
}

impl fmt::Display for HexBytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, byte)| {
            let gap = if position > 0 && position % 4 == 0 { " " } else { "" };
            write!(formatter, "{gap}{byte:02x}")
        })
    }
}

impl Serialize for HexBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for HexBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let digits = text.chars().filter(|c| !c.is_whitespace()).map(|c| c.to_digit(16));
        let digits = digits.collect::<Option<Vec<u32>>>().filter(|all| all.len() % 2 == 0);
        let digits =
            digits.ok_or_else(|| D::Error::custom("it is not pairs of hexadecimal digits"))?;
        Ok(Self(digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()))
    }
}
