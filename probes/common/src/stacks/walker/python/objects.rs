//! Reads an interpreter's frames, code objects and strings. `None` means that memory does not have
//! the expected layout.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use gpulap_trace::record::Stack;

use super::layout::*;
use super::memory::Memory;

/// Between two of the program's frames there are at most two of the interpreter's own.
const MAX_STEPS: usize = 4 * Stack::MAX_DEPTH;

/// A frame of the calling thread. It is valid only until that thread returns to the interpreter.
pub struct PythonFrame {
    /// The address of its code object.
    pub code: usize,
    /// Tells that object from an earlier one at the same address.
    identity: u64,
    /// The offset of the instruction that is running.
    pub offset: i32,
    /// An address within the native frame that runs it.
    pub native_stack: usize,
}

impl Hash for PythonFrame {
    /// Where a frame lies on the stack differs between threads, and is no part of what it says.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.code, self.identity, self.offset).hash(hasher);
    }
}

/// What a walk needs of a thread's state, which may be freed while its frames are not.
#[derive(Clone, Copy)]
pub struct Roots {
    /// The innermost frame, or the `CFrame` that leads to it.
    innermost: usize,
    cframe: usize,
}

pub struct Objects<M> {
    pub memory: M,
    pub layout: &'static Layout,
    /// The addresses of `PyCode_Type` and `PyBytes_Type`.
    pub code_type: usize,
    pub bytes_type: usize,
}

impl<M: Memory> Objects<M> {
    fn pointer(&self, address: usize) -> Option<usize> {
        self.memory.read(address)
    }

    fn has_type(&self, object: usize, wanted: usize) -> Option<()> {
        (self.pointer(object + OBJECT_TYPE)? == wanted).then_some(())
    }

    /// Reads a thread's state, and follows none of its pointers.
    pub fn roots(&self, thread: usize) -> Option<Roots> {
        let (CurrentFrame::Field(field) | CurrentFrame::InCFrame { cframe: field, .. }) =
            self.layout.current_frame;
        let cframe = match self.layout.entries {
            Entries::CFrames { first, .. } => self.pointer(thread + first)?,
            Entries::Frames => usize::MAX,
        };
        Some(Roots { innermost: self.pointer(thread + field)?, cframe })
    }

    /// Adds a thread's frames, innermost first, and one more than a stack keeps at most.
    pub fn frames(&self, roots: Roots, frames: &mut Vec<PythonFrame>) -> Option<()> {
        let layout = self.layout;
        let Roots { innermost, mut cframe } = roots;
        let mut frame = match layout.current_frame {
            CurrentFrame::Field(_) => innermost,
            CurrentFrame::InCFrame { frame, .. } => self.pointer(innermost + frame)?,
        };
        // The frames from this one on have not yet met the entry that runs them.
        let mut first_unplaced = 0;
        for _ in 0..MAX_STEPS {
            if frame == 0 || frames.len() > Stack::MAX_DEPTH {
                break;
            }
            if self.is_entry_frame(frame)? {
                frames[first_unplaced..].iter_mut().for_each(|it| it.native_stack = frame);
                first_unplaced = frames.len();
            } else {
                frames.extend(self.frame(frame, cframe)?);
            }
            if let Entries::CFrames { previous, is_entry, .. } = layout.entries
                && is_entry.map_or(Some(1_u8), |field| self.memory.read(frame + field))? != 0
                && cframe != 0
            {
                cframe = self.pointer(cframe + previous)?;
            }
            frame = self.pointer(frame + layout.frame.previous)?;
        }
        Some(())
    }

    fn is_entry_frame(&self, frame: usize) -> Option<bool> {
        Some(match self.layout.frame.instruction {
            Instruction::Pointer { owner, .. } => {
                self.memory.read::<u8>(frame + owner)? >= FIRST_ENTRY_OWNER
            }
            Instruction::Index(_) => false,
        })
    }

