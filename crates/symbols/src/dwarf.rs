//! Source lines and inlined functions, from DWARF.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use addr2line::gimli::{DwarfSections, EndianSlice, Reader, RunTimeEndian, SectionId};
use addr2line::{Context, Frame};
use gpulap_trace::read::Symbol;
use object::{Object, ObjectSection};

use crate::MAX_FUNCTIONS;
use crate::binary::Elf;

/// These describe variables and macros, and are often the largest.
const UNUSED_SECTIONS: [SectionId; 5] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugTypes,
];

/// The functions at each address that DWARF describes, outermost first. Their names are mangled,
/// or empty if only a line is known.
pub(crate) fn resolve(
    elf: &Elf,
    supplement: Option<&Elf>,
    addresses: &BTreeSet<u64>,
) -> Option<BTreeMap<u64, Vec<Symbol>>> {
    let is_little = elf.parse()?.is_little_endian();
    let endian = if is_little { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let own = sections(elf)?;
    let shared = supplement.and_then(sections);
    let dwarf = own.borrow_with_sup(shared.as_ref(), |bytes| EndianSlice::new(bytes, endian));
    let context = Context::from_dwarf(dwarf).ok()?;
    let functions = |&address: &u64| {
        // Without its `.dwo` files, split DWARF still has the lines.
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;
        let mut functions = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            functions.truncate(MAX_FUNCTIONS - 1);
            functions.push(symbol(frame));
        }
        functions.reverse();
        (!functions.is_empty()).then_some((address, functions))
    };
    Some(addresses.iter().filter_map(functions).collect())
}

fn sections(elf: &Elf) -> Option<DwarfSections<Cow<'_, [u8]>>> {
    let object = elf.parse()?;
    let Ok(sections) = DwarfSections::load(|id| {
        let section = object.section_by_name(id.name()).filter(|_| !UNUSED_SECTIONS.contains(&id));
        let bytes = section.and_then(|section| section.uncompressed_data().ok());
        Ok::<_, Infallible>(bytes.unwrap_or_default())
    });
    Some(sections)
}

fn symbol(frame: Frame<'_, impl Reader>) -> Symbol {
    let function = frame.function.as_ref().and_then(|function| function.raw_name().ok());
    let location = frame.location.as_ref();
    Symbol {
        function: function.unwrap_or_default().into(),
        file: location.and_then(|location| location.file).map(str::to_owned),
        line: location.and_then(|location| location.line),
    }
}
