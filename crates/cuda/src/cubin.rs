//! Reads a kernel's variables and instructions from a cubin.

use std::ops::RangeInclusive;

use object::read::elf::{ElfFile64, ElfSymbol64};
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

/// The sections of `__device__`, `__managed__` and `__constant__` variables.
const VARIABLES: [&str; 3] = [".nv.global", ".nv.global.init", CONSTANTS];
const CONSTANTS: &str = ".nv.constant3";

/// The low 9 bits of the instructions that use textures and surfaces, as nvcc emits them for sm_75
/// to sm_120. Nothing else in a cubin reveals their use, since their handles are just small
/// numbers.
const IMAGE_OPCODES: [RangeInclusive<u16>; 2] = [0x160..=0x16d, 0x199..=0x19e];

/// The bit of a symbol's `st_other` that marks a kernel.
const ENTRY: u8 = 0x10;

/// Older GPUs have instructions of another size.
const FIRST_KNOWN_ARCHITECTURE: u8 = 70;

/// A CUDA module as machine code.
pub struct Cubin<'a> {
    file: ElfFile64<'a, Endianness>,
    bytes: &'a [u8],
}

/// A variable of a module.
pub struct Variable<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// What it holds when it is loaded. Empty for zeros.
    pub initial: &'a [u8],
    /// A kernel can write it.
    pub is_writable: bool,
}

/// What an instruction can make a warp wait for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstructionKind {
    /// `LDG`, `LDGSTS`, or `LD` through a generic pointer.
    GlobalLoad,
    /// `STG` or `ST`.
    GlobalStore,
    /// `LDS` or `LDSM`.
    SharedLoad,
    /// `STS` or `ATOMS`.
    SharedStore,
    /// `LDL` or `STL`.
    Local,
    /// `ATOMG`, `ATOM` or `RED`.
    Atomic,
    /// `BAR`.
    Barrier,
    /// Anything else.
    #[default]
    Other,
}

impl InstructionKind {
    fn of(opcode: u16) -> Self {
        match opcode {
            0x180 | 0x181 | 0x1ae => Self::GlobalLoad,
            0x185 | 0x186 => Self::GlobalStore,
            0x184 | 0x03b => Self::SharedLoad,
            0x188 | 0x18c | 0x18d => Self::SharedStore,
            0x183 | 0x187 => Self::Local,
            0x18a | 0x18b | 0x18e | 0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 => Self::Atomic,
            0x11d => Self::Barrier,
            _ => Self::Other,
        }
    }
}

impl<'a> Cubin<'a> {
    /// `None` unless it is an ELF file.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        Some(Self { file: ElfFile64::parse(bytes).ok()?, bytes })
    }

    /// The instructions of a kernel, if the cubin has it.
    pub fn code(&self, symbol: &[u8]) -> Option<&'a [u8]> {
        let section = self.file.symbol_by_name_bytes(symbol)?.section_index()?;
        self.file.section_by_index(section).ok()?.data().ok()
    }

    /// A copy with zeros for the instructions of every other kernel. Device functions stay.
    pub fn with_only(&self, symbol: &[u8]) -> Vec<u8> {
        let is_kernel =
            |it: &ElfSymbol64<'a, '_, Endianness>| it.elf_symbol().st_other.0 & ENTRY != 0;
        let own = self.file.symbol_by_name_bytes(symbol).and_then(|it| it.section_index());
        let others = self.file.symbols().filter(is_kernel).filter_map(|it| it.section_index());
        let mut bytes = self.bytes.to_vec();
        for section in others.filter(|&section| own.is_some_and(|own| own != section)) {
            let range = self.file.section_by_index(section).ok().and_then(|it| it.file_range());
            let (start, size) = range.unwrap_or_default();
            bytes.iter_mut().skip(start as usize).take(size as usize).for_each(|byte| *byte = 0);
        }
        bytes
    }

    /// Whether a kernel has texture or surface instructions.
    pub fn uses_images(&self, symbol: &[u8]) -> bool {
        self.known_code(symbol).is_some_and(has_image_opcode)
    }

    /// The kind of each of a kernel's instructions. It is empty for an architecture before sm_70.
    pub fn instruction_kinds(&self, symbol: &[u8]) -> Vec<InstructionKind> {
        opcodes(self.known_code(symbol).unwrap_or_default()).map(InstructionKind::of).collect()
    }

    fn known_code(&self, symbol: &[u8]) -> Option<&'a [u8]> {
        self.code(symbol).filter(|_| self.architecture() >= FIRST_KNOWN_ARCHITECTURE)
    }

    /// Such as 90 for sm_90.
    pub fn architecture(&self) -> u8 {
        // It is in the header's flags: from version 8 of the ABI on, in their second byte.
        self.bytes[if self.bytes[8] >= 8 { 49 } else { 48 }]
    }

    /// Its `__device__`, `__managed__` and `__constant__` variables.
    pub fn variables(&self) -> impl Iterator<Item = Variable<'a>> {
        self.file.symbols().filter_map(|symbol| self.variable(&symbol))
    }

    fn variable(&self, symbol: &ElfSymbol64<'a, '_, Endianness>) -> Option<Variable<'a>> {
        let section = self.file.section_by_index(symbol.section_index()?).ok()?;
        let is_variable = symbol.size() > 0 && VARIABLES.contains(&section.name().ok()?);
        let is_writable = section.name().ok()? != CONSTANTS;
        let rest = section.data().ok()?.get(symbol.address() as usize..);
        let initial = rest.and_then(|it| it.get(..symbol.size() as usize)).unwrap_or_default();
        is_variable.then_some(Variable { name: symbol.name().ok()?, initial, is_writable })
    }
}

