//! Subgroup operations, clocks and 64-bit counters, as the passes emit them.

use spirv::{BuiltIn, Capability, GroupOperation, Op, Scope};

use super::Launch;
use crate::access::emitter::{Emitter, Helper, Operand};
use crate::builder::Value;
use crate::module::Id;

/// No device has larger subgroups.
pub(super) const MAX_LANES: u32 = 128;

/// Reads a counter that [`Emitter::add_wide`] has added to.
pub(super) fn wide(words: &[u32]) -> u64 {
    u64::from(words[0]) | u64::from(words[1]) << 32
}

impl Emitter<'_> {
    fn subgroup_op(&mut self, needs: Capability, op: Op, type_id: Id, operands: &[u32]) -> Value {
        self.require(needs);
        let scope = self.builder.u32(Scope::Subgroup as u32);
        self.builder.op(op, type_id, &[&[scope.id], operands].concat())
    }

    /// True in the first active lane.
    pub(super) fn elect(&mut self) -> Value {
        self.subgroup_op(Capability::GroupNonUniform, Op::GroupNonUniformElect, self.boolean, &[])
    }

    /// The mask of the active lanes in which a condition holds.
    pub(super) fn ballot(&mut self, condition: Value) -> Value {
        let mask = self.builder.type_id(Op::TypeVector, &[self.uint, 4]);
        self.subgroup_op(
            Capability::GroupNonUniformBallot,
            Op::GroupNonUniformBallot,
            mask,
            &[condition.id],
        )
    }

    pub(super) fn active_lanes(&mut self) -> Value {
        let always = self.equal(0, 0);
        self.ballot(always)
    }

    /// Counts the lanes of a mask: all of them, or those before this one.
    pub(super) fn count_lanes(&mut self, mask: Value, operation: GroupOperation) -> Value {
        let operands = [operation as u32, mask.id];
        self.subgroup_op(
            Capability::GroupNonUniformBallot,
            Op::GroupNonUniformBallotBitCount,
            self.uint,
            &operands,
        )
    }

    pub(super) fn has_lane(&mut self, mask: Value, lane: Value) -> Value {
        let operands = [mask.id, lane.id];
        self.subgroup_op(
            Capability::GroupNonUniformBallot,
            Op::GroupNonUniformBallotBitExtract,
            self.boolean,
            &operands,
        )
    }

    pub(super) fn broadcast_first(&mut self, value: Value) -> Value {
        self.subgroup_op(
            Capability::GroupNonUniformBallot,
            Op::GroupNonUniformBroadcastFirst,
            self.uint,
            &[value.id],
        )
    }

    pub(super) fn subgroup_max(&mut self, value: Value) -> Value {
        let operands = [GroupOperation::Reduce as u32, value.id];
        self.subgroup_op(
            Capability::GroupNonUniformArithmetic,
            Op::GroupNonUniformUMax,
            self.uint,
            &operands,
        )
    }

    /// The low word of the subgroup's or the device's clock.
    pub(super) fn clock(&mut self, scope: Scope) -> Value {
        self.require(Capability::ShaderClockKHR);
        let pair = self.builder.type_id(Op::TypeVector, &[self.uint, 2]);
        let scope = self.builder.u32(scope as u32);
        let now = self.builder.op(Op::ReadClockKHR, pair, &[scope.id]);
        self.builder.op(Op::CompositeExtract, self.uint, &[now.id, 0])
    }

    /// The workgroup's number, with x varying fastest.
    pub(super) fn workgroup_number(&mut self, launch: &Launch) -> Value {
        let [x, y, z] = self.vector_built_in(BuiltIn::WorkgroupId);
        let planes = self.multiply(z, launch.grid[1]);
        let row = self.add(planes, y);
        let rows = self.multiply(row, launch.grid[0]);
        self.add(rows, x)
    }

    /// Adds to a 64-bit counter in the log, with 32-bit atomics.
    pub(super) fn add_wide(&mut self, word: impl Operand, amount: impl Operand) {
        let arguments = [word.value(self), amount.value(self)];
        self.call(Helper::AddWide, arguments, |emitter, [word, amount]| {
            let old = emitter.atomic(Op::AtomicIAdd, word, amount);
            let new = emitter.add(old, amount);
            let has_wrapped = emitter.less(new, old);
            let carry = emitter.select(has_wrapped, 1, 0);
            let high = emitter.add(word, 1);
            emitter.atomic(Op::AtomicIAdd, high, carry);
        });
    }
}
