//! The parts of replay that are specific to CUDA: the launch, global variables and addresses.

use std::ops::Range;

use gpulap::{Buffer, Device, ErrorKind, KernelBuilder, Result, cuda};
use gpulap_capture::{CudaEdit, CudaLaunch, Kernel, Manifest, Memory};

use crate::Variant;

/// Memory is placed in units of this.
pub(crate) const GRANULE: u64 = 2 << 20;

/// The alignment of device allocations. Only host memory is aligned less.
const ALIGNMENT: u64 = 256;

/// Sets what `edit` says of the launch, and for the rest what the program did.
pub(crate) fn configure<'a>(
    builder: KernelBuilder<'a>,
    captured: Option<&CudaLaunch>,
    edit: Option<&CudaEdit>,
) -> KernelBuilder<'a> {
    let block = edit.and_then(|it| it.block).or(captured.map(|it| it.block));
    let shared_bytes = edit.and_then(|it| it.shared_bytes).or(captured.map(|it| it.shared_bytes));
    let cluster = edit.and_then(|it| it.cluster).or(captured.and_then(|it| it.cluster));
    let cooperative = edit.and_then(|it| it.cooperative).or(captured.map(|it| it.cooperative));
    let builder = block.into_iter().fold(builder, KernelBuilder::workgroup_size);
    let builder = shared_bytes.into_iter().fold(builder, KernelBuilder::shared_bytes);
    let builder =
        cluster.filter(|&it| it != [1; 3]).into_iter().fold(builder, KernelBuilder::cluster);
    cooperative.into_iter().fold(builder, KernelBuilder::cooperative)
}

/// Finds the captured kernel in `code` by its symbol, or else by its C++ name. This searches the
/// bytes, since only a device can list the kernels of CUDA code.
pub(crate) fn entry_point<'a>(kernel: &'a Kernel, code: &[u8]) -> Option<&'a str> {
    if mentions(code, &kernel.entry_point).next().is_some() {
        return Some(&kernel.entry_point);
    }
    let instance = without_parameters(kernel.name.trim_start_matches("void "))?;
    let name = instance.split('<').next()?;
    let is_template = |start: usize| {
        let head = code[..start].rsplit(|byte| b";{}\0".contains(byte)).next().unwrap_or_default();
        head.split(|&byte| !is_in_word(byte)).any(|word| word == b"template")
    };
    let templates = mentions(code, name.rsplit("::").next()?).map(is_template);
    templates.max().map(|is_template| if is_template { instance } else { name })
}

/// The offsets at which `name` occurs as a function: before a bracket, or as a string in a cubin.
fn mentions<'a>(code: &'a [u8], name: &'a str) -> impl Iterator<Item = usize> + 'a {
    (0..code.len()).filter(move |&start| {
        let rest = code[start..].strip_prefix(name.as_bytes()).filter(|_| !name.is_empty());
        rest.is_some_and(|it| matches!(it.trim_ascii_start(), [b'(' | b'<' | 0, ..]))
            && !code[..start].last().copied().is_some_and(is_in_word)
    })
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$".contains(&byte)
}

pub(crate) fn without_parameters(name: &str) -> Option<&str> {
    let mut depth = 0;
    let start = name.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    });
    Some(&name[..start.filter(|_| name.ends_with(')'))?])
}

/// Each captured variable that a variant has too, with the position of its memory.
pub(crate) fn globals(
    device: &Device,
    manifest: &Manifest,
    variant: &Variant,
) -> Result<Vec<(usize, Buffer)>> {
    let mut found = Vec::new();
    for (position, Memory { global, bytes, .. }) in manifest.memory.iter().enumerate() {
        let Some(symbol) = global else { continue };
        // An edit need not declare every variable.
        let Ok(own) = cuda::global(device, &variant.kernel, symbol) else { continue };
        ensure!(
            own.bytes() == *bytes,
            InvalidArgument,
            "{}: its variable {symbol} has {} bytes, and the program's had {bytes}; give it that \
             size, or another name",
            variant.name,
            own.bytes()
        );
        found.push((position, own));
    }
    Ok(found)
}

/// A buffer for each memory whose own address the driver grants.
pub(crate) fn buffers_at_original_addresses(
    device: &Device,
    manifest: &Manifest,
) -> Result<Vec<Option<Buffer>>> {
    let ranges: Vec<_> = manifest.memory.iter().map(original_range).collect();
    let mut buffers = vec![None; ranges.len()];
    for span in spans(ranges.iter().flatten()) {
        let whole = match cuda::buffer_at(device, span.start, span.end - span.start) {
            Ok(Some(whole)) => whole,
            // The memory alone may still fit.
            Err(error) if error.kind() != ErrorKind::OutOfMemory => return Err(error),
            _ => continue,
        };
        for (buffer, range) in buffers.iter_mut().zip(&ranges) {
            if let Some(range) = range.as_ref().filter(|it| span.contains(&it.start)) {
                *buffer = Some(whole.slice(range.start - span.start..range.end - span.start)?);
            }
        }
    }
    Ok(buffers)
}

fn original_range(memory: &Memory) -> Option<Range<u64>> {
    let start = memory.address.filter(|_| memory.global.is_none())?.0;
    let end = start + memory.bytes;
    let is_usable = start.is_multiple_of(ALIGNMENT)
        && (GRANULE..end).contains(&start)
        && end < u64::MAX - GRANULE;
    is_usable.then_some(start..end)
}

/// Widens the ranges to whole granules, and merges those that share a granule.
fn spans<'a>(ranges: impl Iterator<Item = &'a Range<u64>>) -> Vec<Range<u64>> {
    let widen = |it: &Range<u64>| it.start / GRANULE * GRANULE..it.end.next_multiple_of(GRANULE);
    gpulap_capture::merged(ranges.map(widen).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_is_entered_by_symbol_or_name_or_else_by_its_only_kernel() {
        let name = "void my::add<(int)3>(void (*)(int))".into();
        let entry_point = "_Z3add".into();
        let kernel = Kernel { name, entry_point, ..Kernel::default() };
        let cases = [
            (".entry _Z3add(", Some("_Z3add")),
            ("\0.text._Z3add\0", Some("_Z3add")),
            ("template <int N>\nvoid add\n(int)", Some("my::add<(int)3>")),
            ("template __global__ void my::add<3>(int);", Some("my::add<(int)3>")),
            ("void add(int)", Some("my::add")),
            ("template <class T> T id(T t) { return t; } void add(int)", Some("my::add")),
            ("void add_fast(int), fast_add(int)", None),
            ("// Like add, or _Z3add.\nvoid sum(int add)", None),
            (".entry sum() { add.f32 %f1, %f2, %f3; }", None),
        ];
        for (code, expected) in cases {
            assert_eq!(super::entry_point(&kernel, code.as_bytes()), expected, "{code}");
        }
    }

    #[test]
    fn allocations_in_one_granule_are_asked_for_together() {
        let ranges =
            [9 * GRANULE..10 * GRANULE, GRANULE + 512..2 * GRANULE + 1, GRANULE..GRANULE + 4];
        assert_eq!(spans(ranges.iter()), [GRANULE..3 * GRANULE, 9 * GRANULE..10 * GRANULE]);
    }
}
