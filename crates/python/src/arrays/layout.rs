//! Where an array's elements lie in memory.

use std::ops::Range;

use gpulap::Scalar;

use super::dlpack::DataType;

#[derive(Clone, Debug)]
pub struct Layout {
    pub data_type: DataType,
    pub shape: Vec<i64>,
    /// In elements.
    pub strides: Vec<i64>,
}

impl Layout {
    /// The last axis changes fastest, and there are no gaps.
    pub fn dense(data_type: DataType, shape: Vec<i64>) -> Self {
        let strides = (1..=shape.len()).map(|next| shape[next..].iter().product()).collect();
        Self { data_type, shape, strides }
    }

    /// The type and shape of its numbers. A complex element is two of them.
    pub fn numbers(&self) -> Option<(Scalar, Vec<u64>)> {
        let (scalar, count) = self.data_type.scalar()?;
        let axes = self.shape.iter().map(|&length| length as u64);
        Some((scalar, axes.chain((count > 1).then_some(count)).collect()))
    }

    /// The same memory, with each element that is broadcast only once.
    pub fn unbroadcast(&self) -> Self {
        let length =
            |(&length, &stride): (&i64, &i64)| if stride == 0 { length.min(1) } else { length };
        Self { shape: self.shape.iter().zip(&self.strides).map(length).collect(), ..self.clone() }
    }

    /// The bytes from its lowest element to the end of its highest, relative to its first.
    pub fn span(&self) -> Range<i64> {
        if self.shape.contains(&0) {
            return 0..0;
        }
        let reaches =
            || self.shape.iter().zip(&self.strides).map(|(length, stride)| (length - 1) * stride);
        let bytes = self.data_type.bytes() as i64;
        reaches().map(|it| it.min(0)).sum::<i64>() * bytes
            ..(reaches().map(|it| it.max(0)).sum::<i64>() + 1) * bytes
    }

    /// Visits the runs of adjacent elements in the array's order, as ranges of its span.
    fn for_each_run(&self, mut visit: impl FnMut(Range<usize>)) {
        if self.shape.contains(&0) {
            return;
        }
        let bytes = self.data_type.bytes() as i64;
        let mut axes = Vec::from_iter(
            self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|it| it.0 > 1),
        );
        let mut run = 1;
        while let Some((length, _)) = axes.pop_if(|(_, stride)| *stride == run) {
            run *= length;
        }
        let mut position = vec![0; axes.len()];
        let mut offset = -self.span().start;
        'runs: loop {
            visit(offset as usize..(offset + run * bytes) as usize);
            for (at, &(length, stride)) in position.iter_mut().zip(&axes).rev() {
                *at = (*at + 1) % length;
                offset += if *at > 0 { stride } else { (1 - length) * stride } * bytes;
                if *at > 0 {
                    continue 'runs;
                }
            }
            return;
        }
    }

    /// Its elements in order, from the bytes of its span.
    pub fn gather(&self, span: &[u8]) -> Vec<u8> {
        let mut elements = Vec::with_capacity(span.len());
        self.for_each_run(|run| elements.extend_from_slice(&span[run]));
        elements
    }

    pub fn scatter(&self, mut elements: &[u8], span: &mut [u8]) {
        self.for_each_run(|run| {
            let own;
            (own, elements) = elements.split_at(run.len());
            span[run].copy_from_slice(own);
        });
    }
}
