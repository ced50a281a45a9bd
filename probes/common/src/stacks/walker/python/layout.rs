//! Where each version of CPython keeps what a walk needs, on a 64-bit system.
//!
//! The offsets are those of its headers, which keep them within a minor version.

/// `PyObject.ob_type`, `PyVarObject.ob_size` and `PyTypeObject.tp_basicsize`.
pub const OBJECT_TYPE: usize = 8;
pub const OBJECT_LENGTH: usize = 16;
pub const TYPE_BASIC_SIZE: usize = 32;

/// `PyBytesObject.ob_shash` and `ob_sval`, and `PyASCIIObject.state`.
pub const BYTES_HASH: usize = 24;
pub const BYTES_DATA: usize = 32;
pub const STRING_STATE: usize = 32;

/// What an object's hash is until Python has needed it.
pub const NO_HASH: isize = -1;

/// `FRAME_OWNED_BY_GENERATOR`. From `FIRST_ENTRY_OWNER` on, a frame only marks where C code has
/// entered the interpreter, and lies on the native stack.
pub const GENERATOR_OWNER: u8 = 1;
pub const FIRST_ENTRY_OWNER: u8 = 3;

/// From 3.14 on, the low bits of a frame's pointer to its code are flags.
pub const CODE_POINTER_FLAGS: usize = 0b11;

pub struct Layout {
    pub minor_version: u32,
    pub current_frame: CurrentFrame,
    pub entries: Entries,
    pub frame: FrameLayout,
    pub code: CodeLayout,
    pub string: StringLayout,
}

/// The way from `PyThreadState` to the innermost frame.
#[derive(Clone, Copy)]
pub enum CurrentFrame {
    Field(usize),
    /// By way of its `cframe`.
    InCFrame {
        cframe: usize,
        frame: usize,
    },
}

/// How to find where on the native stack a Python frame runs.
#[derive(Clone, Copy)]
pub enum Entries {
    /// Each entry into the interpreter has a `CFrame` there. Without an `is_entry` flag, every
    /// frame is an entry.
    CFrames { first: usize, previous: usize, is_entry: Option<usize> },
    /// Each entry has a frame of its own there, which its owner tells apart.
    Frames,
}

/// `PyFrameObject` in 3.10, and `_PyInterpreterFrame` since.
#[derive(Clone, Copy)]
pub struct FrameLayout {
    pub previous: usize,
    pub code: usize,
    pub instruction: Instruction,
}

#[derive(Clone, Copy)]
pub enum Instruction {
    /// A 32-bit index of two-byte units.
    Index(usize),
    /// A pointer into the code object. A frame that has not reached `first_traceable`, a field of
    /// that object, is not yet one of the program's.
    Pointer { field: usize, owner: usize, first_traceable: usize },
}

/// `PyCodeObject`.
#[derive(Clone, Copy)]
pub struct CodeLayout {
    /// From 3.11 on, the instructions begin here.
    pub basic_size: usize,
    /// `co_qualname`, or `co_name` where there is none.
    pub name: usize,
    pub file: usize,
    pub first_line: usize,
    pub line_table: usize,
    /// A number that no other code object has had.
    pub version: Option<usize>,
}

/// Where the characters of a compact string begin. Any other has a pointer to them at `other`.
#[derive(Clone, Copy)]
pub struct StringLayout {
    pub ascii: usize,
    pub other: usize,
}

const PYTHON_3_10: Layout = Layout {
    minor_version: 10,
    current_frame: CurrentFrame::Field(24),
    entries: Entries::CFrames { first: 48, previous: 8, is_entry: None },
    frame: FrameLayout { previous: 24, code: 32, instruction: Instruction::Index(96) },
    code: CodeLayout {
        basic_size: 176,
        name: 112,
        file: 104,
        first_line: 40,
        line_table: 120,
        version: None,
    },
    string: StringLayout { ascii: 48, other: 72 },
};

const PYTHON_3_11: Layout = Layout {
    minor_version: 11,
    current_frame: CurrentFrame::InCFrame { cframe: 56, frame: 8 },
    entries: Entries::CFrames { first: 56, previous: 16, is_entry: Some(68) },
    frame: FrameLayout {
        previous: 48,
        code: 32,
        instruction: Instruction::Pointer { field: 56, owner: 69, first_traceable: 168 },
    },
    code: CodeLayout {
        basic_size: 184,
        name: 128,
        file: 112,
        first_line: 72,
        line_table: 136,
        version: None,
    },
    ..PYTHON_3_10
};

const PYTHON_3_12: Layout = Layout {
    minor_version: 12,
    current_frame: CurrentFrame::InCFrame { cframe: 56, frame: 0 },
    entries: Entries::Frames,
    frame: FrameLayout {
        previous: 8,
        code: 0,
        instruction: Instruction::Pointer { field: 56, owner: 70, first_traceable: 176 },
    },
    code: CodeLayout { basic_size: 192, first_line: 68, version: Some(92), ..PYTHON_3_11.code },
    string: StringLayout { ascii: 40, other: 56 },
};

const PYTHON_3_13: Layout = Layout {
    minor_version: 13,
    current_frame: CurrentFrame::Field(72),
    frame: FrameLayout {
        instruction: Instruction::Pointer { field: 56, owner: 70, first_traceable: 184 },
        ..PYTHON_3_12.frame
    },
    code: CodeLayout { basic_size: 200, ..PYTHON_3_12.code },
    ..PYTHON_3_12
};

const PYTHON_3_14: Layout = Layout {
    minor_version: 14,
    frame: FrameLayout {
        instruction: Instruction::Pointer { field: 56, owner: 74, first_traceable: 192 },
        ..PYTHON_3_13.frame
    },
    code: CodeLayout { basic_size: 208, ..PYTHON_3_13.code },
    ..PYTHON_3_13
};

const PYTHON_3_15: Layout = Layout { minor_version: 15, ..PYTHON_3_14 };

pub static LAYOUTS: [Layout; 6] =
    [PYTHON_3_10, PYTHON_3_11, PYTHON_3_12, PYTHON_3_13, PYTHON_3_14, PYTHON_3_15];
