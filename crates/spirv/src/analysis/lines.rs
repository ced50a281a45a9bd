//! Reads the source line of each instruction, and the source text that a module embeds.

use foldhash::HashMap;
use spirv::Op;

use crate::Module;
use crate::access::Accesses;
use crate::module::{Id, Instruction};

/// The instructions of `NonSemantic.Shader.DebugInfo.100` that concern lines.
const DEBUG_SOURCE: u32 = 35;
const DEBUG_SOURCE_CONTINUED: u32 = 102;
const DEBUG_LINE: u32 = 103;
const DEBUG_NO_LINE: u32 = 104;

/// A source file that a module names.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// Its name, as the compiler was given it.
    pub name: String,
    /// Its text, if the module embeds that.
    pub text: Option<String>,
}

/// A line of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    /// The file's index.
    pub file: usize,
    /// The line's number, from 1.
    pub line: u32,
}

/// Returns the files, and the line of each instruction.
pub(super) fn read(
    accesses: &Accesses<'_>,
    code: &[Instruction<'_>],
) -> (Vec<SourceFile>, Vec<Option<SourceLine>>) {
    let module = accesses.entry.module;
    let debug_sets = module.instruction_sets(b"NonSemantic.Shader.DebugInfo.");
    let mut files = Files::new(module, &debug_sets);
    let mut current = None;
    let mut lines = Vec::with_capacity(code.len());
    for instruction in code {
        match (instruction.op(), instruction.operands()) {
            (Some(Op::Line), &[file, line, ..]) => current = files.line(file, Some(line)),
            (Some(Op::ExtInst), &[_, _, set, DEBUG_LINE, source, line, ..])
                if debug_sets.contains(&set) =>
            {
                current = files.line(source, accesses.tracer.constant(line));
            }
            (Some(Op::ExtInst), &[_, _, set, DEBUG_NO_LINE]) if debug_sets.contains(&set) => {
                current = None
            }
            // A line formally ends with its block, but glslang does not state it again in the next.
            (Some(Op::NoLine | Op::Function), _) => current = None,
            _ => {}
        }
        lines.push(current);
    }
    (files.used, lines)
}

struct Files<'a> {
    module: &'a Module<'a>,
    /// The string that names each `DebugSource`.
    names: HashMap<Id, Id>,
    /// The embedded text of each file, by its name.
    texts: HashMap<Vec<u8>, Vec<u8>>,
    numbers: HashMap<Id, usize>,
    used: Vec<SourceFile>,
}

impl<'a> Files<'a> {
    fn new(module: &'a Module<'a>, debug_sets: &[Id]) -> Self {
        let mut names = HashMap::default();
        let mut texts = HashMap::<_, Vec<u8>>::default();
        let mut last = Vec::new();
        for &instruction in &module.globals {
            let text = match (instruction.op(), instruction.operands()) {
                (Some(Op::Source), &[_, _, file, _, ..]) => {
                    last = string(module, file);
                    texts.remove(&last);
                    instruction.string(3)
                }
                (Some(Op::SourceContinued), _) => instruction.string(0),
                (Some(Op::ExtInst), &[_, id, set, DEBUG_SOURCE, file, ref text @ ..])
                    if debug_sets.contains(&set) =>
                {
                    names.insert(id, file);
                    let Some(&text) = text.first() else { continue };
                    last = string(module, file);
                    texts.remove(&last);
                    string(module, text)
                }
                (Some(Op::ExtInst), &[_, _, set, DEBUG_SOURCE_CONTINUED, text])
                    if debug_sets.contains(&set) =>
                {
                    string(module, text)
                }
                _ => continue,
            };
            texts.entry(last.clone()).or_default().extend(text);
        }
        Self { module, names, texts, numbers: HashMap::default(), used: Vec::new() }
    }

    fn line(&mut self, source: Id, line: Option<u32>) -> Option<SourceLine> {
        let line = line.filter(|&line| line > 0)?;
        let file = *self.numbers.entry(source).or_insert_with(|| {
            let bytes = string(self.module, self.names.get(&source).copied().unwrap_or(source));
            let name = String::from_utf8_lossy(&bytes).into_owned();
            self.used.iter().position(|file| file.name == name).unwrap_or_else(|| {
                let text = self.texts.get(&bytes).filter(|text| !text.is_empty());
                let text = text.map(|text| without_preamble(&String::from_utf8_lossy(text)));
                self.used.push(SourceFile { name, text });
                self.used.len() - 1
            })
        });
        Some(SourceLine { file, line })
    }
}

fn string(module: &Module<'_>, id: Id) -> Vec<u8> {
    module.definition(id).map(|string| string.string(1)).unwrap_or_default()
}

/// glslang may put its options and `#line 1` before the text.
fn without_preamble(text: &str) -> String {
    match text.split_once("#line 1\n") {
        Some((preamble, rest))
            if preamble.lines().all(|it| it.starts_with("// OpModuleProcessed")) =>
        {
            rest.into()
        }
        _ => text.into(),
    }
}
