//! Lists the instructions that access memory, with the bytes that each one covers.

use std::sync::Arc;

use foldhash::HashMap;
use spirv::{CooperativeMatrixLayout, GlslStd450Op, ImageOperands, Op, Scope, StorageClass};

use super::images::{ImageAccess, TexelGrids};
use super::layout::Run;
use super::trace::{Path, StepKind, Tracer};
use super::{Site, Target, Texel};
use crate::builder::Value;
use crate::module::{Id, Instruction, instructions};

/// A load from a bad address reads zeros in the log, so the log needs this much room at most.
const MAX_ADDRESS_REACH: u64 = 16 << 20;
const MAX_FILE_NAME_BYTES: usize = 1024;

/// The instructions that read texels of an image which their operands do not name exactly.
const SAMPLING: [Op; 9] = [
    Op::ImageSampleExplicitLod,
    Op::ImageSampleImplicitLod,
    Op::ImageSampleProjExplicitLod,
    Op::ImageSampleProjImplicitLod,
    Op::ImageGather,
    Op::ImageSparseSampleExplicitLod,
    Op::ImageSparseFetch,
    Op::ImageSparseGather,
    Op::ImageSparseRead,
];

/// A site that can be checked.
#[derive(Clone)]
pub(crate) struct Access {
    pub site: usize,
    /// The position of its instruction among those of all the reachable functions.
    pub position: usize,
    /// The operand that is its pointer, or its texel's coordinate.
    pub operand: usize,
    pub path: Path,
    /// The bytes that it covers. Empty for a local variable.
    pub runs: Vec<Run>,
    /// For a cooperative matrix, how `runs` repeats.
    pub lines: Option<Lines>,
    pub is_texel: bool,
    /// For an image, what the last step's index is computed from.
    pub image: Option<ImageAccess>,
}

impl Access {
    /// Where its last run ends.
    pub fn bytes(&self) -> u32 {
        self.runs.iter().map(|run| run.end()).max().unwrap_or(0)
    }

    /// The offset at which the access ends when every dynamic index is 0.
    pub fn reach(&self) -> u64 {
        self.path.fixed_bytes().saturating_add(self.bytes().into())
    }
}

/// The rows or columns of a cooperative matrix in memory.
#[derive(Clone, Copy)]
pub(crate) struct Lines {
    pub count: u32,
    /// The distance from one row or column to the next, in units of `unit_bytes`.
    pub stride: Value,
    pub unit_bytes: u32,
    /// A subgroup shares the matrix, and not a workgroup.
    pub is_per_subgroup: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
    AtomicUpdate,
    /// An instruction that may do anything with its pointer.
    Escape,
}

pub(crate) fn sites(
    tracer: &Tracer<'_>,
    functions: &[&[u32]],
    texels: &[Texel],
) -> (Vec<Site>, Vec<Access>) {
    let module = tracer.layouts.module;
    let code: Vec<_> = functions.iter().flat_map(|function| instructions(function)).collect();
    let mut finder = Finder {
        tracer,
        texels,
        glsl: module.instruction_sets(b"GLSL.std.450"),
        non_semantic: module.instruction_sets(b"NonSemantic."),
        has_tensor_loads: code.iter().any(|it| it.is(Op::CooperativeMatrixLoadTensorNV)),
        can_branch: true,
        files: HashMap::default(),
        line: None,
        position: 0,
        sites: Vec::new(),
        checked: Vec::new(),
    };
    for block in code.chunk_by(|_, next| !next.is(Op::Label)) {
        finder.can_branch = can_split(block);
        finder.line = None;
        for &instruction in block {
            finder.visit(instruction);
            finder.position += 1;
        }
    }
    (finder.sites, finder.checked)
}

/// A loop header that forks into its body has no merge block for that fork, so its branch cannot
/// move to another block.
fn can_split(block: &[Instruction<'_>]) -> bool {
    let Some(merge) = block.iter().find(|it| it.is(Op::LoopMerge)) else { return true };
    let Some(branch) = block.iter().find(|it| it.is(Op::BranchConditional)) else { return true };
    let leaves_body = |&target: &Id| merge.has(0, target) || merge.has(1, target);
    branch.operands_from(1).iter().take(2).any(leaves_body)
}

struct Finder<'a> {
    tracer: &'a Tracer<'a>,
    texels: &'a [Texel],
    glsl: Vec<Id>,
    non_semantic: Vec<Id>,
    /// Tensor loads pass their callbacks addresses from the driver, perhaps of its own copies.
    has_tensor_loads: bool,
    /// A branch can be added to the current block.
    can_branch: bool,
    files: HashMap<Id, Arc<str>>,
    line: Option<(Arc<str>, u32)>,
    position: usize,
    sites: Vec<Site>,
    checked: Vec<Access>,
}

