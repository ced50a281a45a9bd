//! Records of call stacks.
//!
//! Stacks share their outer frames, so they are stored as a tree. Files, frames and stacks are each
//! numbered from 1 within their stream, and 0 means none.

use prost::Message;

/// A file that holds code: a Python source, or a native executable or library.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct CodeFile {
    /// Its number in this stream.
    #[prost(uint32, tag = "1")]
    pub index: u32,
    /// As the interpreter or the dynamic linker has it. Not always UTF-8.
    #[prost(bytes = "vec", tag = "2")]
    pub path: Vec<u8>,
    /// A native file's GNU build id; empty if it has none.
    #[prost(bytes = "vec", tag = "3")]
    pub build_id: Vec<u8>,
}

/// A place in the program's code.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Frame {
    /// Its number in this stream.
    #[prost(uint32, tag = "1")]
    pub index: u32,
    /// Its [`CodeFile`].
    #[prost(uint32, tag = "2")]
    pub file: u32,
    /// The function's name. A native frame has none.
    #[prost(string, tag = "3")]
    pub function: String,
    /// The line in the file, from 1; 0 if unknown.
    #[prost(uint32, tag = "4")]
    pub line: u32,
    /// In native code, an address within the call instruction, as the file's own symbols have it.
    #[prost(uint64, optional, tag = "5")]
    pub address: Option<u64>,
}

/// A call stack, as its innermost frame and the stack that called it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Stack {
    /// Its number in this stream.
    #[prost(uint32, tag = "1")]
    pub index: u32,
    /// The stack without its innermost frame, which has a lower number.
    #[prost(uint32, tag = "2")]
    pub caller: u32,
    /// Its innermost [`Frame`].
    #[prost(uint32, tag = "3")]
    pub frame: u32,
}

impl Stack {
    /// A producer keeps this many of the innermost frames, under one that stands for the others.
    pub const MAX_DEPTH: usize = 256;
}
