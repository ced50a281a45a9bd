//! The kernel that copies memory before and after a dispatch that is being captured.
//!
//! It has no descriptors and no push constants, so only the program's pipeline has to be bound
//! again afterwards. The address of its control block is part of its code, and the base of its grid
//! identifies the site (the recorded dispatch) and the phase.
//!
//! All its inputs are 64-bit numbers. The control block holds the number of jobs, then a count of
//! runs for each *site*, then the jobs. A job holds a [`key`], a flag that is set when it is done,
//! the addresses of its lists for before and after, and those of its lists of [images]. A list holds its length, then the numbers
//! of each [`Piece`]. The device counts the runs itself, so one run can be armed while others are
//! pending, and nothing waits inside a submit.
//!
//! A range has a copy for before and one for after, in *blocks* of [`BLOCK_BYTES`]. A block is
//! stored in the first only if it is not all zeros, and in the second only if it has changed. The
//! rest of each copy is never touched, and so takes no memory where pages are committed on first
//! use. One dispatch flags the blocks to store and the next stores them, which needs no
//! communication within a workgroup. Each block is handled by one workgroup.

pub mod images;

use spirv::{AddressingModel, BuiltIn, Capability, MemoryAccess, Op, StorageClass};

use crate::builder::{Builder, Value, emit, string};
use crate::standalone::Kernel;

/// How many sites there is room for.
pub const SITES: u32 = 1 << 18;
/// Where the counts of runs begin in the control block, in numbers.
pub const FIRST_SITE: usize = 1;
/// Where the jobs begin.
pub const FIRST_JOB: usize = FIRST_SITE + SITES as usize;
/// The numbers in a job.
pub const JOB_NUMBERS: usize = 6;
/// What one invocation copies at a time.
pub const WORD_BYTES: u64 = 4;
/// The size of a block, which is either stored whole or not at all.
pub const BLOCK_BYTES: u64 = 16 << 10;
/// The flags of a block: whether it is stored in the copy for before, and in that for after.
pub const BLOCK_FLAGS: usize = 2;

const GROUPS: u32 = 256;
const INVOCATIONS: u32 = 128;
/// What a workgroup copies at a time.
const ROW_BYTES: u64 = INVOCATIONS as u64 * WORD_BYTES;
const NUMBER_BYTES: u64 = 8;
const PIECE_NUMBERS: usize = 6;
const PHASE_BITS: u32 = 3;
/// A grid's axis holds only this much of a site's number on every device.
const LOW_SITE_BITS: u32 = 15;
const RUN_BITS: u32 = 40;
const VERSION_1_3: u32 = 0x0001_0300;

/// The dispatches of a site, in order. All but the last do nothing unless this run has a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Flags the blocks of the first list that are not all zeros.
    FlagBefore,
    /// Stores the flagged blocks in the copy for before.
    StoreBefore,
    /// Flags the blocks of the second list that have changed.
    FlagAfter,
    /// Stores the flagged blocks in the copy for after.
    StoreAfter,
    /// Marks the job done, and counts the run.
    Finish,
}

/// The part of a range that is read through one buffer.
#[derive(Clone, Copy)]
pub struct Piece {
    /// The address of its first word.
    pub from: u64,
    /// Its offset in the range's copies, a multiple of [`WORD_BYTES`].
    pub offset: u64,
    /// Its size, a multiple of the same.
    pub bytes: u64,
    /// The address of the range's flags, which begin as zeros.
    pub flags: u64,
    /// The address of the range's copy for before.
    pub before: u64,
    /// The address of the range's copy for after. The first list does not use it.
    pub after: u64,
}

impl Piece {
    /// What a list holds for it.
    pub fn numbers(&self) -> [u64; PIECE_NUMBERS] {
        [self.from, self.offset, self.bytes, self.flags, self.before, self.after]
    }
}

/// One invocation's slice of a block. Its offsets are those of the copies.
struct ThreadSlice {
    /// The offset of its first word. The others follow at steps of [`ROW_BYTES`].
    start: Value,
    end: Value,
    /// The address at which the program's memory would have offset 0.
    source: Value,
    /// The address of the block's flags.
    flags: Value,
    before: Value,
    after: Value,
}

/// What a phase does with each slice.
type Step = fn(&mut Builder, ThreadSlice);

impl Phase {
    /// The base of the grid, and its groups on the first axis.
    pub fn grid(self, site: u32) -> ([u32; 3], u32) {
        let high = site >> LOW_SITE_BITS;
        let low = site % (1 << LOW_SITE_BITS);
        ([0, high << PHASE_BITS | self as u32, low], if self == Self::Finish { 1 } else { GROUPS })
    }
}

