//! Identifies a kernel, by hashes and by the names in its module.

use spirv::{Decoration, Op};
use xxhash_rust::xxh3::Xxh3;

use crate::constant::Specialization;
use crate::module::{HEADER_WORDS, Id, Instruction, Module, instructions};

/// `DebugSource` in the extended instruction sets for debug information.
const DEBUG_SOURCE: u32 = 35;

fn hash_words(hasher: &mut Xxh3, words: &[u32]) {
    let mut bytes = [[0; 4]; 256];
    for chunk in words.chunks(bytes.len()) {
        bytes.iter_mut().zip(chunk).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
        hasher.update(bytes[..chunk.len()].as_flattened());
    }
}

/// A kernel's id: a hash of its code, entry point and specialization, in any order of constants.
///
/// Recordings and users' scripts hold these, so the hash must never change.
pub fn kernel_id(code: &[u32], entry_point: &[u8], specialization: &[Specialization]) -> u64 {
    let mut hasher = Xxh3::new();
    hash_words(&mut hasher, &[code.len() as u32, entry_point.len() as u32]);
    hash_words(&mut hasher, code);
    hasher.update(entry_point);
    let mut sorted: Vec<&Specialization> = specialization.iter().collect();
    sorted.sort();
    for constant in sorted {
        hash_words(&mut hasher, &[constant.id, constant.value.len() as u32]);
        hasher.update(&constant.value);
    }
    hasher.digest()
}

/// A hash of a module from its first function on, or `None` if it has none.
///
/// Programs often patch capabilities and execution modes into a module that they embed. This
/// stays the same, so it finds the original.
pub fn body_hash(code: &[u32]) -> Option<u64> {
    let globals = instructions(code.get(HEADER_WORDS..)?).take_while(|i| !i.is(Op::Function));
    let body = &code[HEADER_WORDS + globals.map(|i| i.0.len()).sum::<usize>()..];
    instructions(body).next()?;
    let mut hasher = Xxh3::new();
    hash_words(&mut hasher, body);
    Some(hasher.digest())
}

impl Module<'_> {
    /// The name of the file that it was compiled from, without its folders.
    pub fn source_file(&self) -> Option<Vec<u8>> {
        let from_source = self.all(Op::Source).filter_map(|source| source.operand(2).ok());
        let from_debug = self.all(Op::ExtInst).filter(|i| i.has(3, DEBUG_SOURCE));
        let from_lines = instructions(self.functions).filter(|i| i.is(Op::Line));
        let mut files = from_source
            .chain(from_debug.filter_map(|source| source.operand(4).ok()))
            .chain(from_lines.filter_map(|line| line.operand(0).ok()).take(1));
        files.find_map(|file| {
            let path = self.definition(file).ok().filter(|i| i.is(Op::String))?.string(1);
            let name = path.rsplit(|byte| b"/\\".contains(byte)).next()?;
            // Compilers put these where the source came from no file.
            let placeholder = name.is_empty() || name.starts_with(b"<") || name == b"stdin";
            (!placeholder).then(|| name.to_vec())
        })
    }

    /// The text of the file that it was compiled from, if it carries that.
    pub fn source_text(&self) -> Option<Vec<u8>> {
        let string = |id| Some(self.definition(id).ok().filter(|i| i.is(Op::String))?.string(1));
        let from_debug = self.all(Op::ExtInst).filter(|i| i.has(3, DEBUG_SOURCE));
        let mut from_debug = from_debug.filter_map(|source| string(source.operand(5).ok()?));
        let mut pieces = self.globals.iter().skip_while(|i| !i.is(Op::Source));
        let mut text = pieces.next().map(|source| source.string(3)).unwrap_or_default();
        text.extend(pieces.take_while(|i| i.is(Op::SourceContinued)).flat_map(|i| i.string(0)));
        Some(text).filter(|text| !text.is_empty()).or_else(|| from_debug.next())
    }

    /// Names that help to identify the kernel: those of its bindings, in the order of their sets
    /// and numbers, or else those of its helper functions.
    pub fn hints(&self) -> Vec<Vec<u8>> {
        let mut bindings: Vec<_> = self.all(Op::Variable).filter_map(|v| self.binding(v)).collect();
        bindings.sort_by_key(|&(place, _)| place);
        // Shaders often declare one binding several times, with different types.
        bindings.dedup_by_key(|&mut (place, _)| place);
        if !bindings.is_empty() {
            return bindings.into_iter().map(|(_, name)| name).collect();
        }
        let is_entry = |id: &Id| self.all(Op::EntryPoint).any(|entry| entry.has(1, *id));
        let functions = instructions(self.functions).filter(|i| i.is(Op::Function));
        let helpers = functions.filter_map(|i| i.operand(1).ok()).filter(|id| !is_entry(id));
        // glslang appends the parameters' types, as in `blur(vf2;`.
        let without_types = |name: Vec<u8>| name.into_iter().take_while(|&b| b != b'(').collect();
        helpers.filter_map(|id| self.name(id)).map(without_types).collect()
    }

    /// A variable's set and binding, with its name or else its block's.
    fn binding(&self, variable: Instruction<'_>) -> Option<([u32; 2], Vec<u8>)> {
        let id = variable.operand(1).ok()?;
        let binding = self.decoration(id, Decoration::Binding)?;
        let set = self.decoration(id, Decoration::DescriptorSet).unwrap_or(0);
        let name = self.name(id).or_else(|| self.name(self.pointee(variable).ok()?))?;
        Some(([set, binding], name))
    }
}
