//! Decides which dispatches are timed under `--sample`.

use std::num::NonZeroU32;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::record::Untimed;

/// This many executions of each kernel are always timed, at each grid size. A random sample would
/// miss a kernel that seldom runs, however long it takes.
pub const FIRST_EXECUTIONS: u32 = 16;

/// Kernels with higher numbers are always timed.
const MAX_KERNELS: usize = 1 << 14;

/// A number of workgroups, to within a factor of two. A sampled dispatch stands only for dispatches
/// of the same size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GridSize(u8);

impl GridSize {
    const COUNT: usize = 32;

    /// `None` stands for a grid that is read from the device's memory.
    #[inline]
    pub fn of(groups: Option<[u32; 3]>) -> Self {
        let count = groups.map_or(0, |axes| axes.into_iter().fold(1, u32::saturating_mul));
        let bits = u32::BITS - count.leading_zeros();
        Self((bits as u8).min(Self::COUNT as u8 - 1))
    }
}

/// Chooses among the dispatches of one producer. It takes no lock.
#[derive(Debug)]
pub struct Sampler {
    one_in: NonZeroU32,
    /// By a kernel's number and the size of its grid, how many executions have been seen.
    seen: Box<[[AtomicU32; GridSize::COUNT]]>,
}

/// Why a dispatch is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chosen {
    /// It is timed regardless of sampling, and stands only for itself.
    Always,
    /// It was drawn at random, and also stands for the dispatches that were skipped.
    AtRandom,
}

impl Sampler {
    /// Creates a sampler that times each kernel's first executions, and one in `one_in` of the
    /// rest.
    pub fn new(one_in: NonZeroU32) -> Self {
        let kernels = if one_in.get() > 1 { MAX_KERNELS } else { 0 };
        Self { one_in, seen: (0..kernels).map(|_| Default::default()).collect() }
    }

    /// Whether to time the next dispatch of the kernel with this number.
    #[inline]
    pub fn choose(&self, kernel: u32, size: GridSize) -> Result<Chosen, Untimed> {
        let Some(seen) = self.seen.get(kernel as usize) else { return Ok(Chosen::Always) };
        // A locked addition would wait for the driver's writes. A race only times one more.
        let seen = &seen[usize::from(size.0)];
        let number = seen.load(Relaxed).wrapping_add(1);
        seen.store(number, Relaxed);
        // The 32nd, the 64th and so on show whether the kernel slows down, even if none is drawn.
        if number <= FIRST_EXECUTIONS || number.is_power_of_two() {
            Ok(Chosen::Always)
        } else if fastrand::u32(..self.one_in.get()) == 0 {
            Ok(Chosen::AtRandom)
        } else {
            Err(Untimed::NotSampled)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_executions_of_each_kernel_are_timed_and_then_one_in_so_many() {
        fastrand::seed(1);
        let sampler = Sampler::new(4.try_into().unwrap());
        for (kernel, groups) in [(0, [1, 1, 1]), (7, [1, 1, 1]), (7, [u32::MAX; 3])] {
            let choose = |number| (number, sampler.choose(kernel, GridSize::of(Some(groups))));
            let choices = Vec::from_iter((1..=4000).map(choose));
            let chosen = |why| choices.iter().filter(move |it| it.1 == Ok(why)).map(|it| it.0);
            assert!(chosen(Chosen::Always).eq((1..=16).chain([32, 64, 128, 256, 512, 1024, 2048])));
            assert!((900..1100).contains(&chosen(Chosen::AtRandom).count()));
        }
    }

    #[test]
    fn one_in_one_is_no_sample() {
        let sampler = Sampler::new(NonZeroU32::MIN);
        assert!((0..100).all(|_| sampler.choose(0, GridSize::of(None)) == Ok(Chosen::Always)));
    }
}