/// Names one run, from 0, of a site. It is never 0.
pub fn key(site: u32, run: u64) -> u64 {
    ((u64::from(site) + 1) << RUN_BITS) + run
}

/// The most loop iterations that one invocation runs for a list, counting those that only exit.
pub fn loop_turns(pieces: &[Piece]) -> u64 {
    let mut iterations = [3 * pieces.len() as u64; GROUPS as usize];
    for (position, piece) in pieces.iter().enumerate() {
        let blocks = (piece.offset % BLOCK_BYTES + piece.bytes).div_ceil(BLOCK_BYTES);
        let rows = piece.bytes.min(BLOCK_BYTES).div_ceil(ROW_BYTES);
        for block in 0..blocks as usize {
            iterations[(position + block) % GROUPS as usize] += rows + 2;
        }
    }
    iterations.into_iter().max().unwrap_or(0)
}

/// The code for a control block at this address. Its entry point is `main`.
pub fn kernel(control: u64) -> Vec<u32> {
    with_sites(
        Builder::new(),
        control,
        &[],
        |builder, Invocation { control, site, counter, phase, thread }| {
            let copies = builder.compare(Op::INotEqual, phase, Phase::Finish as u64);
            builder.when(copies, |builder| {
                with_job(builder, control, site, counter, |builder, job| {
                    // Two phases in a row share a list.
                    let which = builder.with_constant(Op::ShiftRightLogical, phase, 1);
                    let lists = element(builder, job, which, NUMBER_BYTES);
                    let list = number(builder, lists, 2);
                    let steps: [(Phase, Step); 4] = [
                        (Phase::FlagBefore, flag_before),
                        (Phase::StoreBefore, |builder, slice| {
                            store(builder, &slice, 0, slice.before)
                        }),
                        (Phase::FlagAfter, flag_after),
                        (Phase::StoreAfter, |builder, slice| {
                            store(builder, &slice, 1, slice.after)
                        }),
                    ];
                    for (own_phase, step) in steps {
                        let is_now = builder.compare(Op::IEqual, phase, own_phase as u64);
                        builder.when(is_now, |builder| for_each_slice(builder, list, thread, step));
                    }
                });
            });
            let place = element(builder, phase, thread, 1 << PHASE_BITS);
            let finishes = builder.compare(Op::IEqual, place, Phase::Finish as u64);
            builder.when(finishes, |builder| {
                with_job(builder, control, site, counter, |builder, job| {
                    let done = builder.pointer(job, NUMBER_BYTES as i64);
                    let yes = builder.u64(1);
                    builder.store(done, yes);
                });
                let runs = builder.pointer(counter, FIRST_SITE as i64 * NUMBER_BYTES as i64);
                let so_far = builder.load(runs);
                let more = builder.with_constant(Op::IAdd, so_far, 1);
                builder.store(runs, more);
            });
        },
    )
}

/// What an invocation knows of the dispatch that it is part of.
struct Invocation {
    control: Value,
    site: Value,
    /// The site's count of runs is [`FIRST_SITE`] numbers after this address.
    counter: Value,
    phase: Value,
    thread: Value,
}

/// Makes a kernel whose grid's base names a site and a phase. It declares `capabilities` too.
fn with_sites(
    mut builder: Builder,
    control: u64,
    capabilities: &[Capability],
    body: impl FnOnce(&mut Builder, Invocation),
) -> Vec<u32> {
    let group = builder.built_in(BuiltIn::WorkgroupId);
    let invocation = builder.built_in(BuiltIn::GlobalInvocationId);
    let main = builder.function(|builder| {
        let [_, y, z] = builder.load_vector(group).map(|axis| builder.convert(axis, 64));
        let [thread, ..] = builder.load_vector(invocation);
        let thread = builder.convert(thread, 64);
        let control = builder.u64(control);
        let phase = builder.with_constant(Op::BitwiseAnd, y, (1 << PHASE_BITS) - 1);
        let high = builder.with_constant(Op::ShiftRightLogical, y, PHASE_BITS.into());
        let site = element(builder, z, high, 1 << LOW_SITE_BITS);
        let counter = element(builder, control, site, NUMBER_BYTES);
        body(builder, Invocation { control, site, counter, phase, thread });
    });

    let mut needs = Vec::new();
    for &capability in
        [Capability::Int64, Capability::PhysicalStorageBufferAddresses].iter().chain(capabilities)
    {
        emit(&mut needs, Op::Capability, &[capability as u32]);
    }
    emit(&mut needs, Op::Extension, &string(b"SPV_KHR_physical_storage_buffer"));
    if capabilities.contains(&Capability::RuntimeDescriptorArray) {
        emit(&mut needs, Op::Extension, &string(b"SPV_EXT_descriptor_indexing"));
    }
    let kernel = Kernel { main, interface: &[group.id, invocation.id], invocations: INVOCATIONS };
    kernel.assemble(builder, VERSION_1_3, &needs, AddressingModel::PhysicalStorageBuffer64)
}

