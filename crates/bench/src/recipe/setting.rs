//! Macros and specialization constants, as users write them.

use std::fmt;

use gpulap::{Constant, Result};
use gpulap_spirv::reflect::SpecConstant;

use crate::parse_count;

/// A value that is fixed when a kernel is built.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// Whether it is a macro, as opposed to a specialization constant or a WGSL override.
    pub(super) is_macro: bool,
    /// A name, or a constant's id.
    pub(super) key: String,
    pub(super) value: String,
}

impl Setting {
    /// Parses a specialization constant or an override: `ID=VALUE` or `NAME=VALUE`.
    pub fn constant(text: &str) -> Result<Self> {
        let Some((key, value)) = text.split_once('=') else {
            return Err(error!(InvalidArgument, "write ID=VALUE or NAME=VALUE"));
        };
        let setting = Self { is_macro: false, key: key.into(), value: value.into() };
        setting.number()?;
        Ok(setting)
    }

    /// Parses a macro: `NAME=VALUE`, or `NAME` for the value 1.
    pub fn define(text: &str) -> Result<Self> {
        let (key, value) = text.split_once('=').unwrap_or((text, "1"));
        let is_name = key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        ensure!(is_name, InvalidArgument, "{key:?} is not the name of a macro");
        Ok(Self { is_macro: true, key: key.into(), value: value.into() })
    }

    pub(super) fn number(&self) -> Result<Constant> {
        let text = self.value.trim();
        let plain = text.to_ascii_lowercase().replace('_', "");
        let signed = plain.parse::<i64>().map(Constant::from).ok();
        let float = plain.parse::<f64>().or_else(|_| plain.trim_end_matches('f').parse());
        signed
            .or(plain.parse::<u64>().ok().map(Constant::from))
            .or(float.ok().map(Constant::from))
            .or(parse_count(&plain).map(Constant::from))
            .or(plain.parse::<bool>().ok().map(Constant::from))
            .ok_or_else(|| error!(InvalidArgument, "{text:?} is not a number, true or false"))
    }

    /// Whether its key is this constant's id or name.
    pub(super) fn is_for(&self, constant: &SpecConstant) -> bool {
        self.key.parse() == Ok(constant.id) || self.key == constant.name
    }

    /// The name and value that a grid expression can use, if the value is a whole number.
    pub(super) fn grid_variable(&self) -> Option<(String, u64)> {
        let prefix = if self.key.parse::<u32>().is_ok() { "spec" } else { "" };
        Some((format!("{prefix}{}", self.key), parse_count(&self.value)?))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.key, self.value)
    }
}
