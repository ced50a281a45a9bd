//! A captured CUDA launch as a call: its parameters, its inputs, and where it came from.

use std::fmt::Write;

use gpulap::Result;
use gpulap_capture::{Call, Input, Manifest, Parameter, TENSOR_MAP_BYTES};

use super::describe::{typed_numbers, words};
use crate::Capture;

/// What a capture states about one of a CUDA kernel's inputs.
#[derive(Debug)]
pub struct InputFacts {
    /// The parameter or the variable that leads to it, as `args=` takes the former.
    pub name: String,
    /// What holds the pointer to it.
    pub origin: &'static str,
    /// Its type was inferred from its values.
    pub is_inferred: bool,
    /// The outputs do not depend on it.
    pub is_unused: bool,
    /// An earlier input that is the same memory.
    pub same_as: Option<usize>,
}

impl Capture {
    /// The launch, if the capture says where its parameters lie.
    pub(crate) fn call(&self) -> Option<Call<'_>> {
        let parameters = &self.manifest().cuda.as_ref()?.parameters;
        let is_known = !parameters.is_empty() || self.constants().is_empty();
        is_known.then_some(Call { parameters, constants: self.constants(), groups: self.grid() })
    }

    /// Rewrites an argument such as `input2` as the place of its pointer among the parameters.
    pub(crate) fn resolve_input(&self, argument: &str) -> Result<String> {
        let index = argument.strip_prefix("input").and_then(|it| it.parse::<usize>().ok());
        let is_named = self.call().is_some_and(|call| call.parameter(argument).is_some());
        let Some(index) = index.filter(|_| !is_named) else { return Ok(argument.into()) };
        let manifest = self.manifest();
        let place = manifest.inputs.get(index).and_then(|input| holder(manifest, input));
        let (position, _, offset) = place.ok_or_else(|| {
            error!(
                InvalidArgument,
                "no parameter points to input {index}; --describe lists the inputs"
            )
        })?;
        Ok(format!("arg{position}@{offset}"))
    }
}

/// The parameter that holds an input's pointer, with its position and the pointer's offset in it.
fn holder<'a>(manifest: &'a Manifest, input: &Input) -> Option<(usize, &'a Parameter, u32)> {
    let pointer = input.pointer?;
    let mut parameters = manifest.cuda.as_ref()?.parameters.iter().enumerate();
    let (position, parameter) =
        parameters.find(|(_, it)| it.range().contains(&(pointer as usize)))?;
    Some((position, parameter, pointer - parameter.offset))
}

/// Returns facts for each of [`Capture::inputs`], or none if the capture does not list its inputs.
pub fn describe_inputs(capture: &Capture) -> Vec<InputFacts> {
    let manifest = capture.manifest();
    let facts = |(index, input): (usize, &Input)| {
        let (name, origin) = match (holder(manifest, input), &manifest.memory[input.memory].global)
        {
            (Some((position, parameter, _)), _) if parameter.bytes == 8 => {
                (parameter.label(position), "parameter")
            }
            (Some((position, parameter, offset)), _) => {
                let is_map = parameter.tensor_maps.iter().any(|map| map.offset == offset);
                (
                    format!("{}@{offset}", parameter.label(position)),
                    if is_map { "tensor map" } else { "structure" },
                )
            }
            (None, Some(symbol)) => (symbol.clone(), "variable"),
            (None, None) => (String::new(), "memory"),
        };
        let place = |it: &Input| (it.memory, it.offset, it.bytes);
        let first = manifest.inputs.iter().position(|it| place(it) == place(input));
        let same_as = first.filter(|&first| first < index);
        InputFacts { name, origin, same_as, is_inferred: input.inferred, is_unused: input.unused }
    };
    manifest.inputs.iter().enumerate().map(facts).collect()
}

/// Returns lines of text on the line that launched a capture, and on its Triton source.
pub fn describe_origin(capture: &Capture) -> Vec<String> {
    let Manifest { origin, triton, .. } = capture.manifest();
    let how = if origin.in_graph { "Put into a graph at" } else { "Launched from" };
    let caller = origin.caller.iter().map(|caller| format!("{how} {caller}"));
    let source = triton.iter().map(|it| {
        let constants =
            Vec::from_iter(it.constants.iter().map(|(name, value)| format!("{name}={value}")));
        format!(
            "Triton {}: {} in {}, with {}",
            it.version,
            it.function,
            it.file,
            constants.join(" ")
        )
    });
    caller.chain(source).collect()
}

/// Each parameter as `name: type = value`. A structure has its words that are not 0, by offset.
pub(super) fn describe_parameters(manifest: &Manifest, call: &Call<'_>) -> Vec<String> {
    let pointers = manifest.pointers.iter().filter(|list| list.memory.is_none());
    let pointers = Vec::from_iter(pointers.flat_map(|list| list.offsets()));
    let target = |offset: usize| {
        let index = manifest.inputs.iter().position(|it| it.pointer == Some(offset as u32));
        let unlisted = || pointers.contains(&(offset as u64)).then(|| "an address".into());
        index.map(|index| format!("input{index}")).or_else(unlisted)
    };
    let fields = |parameter: &Parameter| {
        let range = parameter.range();
        let mut text = String::new();
        let mut offset = 0;
        while offset < range.len() {
            let word =
                &call.constants[range.start + offset..range.end.min(range.start + offset + 4)];
            let is_map = parameter.tensor_maps.iter().any(|map| map.offset as usize == offset);
            let (value, bytes) = match target(range.start + offset) {
                Some(input) if is_map => {
                    (format!("a tensor map of {input}"), TENSOR_MAP_BYTES as usize)
                }
                Some(input) => (input, 8),
                None => (words(word).concat(), 4),
            };
            if value != "0" {
                let _ =
                    write!(text, "{}@{offset} {value}", if text.is_empty() { "" } else { ", " });
            }
            offset += bytes;
        }
        format!("{} bytes {{{text}}}", range.len())
    };
    let describe = |(position, parameter): (usize, &Parameter)| {
        let bytes = &call.constants[parameter.range()];
        let scalar = parameter.declared.as_ref().and_then(|name| name.parse().ok());
        let value = match (target(parameter.offset as usize), scalar) {
            (Some(input), _) if bytes.len() == 8 => input,
            (_, Some(scalar)) => typed_numbers(scalar, bytes),
            _ if bytes.len() <= 4 => words(bytes).concat(),
            _ if bytes.len() == 8 && (parameter.is_pointer() || bytes[4..] == [0; 4]) => {
                typed_numbers(gpulap::Scalar::U64, bytes)
            }
            _ => fields(parameter),
        };
        let declared = parameter.declared.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        format!("  {}{declared} = {value}", parameter.label(position))
    };
    ["Parameters:".into()]
        .into_iter()
        .chain(call.parameters.iter().enumerate().map(describe))
        .collect()
}
