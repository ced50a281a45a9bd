//! A command as a producer hands it to the encoder.
//!
//! A new field of a dispatch is added here, in [`Shape`], in the reader, and in the producers that
//! know its value. Other producers get its default from [`DispatchShape::new`].

use crate::record::{Clock, Direction, Flags, Operation, Shape, Untimed};

/// One execution of a kernel, apart from its times.
#[derive(Clone, Copy, Debug)]
pub struct DispatchShape<'a> {
    /// The kernel's number.
    pub kernel: u32,
    /// The grid, if known.
    pub groups: Option<[u32; 3]>,
    /// Whether the grid was read from device memory.
    pub indirect: bool,
    /// The push constants.
    pub constants: &'a [u8],
    /// How many times the dispatch ran in a row.
    pub repeats: u32,
}

impl DispatchShape<'_> {
    /// A dispatch that ran once and has no constants. Without `groups` it is indirect.
    pub fn new(kernel: u32, groups: Option<[u32; 3]>) -> Self {
        Self { kernel, groups, indirect: groups.is_none(), constants: &[], repeats: 1 }
    }
}

impl<'a> From<DispatchShape<'a>> for ShapeRef<'a> {
    fn from(dispatch: DispatchShape<'a>) -> Self {
        Self::Dispatch(dispatch)
    }
}

/// A borrowed [`Shape`].
#[derive(Clone, Copy, Debug)]
pub enum ShapeRef<'a> {
    /// A kernel's execution.
    Dispatch(DispatchShape<'a>),
    /// Any other operation.
    Transfer {
        /// Which one.
        operation: Operation,
        /// How much it moves; 0 if unknown.
        bytes: u64,
    },
    /// A copy whose direction is known.
    Copy {
        /// From where to where.
        direction: Direction,
        /// How much it moves.
        bytes: u64,
    },
}

impl ShapeRef<'_> {
    /// Bytes that are equal exactly when the shapes are, and cheaper to make than the record.
    pub(super) fn write_key(&self, key: &mut Vec<u8>) {
        key.clear();
        match *self {
            Self::Dispatch(DispatchShape { kernel, groups, indirect, constants, repeats }) => {
                let [x, y, z] = groups.unwrap_or_default();
                key.extend([Operation::Dispatch as u8, groups.is_some().into(), indirect.into()]);
                key.extend_from_slice(
                    [kernel, x, y, z, repeats].map(u32::to_le_bytes).as_flattened(),
                );
                key.extend_from_slice(constants);
            }
            Self::Transfer { operation, bytes } => {
                key.push(operation as u8);
                key.extend(bytes.to_le_bytes());
            }
            Self::Copy { direction, bytes } => {
                key.extend([Operation::Copy as u8, direction as u8]);
                key.extend(bytes.to_le_bytes());
            }
        }
    }

    pub(super) fn to_record(self) -> Shape {
        match self {
            Self::Dispatch(DispatchShape { kernel, groups, indirect, constants, repeats }) => {
                Shape {
                    kernel,
                    groups: groups.map(Vec::from).unwrap_or_default(),
                    constants: constants.to_vec(),
                    indirect,
                    repeats: if repeats > 1 { repeats } else { 0 },
                    ..Shape::default()
                }
            }
            Self::Transfer { operation, bytes } => {
                Shape { operation: operation.into(), bytes, ..Shape::default() }
            }
            Self::Copy { direction, bytes } => Shape {
                operation: Operation::Copy.into(),
                direction: direction.into(),
                bytes,
                ..Shape::default()
            },
        }
    }
}

/// One execution of a command.
#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    /// What it did.
    pub shape: ShapeRef<'a>,
    /// How it was timed.
    pub flags: Flags,
    /// Its raw start and end on the clock that `flags` names. Ignored without one.
    pub ticks: [u64; 2],
    /// The invocations that the device counted.
    pub invocations: Option<u64>,
    /// The number of the stack that launched or recorded it; 0 if unknown.
    pub stack: u32,
}

impl<'a> Command<'a> {
    /// A command with its raw start and end on `clock`, or with the reason why it has none.
    pub fn new(shape: ShapeRef<'a>, clock: Clock, ticks: Result<[u64; 2], Untimed>) -> Self {
        let flags = Flags::new(ticks.map(|_| clock));
        Self { shape, flags, ticks: ticks.unwrap_or_default(), invocations: None, stack: 0 }
    }
}
