//! Takes offsets and strides off the types of shared memory, where Vulkan forbids them.

use foldhash::HashSet;
use spirv::{Decoration, Op, StorageClass};

use crate::module::{Id, Instruction, Module};

impl Module<'_> {
    /// The module without a layout on the types of its shared variables, for a compiler that gives
    /// one to every type. A type that a buffer or the constants also have keeps its layout.
    ///
    /// The module must use neither device addresses nor blocks of shared memory.
    pub fn without_shared_layout(&self) -> Vec<u32> {
        use StorageClass::{PushConstant, StorageBuffer, Uniform, Workgroup};
        let laid_out = self.types_in(&[StorageBuffer, Uniform, PushConstant]);
        let only_shared = &self.types_in(&[Workgroup]) - &laid_out;
        let is_kept =
            |it: &&Instruction<'_>| !laid_out_by(**it).is_some_and(|id| only_shared.contains(&id));
        let globals = self.globals.iter().filter(is_kept).flat_map(|instruction| instruction.0);
        self.header.iter().chain(globals).chain(self.functions).copied().collect()
    }

    /// The types of the variables in these classes, and all the types within those.
    fn types_in(&self, classes: &[StorageClass]) -> HashSet<Id> {
        let is_wanted = |it: &Instruction<'_>| classes.iter().any(|&class| it.has(2, class as u32));
        let variables = self.all(Op::Variable).filter(is_wanted);
        let mut pending: Vec<Id> = variables.filter_map(|it| self.pointee(it).ok()).collect();
        let mut found = HashSet::default();
        while let Some(id) = pending.pop() {
            let (true, Ok(definition)) = (found.insert(id), self.definition(id)) else { continue };
            match definition.op() {
                Some(Op::TypeStruct) => pending.extend(definition.operands_from(1)),
                Some(Op::TypeArray | Op::TypeRuntimeArray) => pending.extend(definition.operand(1)),
                _ => {}
            }
        }
        found
    }
}

/// The type to which an instruction gives an offset or a stride, if it does.
fn laid_out_by(instruction: Instruction<'_>) -> Option<Id> {
    use Decoration::{ArrayStride, ColMajor, MatrixStride, Offset, RowMajor};
    let (id, kind) = match (instruction.op()?, instruction.operands()) {
        (Op::Decorate, &[id, kind, ..]) | (Op::MemberDecorate, &[id, _, kind, ..]) => (id, kind),
        _ => return None,
    };
    let kind = Decoration::from_u32(kind)?;
    matches!(kind, ArrayStride | Offset | MatrixStride | ColMajor | RowMajor).then_some(id)
}