/// Runs `body` with the address of the job for this run of the site, if there is one.
fn with_job(
    builder: &mut Builder,
    control: Value,
    site: Value,
    counter: Value,
    body: impl FnOnce(&mut Builder, Value),
) {
    let run = number(builder, counter, FIRST_SITE);
    let from_one = builder.with_constant(Op::IAdd, site, 1);
    let key = element(builder, run, from_one, 1 << RUN_BITS);
    let first = builder.u64(0);
    let jobs = number(builder, control, 0);
    let table = builder.with_constant(Op::IAdd, control, FIRST_JOB as u64 * NUMBER_BYTES);
    repeat(builder, first, jobs, |builder, position| {
        let job = element(builder, table, position, JOB_NUMBERS as u64 * NUMBER_BYTES);
        let wanted = number(builder, job, 0);
        let difference = builder.binary(Op::ISub, wanted, key);
        let is_this_run = builder.compare(Op::IEqual, difference, 0);
        builder.when(is_this_run, |builder| body(builder, job));
        builder.with_constant(Op::IAdd, position, 1)
    });
}

/// Runs `body` for this invocation's slice of each block that is assigned to its workgroup.
fn for_each_slice(builder: &mut Builder, list: Value, thread: Value, body: Step) {
    let group = builder.with_constant(Op::ShiftRightLogical, thread, INVOCATIONS.ilog2().into());
    let in_group = builder.with_constant(Op::BitwiseAnd, thread, u64::from(INVOCATIONS) - 1);
    let first = builder.u64(0);
    let pieces = number(builder, list, 0);
    repeat(builder, first, pieces, |builder, position| {
        let piece = element(builder, list, position, PIECE_NUMBERS as u64 * NUMBER_BYTES);
        let [from, offset, bytes, flags, before, after] =
            [1, 2, 3, 4, 5, 6].map(|index| number(builder, piece, index));
        let source = builder.binary(Op::ISub, from, offset);
        let piece_end = builder.binary(Op::IAdd, offset, bytes);

        // Each piece begins with another workgroup, so that many small ones are spread over all.
        let rank = builder.binary(Op::ISub, group, position);
        let rank = builder.with_constant(Op::BitwiseAnd, rank, u64::from(GROUPS) - 1);
        let first_block = builder.with_constant(Op::BitwiseAnd, offset, !(BLOCK_BYTES - 1));
        let own_block = element(builder, first_block, rank, BLOCK_BYTES);
        repeat(builder, own_block, piece_end, |builder, block_start| {
            let block_end = builder.with_constant(Op::IAdd, block_start, BLOCK_BYTES);
            let start = choose(builder, Op::UGreaterThan, block_start, offset);
            let shift = BLOCK_BYTES.ilog2().into();
            let block = builder.with_constant(Op::ShiftRightLogical, block_start, shift);
            let slice = ThreadSlice {
                start: element(builder, start, in_group, WORD_BYTES),
                end: choose(builder, Op::ULessThan, block_end, piece_end),
                flags: element(builder, flags, block, BLOCK_FLAGS as u64 * NUMBER_BYTES),
                source,
                before,
                after,
            };
            body(builder, slice);
            builder.with_constant(Op::IAdd, block_start, u64::from(GROUPS) * BLOCK_BYTES)
        });
        builder.with_constant(Op::IAdd, position, 1)
    });
}

fn flag_before(builder: &mut Builder, slice: ThreadSlice) {
    flag_unless_zero(builder, &slice, 0, |builder, offset| {
        let address = builder.binary(Op::IAdd, slice.source, offset);
        load_word(builder, address)
    });
}

fn flag_after(builder: &mut Builder, slice: ThreadSlice) {
    let was_stored = number(builder, slice.flags, 0);
    let was_stored = builder.compare(Op::INotEqual, was_stored, 0);
    flag_unless_zero(builder, &slice, 1, |builder, offset| {
        // A block that is not stored was all zeros, and so is its flag, which is read in its place.
        let stored = builder.binary(Op::IAdd, slice.before, offset);
        let old_address = select(builder, was_stored, stored, slice.flags);
        let new_address = builder.binary(Op::IAdd, slice.source, offset);
        let old = load_word(builder, old_address);
        let new = load_word(builder, new_address);
        builder.binary(Op::BitwiseXor, old, new)
    });
}

