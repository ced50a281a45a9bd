//! Describes a capture's constants and launch without a device.

use gpulap::Scalar;

use gpulap_spirv::Module;
use gpulap_spirv::reflect::{Member, Number, NumberKind, SpecConstant};

use super::call::describe_parameters;
use crate::value::number::is_float;
use crate::{Capture, Value};

/// A word of unknown type is also shown as a float if that float's magnitude is in this range.
const ORDINARY_FLOATS: std::ops::Range<f32> = 1e-12..1e12;

/// Returns a line of text for a capture's specialization constants, and one for its push constants.
/// A CUDA kernel has a line for each parameter.
pub fn describe_constants(capture: &Capture) -> Vec<String> {
    if let Some(call) = capture.call() {
        return describe_parameters(capture.manifest(), &call);
    }
    let (declared, members) = reflect(capture).unwrap_or_default();
    let specialization = capture.specialization().map(|(id, bits)| {
        let Some(constant) = declared.iter().find(|constant| constant.id == id) else {
            return format!("{id}={bits} (not used)");
        };
        let value =
            numbers(constant.number, &bits.to_le_bytes()[..constant.number.bits as usize / 8]);
        let name =
            if constant.name.is_empty() { String::new() } else { format!(" ({})", constant.name) };
        format!("{id}={value}{name}")
    });

    let constants = capture.constants();
    let member = |Member { name, bytes, element }: &Member| {
        let stored = constants.get(bytes.start as usize..bytes.end as usize).unwrap_or_default();
        let value = element.map_or_else(|| words(stored).join(","), |it| numbers(it, stored));
        if name.is_empty() { value } else { format!("{name}={value}") }
    };
    let lists = [
        ("Specialization", specialization.collect()),
        if members.is_empty() {
            ("Constants, as u32", words(constants))
        } else {
            ("Constants", members.iter().map(member).collect())
        },
    ];
    let lists = lists.into_iter().filter(|(_, items): &(_, Vec<String>)| !items.is_empty());
    lists.map(|(title, items)| format!("{title}: {}", items.join(" "))).collect()
}

/// Returns a line of text for the launch configuration, if the capture is of a CUDA kernel.
pub fn describe_cuda_launch(capture: &Capture) -> Option<String> {
    let launch = capture.manifest().cuda.as_ref()?;
    let [x, y, z] = launch.block;
    Some(format!(
        "{}: workgroups of {x}x{y}x{z}, {} bytes of dynamic shared memory, {} bytes of constants",
        capture.entry_point(),
        launch.shared_bytes,
        capture.constants().len()
    ))
}

fn reflect(capture: &Capture) -> Option<(Vec<SpecConstant>, Vec<Member>)> {
    let words = capture.code().ok()?.spirv_words()?;
    let module = Module::parse(&words).ok()?;
    let entry = module.entry_point(capture.entry_point().as_bytes()).ok()?;
    Some((entry.settings().ok()?.constants, entry.push_constant_members().ok()?))
}

/// Formats `bytes` as numbers of one type, such as `2.0,0.5`.
fn numbers(number: Number, bytes: &[u8]) -> String {
    let prefix = match number.kind {
        NumberKind::Signed => "i",
        NumberKind::Float => "f",
        NumberKind::BFloat => "bf",
        NumberKind::Bool | NumberKind::Unsigned | NumberKind::OtherFloat => "u",
    };
    typed_numbers(format!("{prefix}{}", number.bits).parse().unwrap_or(Scalar::U8), bytes)
}

pub(super) fn typed_numbers(scalar: Scalar, bytes: &[u8]) -> String {
    let text = |bytes: &[u8]| {
        let value = Value::new(scalar, &[], bytes.into()).ok()?.to_string();
        let (_, digits) = value.split_once('=')?;
        let looks_whole = is_float(scalar) && digits.parse::<i64>().is_ok();
        Some(format!("{digits}{}", if looks_whole { ".0" } else { "" }))
    };
    bytes.chunks(scalar.bytes()).filter_map(text).collect::<Vec<_>>().join(",")
}

pub(super) fn words(bytes: &[u8]) -> Vec<String> {
    let word = |bytes: &[u8]| {
        let word = bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        let float = f32::from_bits(word);
        let is_plausible_float = ORDINARY_FLOATS.contains(&float.abs());
        if is_plausible_float { format!("{word} (f32 {float:?})") } else { word.to_string() }
    };
    bytes.chunks(4).map(word).collect()
}
