//! A kernel that is ready to be mutated.

use std::collections::BTreeSet;

use super::oracle::Oracle;
use super::source::Language;

pub struct Subject {
    pub language: Language,
    /// The text that mutants are made from.
    pub text: String,
    /// The baseline's file or capture, and the flags that run it, from the kernel's own folder.
    pub baseline: Vec<String>,
    pub rewrites: Vec<Rewrite>,
    /// For decompiled code, the lines that the captured dispatch reaches. Only those are mutated.
    pub reached: Option<BTreeSet<usize>>,
    pub oracle: Option<Oracle>,
}

/// Another way to compute the same function.
pub struct Rewrite {
    pub name: String,
    pub extension: &'static str,
    pub text: String,
    /// The rewrite's own launch options, as they follow the `?` in `--against`.
    pub launch: Option<String>,
}

impl Rewrite {
    pub fn new(name: &str, extension: &'static str, text: String) -> Self {
        Self { name: name.into(), extension, text, launch: None }
    }
}

impl Language {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Glsl => "comp",
            Self::Cuda => "cu",
        }
    }
}