/// Sets a flag of the block, and stops, at the first offset for which `word` is not zero. Many
/// invocations may set the same flag, but all to the same value.
fn flag_unless_zero(
    builder: &mut Builder,
    slice: &ThreadSlice,
    flag: usize,
    word: impl FnOnce(&mut Builder, Value) -> Value,
) {
    repeat(builder, slice.start, slice.end, |builder, offset| {
        let value = word(builder, offset);
        let is_found = builder.compare(Op::INotEqual, value, 0);
        builder.when(is_found, |builder| {
            let pointer = builder.pointer(slice.flags, flag as i64 * NUMBER_BYTES as i64);
            let yes = builder.u64(1);
            builder.store(pointer, yes);
        });
        let next = builder.with_constant(Op::IAdd, offset, ROW_BYTES);
        select(builder, is_found, slice.end, next)
    });
}

/// Stores the slice in a copy, if its block has this flag.
fn store(builder: &mut Builder, slice: &ThreadSlice, flag: usize, copy: Value) {
    let flag = number(builder, slice.flags, flag);
    let is_set = builder.compare(Op::INotEqual, flag, 0);
    builder.when(is_set, |builder| {
        repeat(builder, slice.start, slice.end, |builder, offset| {
            let [from, to] = [slice.source, copy].map(|it| builder.binary(Op::IAdd, it, offset));
            let value = load_word(builder, from);
            let pointer = word_pointer(builder, to);
            let aligned = MemoryAccess::ALIGNED.bits();
            builder.statement(Op::Store, &[pointer.id, value.id, aligned, WORD_BYTES as u32]);
            builder.with_constant(Op::IAdd, offset, ROW_BYTES)
        });
    });
}

/// `condition ? yes : no`
fn select(builder: &mut Builder, condition: Value, yes: Value, no: Value) -> Value {
    builder.op(Op::Select, yes.type_id, &[condition.id, yes.id, no.id])
}

/// `left` if the comparison holds, and otherwise `right`: a minimum or a maximum.
fn choose(builder: &mut Builder, comparison: Op, left: Value, right: Value) -> Value {
    let boolean = builder.type_id(Op::TypeBool, &[]);
    let holds = builder.op(comparison, boolean, &[left.id, right.id]);
    select(builder, holds, left, right)
}

fn load_word(builder: &mut Builder, address: Value) -> Value {
    let pointer = word_pointer(builder, address);
    let word = builder.uint_type(32);
    builder.op(Op::Load, word, &[pointer.id, MemoryAccess::ALIGNED.bits(), WORD_BYTES as u32])
}

fn word_pointer(builder: &mut Builder, address: Value) -> Value {
    let word = builder.uint_type(32);
    let pointer = builder.pointer_type(StorageClass::PhysicalStorageBuffer, word);
    builder.op(Op::ConvertUToPtr, pointer, &[address.id])
}

/// `base + index * stride`
fn element(builder: &mut Builder, base: Value, index: Value, stride: u64) -> Value {
    let offset = builder.with_constant(Op::IMul, index, stride);
    builder.binary(Op::IAdd, base, offset)
}

/// Loads one of the numbers that begin at an address.
fn number(builder: &mut Builder, address: Value, index: usize) -> Value {
    let pointer = builder.pointer(address, index as i64 * NUMBER_BYTES as i64);
    builder.load(pointer)
}

/// `for (index = start; index < end; index = body(index)) {}`
fn repeat(
    builder: &mut Builder,
    start: Value,
    end: Value,
    body: impl FnOnce(&mut Builder, Value) -> Value,
) {
    let [entry, header, inside, again, merge, next] = [(); 6].map(|()| builder.id());
    let continue_at = |builder: &mut Builder, label| {
        builder.statement(Op::Branch, &[label]);
        builder.statement(Op::Label, &[label]);
    };
    continue_at(builder, entry);
    continue_at(builder, header);
    let index = builder.op(Op::Phi, start.type_id, &[start.id, entry, next, again]);
    let boolean = builder.type_id(Op::TypeBool, &[]);
    let continues = builder.op(Op::ULessThan, boolean, &[index.id, end.id]);
    builder.statement(Op::LoopMerge, &[merge, again, 0]);
    builder.statement(Op::BranchConditional, &[continues.id, inside, merge]);
    builder.statement(Op::Label, &[inside]);
    let following = body(builder, index);
    continue_at(builder, again);
    builder.statement(Op::CopyObject, &[index.type_id, next, following.id]);
    builder.statement(Op::Branch, &[header]);
    builder.statement(Op::Label, &[merge]);
}