    /// The inner `None` is a frame that Python's own tracebacks leave out.
    fn frame(&self, frame: usize, native_stack: usize) -> Option<Option<PythonFrame>> {
        let code = self.pointer(frame + self.layout.frame.code)? & !CODE_POINTER_FLAGS;
        (code != 0).then_some(())?;
        self.has_type(code, self.code_type)?;
        let offset = match self.layout.frame.instruction {
            Instruction::Index(field) => self.memory.read::<i32>(frame + field)?.checked_mul(2)?,
            Instruction::Pointer { field, owner, first_traceable } => {
                let first = code + self.layout.code.basic_size;
                let offset = self.pointer(frame + field)?.wrapping_sub(first) as isize;
                let units = self.memory.read::<isize>(code + OBJECT_LENGTH)?;
                (-1..=units).contains(&(offset / 2)).then_some(())?;
                let offset = i32::try_from(offset).ok()?;
                let has_begun = offset / 2 >= self.memory.read(code + first_traceable)?;
                if !has_begun && self.memory.read::<u8>(frame + owner)? != GENERATOR_OWNER {
                    return Some(None);
                }
                offset
            }
        };
        Some(Some(PythonFrame { code, identity: self.identity(code)?, offset, native_stack }))
    }

    /// The code's version number or, where it has none, a hash of all that names its lines.
    fn identity(&self, code: usize) -> Option<u64> {
        let fields = &self.layout.code;
        let version = fields.version.map_or(Some(0_u32), |field| self.memory.read(code + field))?;
        if version != 0 {
            return Some(version.into());
        }
        let mut hasher = FixedState::default().build_hasher();
        hasher.write_i32(self.memory.read(code + fields.first_line)?);
        for field in [fields.name, fields.file] {
            self.with_characters(self.pointer(code + field)?, |bytes, _| hasher.write(bytes))?;
        }
        // The table of a generated function can be huge, and Python's compiler has hashed it.
        match self.memory.read(self.line_table(code)? + BYTES_HASH)? {
            NO_HASH => self.with_line_table(code, |bytes| hasher.write(bytes))?,
            hash => hasher.write_isize(hash),
        }
        Some(hasher.finish())
    }

    fn line_table(&self, code: usize) -> Option<usize> {
        let table = self.pointer(code + self.layout.code.line_table)?;
        self.has_type(table, self.bytes_type).map(|()| table)
    }

    pub fn with_line_table(&self, code: usize, visit: impl FnOnce(&[u8])) -> Option<()> {
        let table = self.line_table(code)?;
        self.memory.with_bytes(table + BYTES_DATA, self.pointer(table + OBJECT_LENGTH)?, visit)
    }

    /// The name of a code object's function, and the path of its file.
    pub fn names(&self, code: usize) -> Option<[Vec<u8>; 2]> {
        let text = |field: usize| self.with_characters(self.pointer(code + field)?, encode);
        Some([text(self.layout.code.name)?, text(self.layout.code.file)?])
    }

    /// Lends a string's characters to `visit`, with the bytes that each takes.
    fn with_characters<T>(
        &self,
        string: usize,
        visit: impl FnOnce(&[u8], usize) -> T,
    ) -> Option<T> {
        let state: u8 = self.memory.read(string + STRING_STATE)?;
        let width = usize::from(state >> 2 & 0b111);
        let is_compact = state & 1 << 5 != 0;
        let is_ascii = state & 1 << 6 != 0;
        matches!(width, 1 | 2 | 4).then_some(())?;
        let StringLayout { ascii, other } = self.layout.string;
        let data = match (is_compact, is_ascii) {
            (true, true) => string + ascii,
            (true, false) => string + other,
            (false, _) => self.pointer(string + other)?,
        };
        let length = self.pointer(string + OBJECT_LENGTH)?.checked_mul(width)?;
        self.memory.with_bytes(data, length, |bytes| visit(bytes, width))
    }
}

/// Characters as UTF-8. Python keeps each invalid byte of a path as a lone surrogate.
fn encode(characters: &[u8], width: usize) -> Vec<u8> {
    let mut text = Vec::new();
    for character in characters.chunks_exact(width) {
        let number = character.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
        match char::from_u32(number) {
            Some(character) => text.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
            None => text.push(number as u8),
        }
    }
    text
}
