//! The types of single numbers.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The type of one number in a buffer or a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named as Rust names it")]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Scalar {
    /// Every scalar type.
    pub const ALL: &[Self] = {
        use Scalar::*;
        &[I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64]
    };

    /// Returns the type's size in bytes.
    pub const fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Parses the type's own name, or its name in NumPy, C or a shading language, ignoring case.
impl FromStr for Scalar {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let lowercase = name.to_ascii_lowercase();
        let short = match lowercase.trim_end_matches("_t") {
            "half" => "f16".into(),
            "float" => "f32".into(),
            "double" => "f64".into(),
            "int" => "i32".into(),
            "uint" => "u32".into(),
            other => other
                .replace("float", "f")
                .replace("fp", "f")
                .replace("uint", "u")
                .replace("int", "i"),
        };
        Self::ALL.iter().copied().find(|scalar| scalar.to_string() == short).ok_or_else(|| {
            let names: Vec<String> = Self::ALL.iter().map(Self::to_string).collect();
            error!(InvalidArgument, "{name:?} is not a type; use one of {}", names.join(", "))
        })
    }
}