impl Finder<'_> {
    fn visit(&mut self, instruction: Instruction<'_>) {
        let Some(op) = instruction.op() else { return self.escapes(instruction, Use::Escape) };
        match (op, instruction.operands()) {
            (Op::Line, &[file, line, ..]) => self.line = Some((self.file(file), line)),
            (Op::NoLine, _) => self.line = None,
            (Op::Load | Op::CooperativeMatrixLoadKHR, _) => self.pointer(instruction, 2, Use::Read),
            (Op::CooperativeMatrixStoreKHR, _) => self.pointer(instruction, 0, Use::Write),
            (Op::Store, &[_, value, ..]) => {
                self.pointer(instruction, 0, Use::Write);
                self.note_if_escaping(value);
            }
            (Op::CopyMemory, _) => {
                self.pointer(instruction, 1, Use::Read);
                self.pointer(instruction, 0, Use::Write);
            }
            (Op::AtomicLoad, _) => self.pointer(instruction, 2, Use::AtomicRead),
            (Op::AtomicStore, _) => self.pointer(instruction, 0, Use::AtomicWrite),
            _ if is_atomic_update(op) => self.pointer(instruction, 2, Use::AtomicUpdate),
            (Op::ImageFetch | Op::ImageRead, &[_, _, image, coordinate, ref extra @ ..])
                if self.tracer.is_image(image) =>
            {
                let offsets = ImageOperands::OFFSET | ImageOperands::CONST_OFFSET;
                let is_plain = extra.first().is_none_or(|operands| operands & offsets.bits() == 0);
                self.image(image, is_plain.then_some(coordinate), Use::Read);
            }
            (Op::ImageWrite, &[image, coordinate, ..]) if self.tracer.is_image(image) => {
                self.image(image, Some(coordinate), Use::Write);
            }
            (op, &[_, _, image, ..]) if SAMPLING.contains(&op) => {
                self.image(image, None, Use::Read)
            }
            (Op::ImageFetch | Op::ImageRead, &[_, _, image, coordinate, ..]) => {
                self.texel(instruction, image, (3, coordinate), Use::Read);
            }
            (Op::ImageWrite, &[image, coordinate, ..]) => {
                self.texel(instruction, image, (1, coordinate), Use::Write);
            }
            (Op::ExtInst, &[_, _, set, number, ..]) if self.glsl.contains(&set) => {
                if number == GlslStd450Op::Modf as u32 || number == GlslStd450Op::Frexp as u32 {
                    self.pointer(instruction, 5, Use::Write);
                }
            }
            (Op::ExtInst, &[_, _, set, ..]) if self.non_semantic.contains(&set) => {}
            (Op::CooperativeMatrixLoadNV | Op::CooperativeMatrixLoadTensorNV, _) => {
                self.escapes(instruction, Use::Read);
            }
            (Op::CooperativeMatrixStoreNV | Op::CooperativeMatrixStoreTensorNV, &[pointer, ..]) => {
                self.unchecked(pointer, Use::Write);
            }
            (Op::FunctionCall | Op::Phi | Op::Select | Op::CompositeConstruct, _) => {
                instruction.operands_from(2).iter().for_each(|&id| self.note_if_escaping(id));
            }
            (Op::ReturnValue, &[value]) => self.note_if_escaping(value),
            _ if accesses_nothing(op) => {}
            _ => self.escapes(instruction, Use::Escape),
        }
    }

    fn file(&mut self, string: Id) -> Arc<str> {
        let module = self.tracer.layouts.module;
        let read = || {
            let mut name = module.definition(string).map(|it| it.string(1)).unwrap_or_default();
            name.truncate(MAX_FILE_NAME_BYTES);
            String::from_utf8_lossy(&name).into()
        };
        self.files.entry(string).or_insert_with(read).clone()
    }

    /// Lists a pointer that is stored or passed on as an unchecked site, if its origin is lost that
    /// way.
    fn note_if_escaping(&mut self, id: Id) {
        let Some(path) = self.tracer.path(id) else { return };
        let is_lost = match path.target {
            Target::Address | Target::Unknown => false,
            Target::Shared | Target::Local => path.is_dynamic() || path.pointee.is_none(),
            Target::Descriptors(_) => true,
        };
        if is_lost {
            self.add(&path, Use::Escape, false);
        }
    }

    fn escapes(&mut self, instruction: Instruction<'_>, usage: Use) {
        instruction.possible_pointers().iter().for_each(|&id| self.unchecked(id, usage));
    }

    fn unchecked(&mut self, pointer: Id, usage: Use) {
        if let Some(path) = self.tracer.path(pointer).filter(needs_site) {
            self.add(&path, usage, false);
        }
    }

    fn pointer(&mut self, instruction: Instruction<'_>, operand: usize, usage: Use) {
        let Ok(pointer) = instruction.operand(operand) else { return };
        let Some(path) = self.tracer.path(pointer).filter(needs_site) else { return };
        let access = match self.tracer.storage_class(pointer) {
            // This loads the descriptor of a texel buffer, an image or a sampler.
            Some(StorageClass::UniformConstant) => return,
            Some(StorageClass::Image) => self.texel_access(&path, operand),
            _ => self.memory_access(instruction, &path, operand),
        };
        self.add_access(instruction, &path, access, usage);
    }

    fn texel(&mut self, instruction: Instruction<'_>, image: Id, at: (usize, Id), usage: Use) {
        let (operand, coordinate) = at;
        let Some(mut path) = self.tracer.path(image) else {
            return self.add_site(Target::Unknown, String::new(), usage, false);
        };
        self.tracer.index_texel(&mut path, coordinate);
        let access = self.texel_access(&path, operand);
        self.add_access(instruction, &path, access, usage);
    }

    /// Lists an access to an image. It is checked if it has a `coordinate`, and its texels are known.
    fn image(&mut self, image: Id, coordinate: Option<Id>, usage: Use) {
        let Some(path) = self.tracer.path(image) else {
            return self.add_site(Target::Unknown, String::new(), usage, false);
        };
        let grids = TexelGrids::of(&path, self.texels);
        let access = grids.clone().zip(coordinate).and_then(|(grids, coordinate)| {
            let image = ImageAccess::new(self.tracer, image, coordinate, grids)?;
            Some(image.extend(self.access(path.clone(), 0, Vec::new())))
        });
        self.add(&path, usage, access.is_some());
        if let Some(site) = self.sites.last_mut().filter(|site| site.target != Target::Unknown) {
            site.is_image = true;
            site.texel_bytes = grids.and_then(|it| it.common_bytes());
        }
        self.checked.extend(access);
    }

    fn access(&self, path: Path, operand: usize, runs: Vec<Run>) -> Access {
        let site = self.sites.len();
        Access {
            site,
            position: self.position,
            operand,
            path,
            runs,
            lines: None,
            is_texel: false,
            image: None,
        }
    }

    fn texel_access(&self, path: &Path, operand: usize) -> Option<Access> {
        let Target::Descriptors(descriptors) = &path.target else { return None };
        path.pointee?;
        let texel = self.texels.iter().find(|texel| texel.descriptor == descriptors.start)?;
        let bytes = (texel.number.bits / 8).checked_mul(texel.channels).filter(|&it| it > 0)?;
        let mut path = path.clone();
        path.steps.last_mut()?.kind = StepKind::Element { stride: bytes, length: None };
        let runs = vec![Run { offset: 0, bytes, number: texel.number }];
        Some(Access { is_texel: true, ..self.access(path, operand, runs) })
    }

    fn memory_access(
        &self,
        instruction: Instruction<'_>,
        path: &Path,
        operand: usize,
    ) -> Option<Access> {
        let pointee = path.pointee?;
        if path.target == Target::Local {
            return Some(self.access(path.clone(), operand, Vec::new()));
        }
        let runs = match self.tracer.layouts.runs(pointee) {
            // Bounds in shared memory are checked by index, which needs no runs.
            None if path.target == Target::Shared => Vec::new(),
            runs => runs?,
        };
        let mut access = self.access(path.clone(), operand, runs);
        match (instruction.op()?, instruction.operands()) {
            (Op::CooperativeMatrixLoadKHR, &[type_id, _, _, ref layout @ ..]) => {
                self.cover_matrix(&mut access, type_id, layout)?;
            }
            (Op::CooperativeMatrixStoreKHR, &[_, matrix, ref layout @ ..]) => {
                self.cover_matrix(&mut access, self.tracer.value(matrix)?.type_id, layout)?;
            }
            _ => {}
        }
        let is_checkable = match path.target {
            Target::Address => !self.has_tensor_loads && access.reach() <= MAX_ADDRESS_REACH,
            _ => access.reach() < u64::from(u32::MAX),
        };
        is_checkable.then_some(access)
    }

    /// Widens an access from its first element to a whole cooperative matrix.
    fn cover_matrix(&self, access: &mut Access, type_id: Id, layout: &[Id]) -> Option<()> {
        let tracer = self.tracer;
        let definition = tracer.layouts.module.definition(type_id).ok()?;
        let &[_, component, scope, rows, columns, ..] = definition.operands() else { return None };
        let &[order, stride, ..] = layout else { return None };
        let (count, length) = match CooperativeMatrixLayout::from_u32(tracer.constant(order)?)? {
            CooperativeMatrixLayout::RowMajorKHR => (rows, columns),
            CooperativeMatrixLayout::ColumnMajorKHR => (columns, rows),
            _ => return None,
        };
        if access.path.target == Target::Shared {
            tracer.shared_bytes(&access.path)?;
        }
        let lines = Lines {
            count: tracer.constant(count).filter(|&count| count > 0)?,
            stride: tracer.integer(stride)?,
            unit_bytes: access.bytes(),
            is_per_subgroup: tracer.constant(scope)? == Scope::Subgroup as u32,
        };
        lines.count.checked_mul(lines.unit_bytes)?;
        let number = tracer.layouts.number(component)?;
        let bytes = tracer.constant(length)?.checked_mul(number.bits / 8)?;
        access.runs = vec![Run { offset: 0, bytes, number }];
        access.lines = Some(lines);
        Some(())
    }

    fn add_access(
        &mut self,
        instruction: Instruction<'_>,
        path: &Path,
        access: Option<Access>,
        usage: Use,
    ) {
        let access = access.filter(|it| self.can_branch || is_redirected(instruction, it));
        self.add(path, usage, access.is_some());
        self.checked.extend(access);
    }

    fn add(&mut self, path: &Path, usage: Use, is_checked: bool) {
        self.add_site(path.target.clone(), path.name.clone(), usage, is_checked);
    }

    fn add_site(&mut self, target: Target, name: String, usage: Use, is_checked: bool) {
        self.sites.push(Site {
            position: self.position,
            target,
            reads: !matches!(usage, Use::Write | Use::AtomicWrite),
            writes: !matches!(usage, Use::Read | Use::AtomicRead),
            is_atomic: matches!(usage, Use::AtomicRead | Use::AtomicWrite | Use::AtomicUpdate),
            is_checked,
            is_image: false,
            texel_bytes: None,
            name,
            line: self.line.clone(),
        });
    }
}

