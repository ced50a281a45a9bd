//! A capture's inputs as typed arrays, without a device.

use gpulap::{Place, Result, Scalar};
use gpulap_spirv::reflect::Binding;
use gpulap_spirv::{Module, Specialization};

use super::call::describe_inputs;
use super::describe::scalar_of;
use super::memory::Captured;
use crate::descriptors::array_shape;
use crate::{Capture, Value};

/// One of a capture's inputs.
#[derive(Debug)]
pub struct CapturedArray {
    /// Empty if the code has none.
    pub name: String,
    /// What it held before the dispatch, as bytes if its numbers have no one known type.
    pub before: Value,
    /// What it held after the program's dispatch.
    pub after: Value,
}

/// Reads all inputs. Their contents stay in a temporary file if they are large.
pub fn captured_arrays(capture: &Capture) -> Result<Vec<CapturedArray>> {
    let Captured { inputs, before, after, .. } = Captured::read(&capture.0, capture.inputs())?;
    let declared = bindings(capture).unwrap_or_default();
    let facts = describe_inputs(capture);
    let arrays = inputs.iter().enumerate().map(|(index, input)| {
        let binding = declared.iter().find(|it| {
            matches!(input.place, Some(Place::Binding { set, binding, .. }) if (set, binding) == (it.set, it.binding))
        });
        let element = input.element.or_else(|| Some(scalar_of(binding?.element?)));
        let element = element.filter(|it| input.bytes.is_multiple_of(it.bytes() as u64)).unwrap_or(Scalar::U8);
        let view = input.descriptor.and_then(|descriptor| descriptor.view);
        let shape = view.map_or(vec![input.bytes / element.bytes() as u64], |it| array_shape(&it));
        let [before, after] = [&before, &after].map(|memories| {
            Value::part_of(&memories[input.memory], input.offset..input.offset + input.bytes).reshaped(element, shape.clone())
        });
        let name = facts.get(index).map(|it| &it.name).or(binding.map(|it| &it.name));
        CapturedArray { name: name.cloned().unwrap_or_default(), before, after }
    });
    Ok(arrays.collect())
}

fn bindings(capture: &Capture) -> Option<Vec<Binding>> {
    let words = capture.code().ok()?.spirv_words()?;
    let module = Module::parse(&words).ok()?;
    let set = capture.manifest().kernel.specialization.iter();
    let set = Vec::from_iter(set.map(|it| Specialization { id: it.id, value: it.value.0.clone() }));
    Some(module.entry_point(capture.entry_point().as_bytes()).ok()?.reflect(&set).ok()?.bindings)
}
