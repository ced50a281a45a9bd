//! Describes a capture's constants and launch without a device.

use gpulap::Scalar;

use gpulap_spirv::Module;
use gpulap_spirv::reflect::{Member, Number, NumberKind, SpecConstant};
use gpulap_trace::record::short_id;
use serde_json::json;

use super::call::describe_parameters;
use crate::descriptors::Descriptor;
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
        (
            "First workgroup",
            capture.manifest().dispatch.base.iter().flatten().map(u32::to_string).collect(),
        ),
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

/// What a script may want to know of a capture, apart from its inputs. Values are text, since JSON
/// has no NaN and rounds large integers.
pub fn capture_as_json(capture: &Capture) -> serde_json::Value {
    let manifest = capture.manifest();
    let (declared, members) = reflect(capture).unwrap_or_default();
    let named = |name: &str| Some(name.to_owned()).filter(|name| !name.is_empty());
    let specialization = capture.specialization().map(|(id, bits)| {
        let constant = declared.iter().find(|constant| constant.id == id);
        let typed = |it: &SpecConstant| {
            numbers(it.number, &bits.to_le_bytes()[..it.number.bits as usize / 8])
        };
        json!({
            "id": id,
            "name": constant.and_then(|it| named(&it.name)),
            "type": constant.map(|it| it.number.to_string()),
            "value": constant.map_or(bits.to_string(), typed),
        })
    });
    let pushed = members.iter().map(|it| {
        let range = it.bytes.start as usize..it.bytes.end as usize;
        (named(&it.name), range, it.element.map(|number| number.to_string()))
    });
    let parameters = manifest.cuda.iter().flat_map(|launch| &launch.parameters);
    let passed = parameters.map(|it| (it.name.clone(), it.range(), it.declared.clone()));
    let constants = pushed.chain(passed).map(|(name, range, element)| {
        let stored = capture.constants().get(range.clone()).unwrap_or_default();
        let unknown = if stored.len() == 8 { Scalar::U64 } else { Scalar::U32 };
        let scalar = element.as_ref().and_then(|it| it.parse().ok()).unwrap_or(unknown);
        let value = typed_numbers(scalar, stored);
        json!({ "name": name, "offset": range.start, "bytes": range.len(), "type": element, "value": value })
    });
    json!({
        "name": capture.name(),
        "id": short_id(manifest.kernel.id.0),
        "api": manifest.origin.api,
        "device": capture.device(),
        "groups": capture.grid(),
        "base": manifest.dispatch.base.unwrap_or_default(),
        "duration_ns": manifest.origin.duration_ns,
        "caller": manifest.origin.caller,
        "trimmed": capture.is_trimmed(),
        "specialization": Vec::from_iter(specialization),
        "constants": Vec::from_iter(constants),
    })
}

/// For each of a capture's inputs, the image or sampler that it is, or that it is null.
pub fn describe_descriptors(capture: &Capture) -> Vec<Option<String>> {
    capture.inputs().iter().map(|input| input.descriptor.as_ref().map(Descriptor::text)).collect()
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
    typed_numbers(scalar_of(number), bytes)
}

pub(crate) fn scalar_of(number: Number) -> Scalar {
    match number.kind {
        NumberKind::Bool => Scalar::U32,
        _ => number.to_string().parse().unwrap_or(Scalar::U8),
    }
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
