//! 64-bit arithmetic on pairs of words, since a device with addresses need not have `Int64`.

use spirv::Op;

use super::emitter::{Emitter, Operand};
use crate::builder::Value;
use crate::module::Id;

#[derive(Clone, Copy)]
pub(crate) struct Wide {
    pub low: Value,
    pub high: Value,
}

impl Emitter<'_> {
    pub fn widen(&mut self, low: impl Operand) -> Wide {
        Wide { low: low.value(self), high: self.builder.u32(0) }
    }

    pub fn sign_extend(&mut self, low: Value) -> Wide {
        let sign = self.shift_right(low, 31);
        Wide { low, high: self.subtract(0, sign) }
    }

    /// The low word, or `u32::MAX` if the value needs more.
    pub fn saturate(&mut self, value: Wide) -> Value {
        let fits = self.equal(value.high, 0);
        self.select(fits, value.low, u32::MAX)
    }

    /// The bits of a 64-bit integer or of an address.
    pub fn split(&mut self, value: Value) -> Wide {
        let pair_type = self.builder.type_id(Op::TypeVector, &[self.uint, 2]);
        let pair = self.builder.op(Op::Bitcast, pair_type, &[value.id]);
        self.halves(pair)
    }

    /// The reverse of [`Self::split`].
    pub fn join(&mut self, value: Wide, type_id: Id) -> Value {
        let pair_type = self.builder.type_id(Op::TypeVector, &[self.uint, 2]);
        let pair =
            self.builder.op(Op::CompositeConstruct, pair_type, &[value.low.id, value.high.id]);
        self.builder.op(Op::Bitcast, type_id, &[pair.id])
    }

    fn halves(&mut self, pair: Value) -> Wide {
        let [low, high] =
            [0, 1].map(|half| self.builder.op(Op::CompositeExtract, self.uint, &[pair.id, half]));
        Wide { low, high }
    }

    pub fn wide_add(&mut self, left: Wide, right: Wide) -> Wide {
        let low = self.add(left.low, right.low);
        let has_wrapped = self.less(low, left.low);
        let carry = self.select(has_wrapped, 1, 0);
        let high = self.add(left.high, right.high);
        Wide { low, high: self.add(high, carry) }
    }

    pub fn wide_subtract(&mut self, left: Wide, right: Wide) -> Wide {
        let wraps = self.less(left.low, right.low);
        let borrow = self.select(wraps, 1, 0);
        let high = self.subtract(left.high, right.high);
        Wide { low: self.subtract(left.low, right.low), high: self.subtract(high, borrow) }
    }

    pub fn wide_multiply(&mut self, left: Wide, factor: u32) -> Wide {
        let pair_type = self.builder.type_id(Op::TypeStruct, &[self.uint, self.uint]);
        let factor = self.builder.u32(factor);
        let product = self.builder.op(Op::UMulExtended, pair_type, &[left.low.id, factor.id]);
        let product = self.halves(product);
        let high = self.multiply(left.high, factor);
        Wide { low: product.low, high: self.add(product.high, high) }
    }

    pub fn wide_at_most(&mut self, left: Wide, right: Wide) -> Value {
        let is_tied = self.equal(left.high, right.high);
        let by_low = self.at_most(left.low, right.low);
        let by_high = self.less(left.high, right.high);
        self.select(is_tied, by_low, by_high)
    }
}
