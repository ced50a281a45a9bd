//! A kernel's constants, with the names and types that its code declares.

use gpulap_trace::record::{Declaration, Kernel};
use serde_json::Value;

use crate::output::text::hex;

/// The bits of a constant, as an unsigned number if they fit one.
pub(crate) fn bits(bytes: &[u8]) -> Value {
    match bytes.len() {
        ..=8 => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)).into(),
        _ => hex(bytes).into(),
    }
}

/// A number of that type, or a list of them. Numbers of any other type are shown as their bits.
fn typed(bytes: &[u8], element: &str) -> Value {
    let width = element.trim_start_matches(char::is_alphabetic).parse::<usize>().unwrap_or(32);
    let number = |bytes: &[u8]| {
        let Some(value) = bits(bytes).as_u64() else { return bits(bytes) };
        let unused = 64 - 8 * bytes.len() as u32;
        // A float is parsed from its shortest text, so that 0.1 does not gain digits.
        let float = |text: String| text.parse().unwrap_or(Value::String(text));
        match (element, bytes.len()) {
            ("bool", _) => (value != 0).into(),
            ("i8" | "i16" | "i32" | "i64", _) => (value.cast_signed() << unused >> unused).into(),
            ("f16", 2) => float(format!("{:?}", half::f16::from_bits(value as u16))),
            ("f32", 4) => float(format!("{:?}", f32::from_bits(value as u32))),
            ("f64", 8) => float(format!("{:?}", f64::from_bits(value))),
            _ => value.into(),
        }
    };
    match <[Value; 1]>::try_from(Vec::from_iter(bytes.chunks((width / 8).max(1)).map(number))) {
        Ok([only]) => only,
        Err(several) => several.into(),
    }
}

/// Each specialization constant that has a name.
pub(crate) fn named_specialization(kernel: &Kernel) -> Vec<(String, Value)> {
    let named = |declared: &Declaration| {
        let position = kernel.specialization.binary_search_by_key(&declared.place, |it| it.id);
        let value = typed(&kernel.specialization[position.ok()?].value, &declared.element);
        (!declared.name.is_empty()).then(|| (declared.name.clone(), value))
    };
    kernel.declared_specialization.iter().filter_map(named).collect()
}

/// Each push constant by name or, if it has none, by its position among the 32-bit words, as `[3]`.
pub(crate) fn push_constants(constants: &[u8], declared: &[Declaration]) -> Vec<(String, Value)> {
    let position = |word: usize| format!("[{word}]");
    if declared.is_empty() {
        return constants.chunks(4).enumerate().map(|(at, it)| (position(at), bits(it))).collect();
    }
    let member = |Declaration { place, bytes, name, element }: &Declaration| {
        let stored = constants.get(*place as usize..)?.get(..*bytes as usize)?;
        let name = if name.is_empty() { position(*place as usize / 4) } else { name.clone() };
        Some((name, typed(stored, element)))
    };
    declared.iter().filter_map(member).collect()
}

/// Push constants as text, with spaces between them. Those without a name are only numbers.
pub(crate) fn all_words(constants: &[(String, Value)]) -> String {
    let text = |(name, value): &(String, Value)| match name.starts_with('[') {
        true => value.to_string(),
        false => format!("{name}={value}"),
    };
    Vec::from_iter(constants.iter().map(text)).join(" ")
}

/// For each of several shapes, the push constants that are not the same in all, such as `rows=4096`.
/// A matrix's size is a few among many.
pub(crate) fn differing_words(shapes: &[Vec<(String, Value)>]) -> Vec<String> {
    let longest = shapes.iter().map(Vec::len).max().unwrap_or(0);
    let varies = |&at: &usize| shapes.iter().any(|shape| shape.get(at) != shapes[0].get(at));
    let varying = Vec::from_iter((0..longest).filter(varies));
    let text = |shape: &Vec<(String, Value)>| {
        let shown = varying.iter().filter_map(|&at| shape.get(at));
        Vec::from_iter(shown.map(|(name, value)| format!("{name}={value}"))).join(" ")
    };
    shapes.iter().map(text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_has_its_name_and_type_unless_it_lies_beyond_what_was_pushed() {
        let members = [
            (0, 4, "scale", "f32"),
            (4, 8, "offset", "i32"),
            (12, 4, "", "f32"),
            (16, 4, "n", "u32"),
        ];
        let declared = members.map(|(place, bytes, name, element)| Declaration {
            place,
            bytes,
            name: name.into(),
            element: element.into(),
        });
        let words = [0.1_f32.to_bits(), u32::MAX, 7, f32::NAN.to_bits()].map(u32::to_le_bytes);
        let text = all_words(&push_constants(words.as_flattened(), &declared));
        assert_eq!(text, r#"scale=0.1 offset=[-1,7] "NaN""#);
    }
}