/// Whether an out-of-bounds access is redirected to a valid address. Otherwise a branch skips it.
pub(crate) fn is_redirected(instruction: Instruction<'_>, access: &Access) -> bool {
    match instruction.op() {
        Some(Op::Load | Op::ImageFetch | Op::ImageRead) => true,
        Some(Op::Store) => matches!(access.path.target, Target::Shared | Target::Local),
        _ => false,
    }
}

fn needs_site(path: &Path) -> bool {
    path.target != Target::Local || path.is_dynamic() || path.pointee.is_none()
}

fn is_atomic_update(op: Op) -> bool {
    (Op::AtomicExchange as u32..=Op::AtomicXor as u32).contains(&(op as u32))
        || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}

/// Instructions that make or inspect pointers, or have literals that could be taken for one.
fn accesses_nothing(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Variable
            | FunctionParameter
            | Undef
            | CopyObject
            | CopyLogical
            | ImageTexelPointer
            | SampledImage
            | AccessChain
            | InBoundsAccessChain
            | PtrAccessChain
            | InBoundsPtrAccessChain
            | ArrayLength
            | PtrEqual
            | PtrNotEqual
            | PtrDiff
            | Bitcast
            | ConvertPtrToU
            | ConvertUToPtr
            | CooperativeMatrixMulAddKHR
            | CooperativeMatrixReduceNV
    )
}
