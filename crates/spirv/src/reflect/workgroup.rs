//! A workgroup's shared memory, and the constants that shape a workgroup.

use spirv::{Decoration, Op, StorageClass};

use super::Reflector;
use crate::Result;

/// An array in shared memory whose length is a specialization constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedArray {
    /// That constant's id.
    pub length_id: u32,
    /// What each element adds to the shared memory.
    pub stride: u64,
}

impl Reflector<'_> {
    pub(super) fn workgroup_size_ids(&self) -> [Option<u32>; 3] {
        let constants = self.entry.workgroup_size_constants().unwrap_or_default();
        [0, 1, 2].map(|axis| self.module.decoration(*constants.get(axis)?, Decoration::SpecId))
    }

    pub(super) fn shared_arrays(&self) -> Result<Vec<SharedArray>> {
        let mut arrays = Vec::new();
        for variable in self.variables_in(StorageClass::Workgroup) {
            let array = self.module.definition(variable.pointee)?;
            if let (Some(Op::TypeArray), &[_, element, length]) = (array.op(), array.operands())
                && let Some(length_id) = self.module.decoration(length, Decoration::SpecId)
            {
                let stride = self.types.shape(element)?.standard_stride();
                arrays.push(SharedArray { length_id, stride });
            }
        }
        Ok(arrays)
    }

    pub(super) fn shared_bytes(&self) -> Result<u64> {
        self.variables_in(StorageClass::Workgroup).try_fold(0, |total: u64, variable| {
            // Blocks with a layout of their own all begin at the same place.
            Ok(if self.module.is_decorated(variable.pointee, Decoration::Block) {
                total.max(self.types.explicit_bytes(variable.pointee)?)
            } else {
                total.saturating_add(self.types.shape(variable.pointee)?.standard_stride())
            })
        })
    }
}