/// Reads the variables from a cubin or PTX, as the driver cannot list them. A fatbin yields none,
/// and PTX yields no initial values.
pub fn variables_of(image: &[u8]) -> Vec<Variable<'_>> {
    match Cubin::parse(image) {
        Some(cubin) => cubin.variables().collect(),
        None => str::from_utf8(image).unwrap_or_default().lines().filter_map(declared).collect(),
    }
}

/// The variable in a line of PTX such as `.visible .global .align 4 .b8 table[16] = {1, 2};`.
fn declared(line: &str) -> Option<Variable<'_>> {
    let mut words = line.split(['[', '=', ';']).next()?.split_whitespace();
    let space = words.find(|word| !matches!(*word, ".visible" | ".weak"))?;
    let variable = Variable { name: words.last()?, initial: &[], is_writable: space == ".global" };
    matches!(space, ".global" | ".const").then_some(variable)
}

/// The low 9 bits of each instruction, which say what it does whatever its operands.
fn opcodes(code: &[u8]) -> impl Iterator<Item = u16> {
    code.as_chunks::<16>().0.iter().map(|it| u16::from_le_bytes([it[0], it[1]]) & 0x1ff)
}

fn has_image_opcode(code: &[u8]) -> bool {
    opcodes(code).any(|opcode| IMAGE_OPCODES.iter().any(|range| range.contains(&opcode)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texture_and_surface_instructions_are_told_from_loads_and_stores() {
        let code = |word: u128| [0x7918_u128, word].map(u128::to_le_bytes).concat();
        let (images, others) = ([0x7f66, 0x8f60, 0x7361, 0x7b99, 0x7f9d], [0x7981, 0x7986, 0x794d]);
        assert!(images.into_iter().all(|word| has_image_opcode(&code(word))));
        assert!(!others.into_iter().any(|word| has_image_opcode(&code(word))));
    }

    #[test]
    fn the_variables_of_ptx_are_those_in_global_and_constant_memory() {
        let ptx = b".visible .global .align 4 .b8 table[16] = {1, 2};\n.global .u32 calls;\n\
                    .const .u32 size;\n  ld.global.u32 %r1, [calls];\n.param .u64 .ptr .global in,";
        let found = variables_of(ptx).into_iter().map(|it| (it.name, it.is_writable));
        assert_eq!(Vec::from_iter(found), [("table", true), ("calls", true), ("size", false)]);
    }

    #[test]
    fn a_kernel_that_is_left_alone_keeps_its_code() {
        let bytes = include_bytes!("../../../promises/format-3/triton.lapcap/kernel.cubin");
        let cubin = Cubin::parse(bytes).unwrap();
        assert!(cubin.with_only(b"scale") == bytes && cubin.with_only(b"absent") == bytes);
    }

    #[test]
    fn what_is_not_elf_is_no_cubin() {
        assert!(Cubin::parse(b"\x7fELF\x02").is_none());
    }
}
