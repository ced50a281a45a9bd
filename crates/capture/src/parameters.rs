//! A CUDA kernel's parameters, and the Triton source that they may come from.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The size of a `CUtensorMap`, whose first 8 bytes are the address of its tensor.
pub const TENSOR_MAP_BYTES: u32 = 128;

/// One parameter of a CUDA kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    /// Its name, if the code tells it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Where it begins in the constants.
    pub offset: u32,
    /// Its size.
    pub bytes: u32,
    /// Such as `i32`, `*f16`, `*const f32`, or `*` for a pointer to anything.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub declared: Option<String>,
    /// The tensor maps that it is or holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tensor_maps: Vec<TensorMap>,
}

/// A `CUtensorMap` within a parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TensorMap {
    /// Where it begins in the parameter.
    pub offset: u32,
    /// The type of its tensor's elements.
    #[serde(rename = "type")]
    pub element: String,
}

/// How a program had Triton compile a kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Triton {
    /// Triton's version.
    pub version: String,
    /// The program's file that defines the kernel.
    pub file: String,
    /// The kernel's name in `source`.
    pub function: String,
    /// The name and type of each argument that is passed at run time, such as `*fp32:16`. The
    /// number after the colon is one that it was known to be a multiple of.
    pub signature: Vec<(String, String)>,
    /// The name and Python value of each compile-time constant, and of options such as `num_warps`.
    pub constants: Vec<(String, String)>,
    /// The kernel with all that it imports and calls, as a Python module.
    pub source: String,
}

impl Parameter {
    /// One of which only the place is known.
    pub fn at(range: Range<u32>) -> Self {
        Self { offset: range.start, bytes: range.end - range.start, ..Self::default() }
    }

    /// Where it lies in the constants.
    pub fn range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.bytes as usize
    }

    /// Its name, or else `arg` and its position.
    pub fn label(&self, position: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("arg{position}"))
    }

    /// Whether the code declares it as a pointer.
    pub fn is_pointer(&self) -> bool {
        self.declared.as_ref().is_some_and(|declared| declared.starts_with('*'))
    }

    /// Its value, if it may be an integer and is not negative.
    pub fn integer(&self, constants: &[u8]) -> Option<u64> {
        let bytes = constants.get(self.range()).filter(|it| matches!(it.len(), 1 | 2 | 4 | 8))?;
        let is_negative = match self.declared.as_deref().and_then(|it| it.chars().next()) {
            Some('u') => false,
            Some('i') | None => bytes.last()? & 0x80 != 0,
            Some(_) => return None,
        };
        (!is_negative).then(|| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }
}
