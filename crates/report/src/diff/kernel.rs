//! Pairs the kernels of the old and the new recordings, and judges each pair.

use foldhash::{HashMap, HashSet};
use gpulap_stats::Estimate;

use super::Side;
use super::cost::{Costs, Noise, has_other_problems, measured_mean_ratio, total_ratio};

/// A kernel counts as unchanged only if it is certainly within this factor of what it was.
const SAME_WITHIN: f64 = 1.05;

/// How a kernel compares with what it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It is slower by more than the noise.
    Slower,
    /// It is faster by more than the noise.
    Faster,
    /// Only the new recording has it.
    Appeared,
    /// Only the old one has it.
    Vanished,
    /// The noise is unknown or wide enough to hide a change, or the dispatches are not alike.
    Inconclusive,
    /// Any change is within the noise, and under 5%.
    Same,
}

impl Verdict {
    pub(super) const ALL: [Self; 6] = [
        Self::Slower,
        Self::Faster,
        Self::Same,
        Self::Inconclusive,
        Self::Appeared,
        Self::Vanished,
    ];

    pub(super) fn of(is_in_old: bool, is_in_new: bool, ratio: Option<Estimate>) -> Self {
        match ratio {
            _ if !is_in_old => Self::Appeared,
            _ if !is_in_new => Self::Vanished,
            Some(ratio) if ratio.low > 1.0 => Self::Slower,
            Some(ratio) if ratio.high < 1.0 => Self::Faster,
            Some(ratio) if ratio.high.max(ratio.low.recip()) <= SAME_WITHIN => Self::Same,
            _ => Self::Inconclusive,
        }
    }

    /// Its name in every format.
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Appeared => "appeared",
            Self::Vanished => "vanished",
            Self::Inconclusive => "inconclusive",
            Self::Same => "same",
        }
    }
}

/// One kernel in both recordings, or in either.
#[derive(Debug)]
pub struct KernelDiff {
    /// `None` if it appeared.
    pub old: Option<Side>,
    /// `None` if it vanished.
    pub new: Option<Side>,
    /// How many times as long a dispatch typically takes, between the bounds of the noise.
    pub ratio: Option<Estimate>,
}

impl KernelDiff {
    /// Its new name, if it has one.
    pub fn name(&self) -> &str {
        self.new.as_ref().or(self.old.as_ref()).map_or("", |side| &side.name)
    }

    /// What [`Self::ratio`] says.
    pub fn verdict(&self) -> Verdict {
        Verdict::of(self.old.is_some(), self.new.is_some(), self.ratio)
    }

    /// The costs of both sides. They are empty if only one side timed the kernel.
    pub(super) fn costs(&self) -> Costs<'_> {
        let sides = [&self.old, &self.new].map(|it| it.as_ref().filter(|_| !self.is_half_timed()));
        sides.map(|side| side.map_or(&[][..], |side| &side.costs))
    }

    pub(super) fn sides(&self) -> Option<(&Side, &Side)> {
        self.old.as_ref().zip(self.new.as_ref())
    }

    /// Both recordings have it, but only one timed it.
    pub(super) fn is_half_timed(&self) -> bool {
        self.sides().is_some_and(|(old, new)| old.total_ns.is_some() != new.total_ns.is_some())
    }

    /// Old, then new; 0 for a side that is missing, and for both if either is untimed.
    pub(super) fn totals_ns(&self) -> [u64; 2] {
        let total_ns = |side: &Side| side.total_ns.filter(|_| !self.is_half_timed());
        [&self.old, &self.new].map(|side| side.as_ref().and_then(total_ns).unwrap_or(0))
    }

    /// The ratio by which a figure changed, if both sides have it.
    pub(super) fn ratio_of(&self, figure: fn(&Side) -> Option<u64>) -> Option<f64> {
        let (old, new) = self.sides()?;
        ratio(figure(old)?, figure(new)?)
    }
}

/// `None` for a rise from nothing.
pub(super) fn ratio(old: u64, new: u64) -> Option<f64> {
    if old == new { Some(1.0) } else { (old > 0).then(|| new as f64 / old as f64) }
}

/// How many times as long one dispatch takes.
fn dispatch_ratio(old: &Side, new: &Side, noise: Noise) -> Option<Estimate> {
    if has_other_problems([&old.costs, &new.costs]) {
        return None;
    }
    let Noise::Assumed(factor) = noise else {
        return measured_mean_ratio([&old.costs, &new.costs]);
    };
    let typical = old.costs.first()?.course.ratio_to(&new.costs.first()?.course)?;
    let typical = typical.at_least_within(factor);
    let Some(total) = total_ratio(&[[&old.costs, &new.costs]], noise) else { return Some(typical) };
    let counts = new.count as f64 / old.count as f64;
    let [value, low, high] = [total.value, total.low, total.high].map(|ratio| ratio / counts);
    let is_sure = |ratio: &Estimate| ratio.low > 1.0 || ratio.high < 1.0;
    // A change in a minority of the dispatches moves their mean, but not the typical one.
    let mean = Estimate { value, low, high };
    let mean_has_moved = is_sure(&mean) || value.max(value.recip()) > SAME_WITHIN;
    Some(if is_sure(&typical) || !mean_has_moved { typical } else { mean })
}

/// The part of a name like `name@id`, and the count, that stay the same when the code is edited.
fn edit_invariant(side: &Side) -> Option<(&str, u64)> {
    let (name, id) = side.name.rsplit_once('@')?;
    (id == side.id).then_some((name, side.count))
}

/// Pairs unmatched kernels that share a generated name and a count of dispatches, in the order of
/// their creation. A group that has grown or shrunk is left alone, since the pairs would be
/// guesses.
fn pair_generated_names(old: &[Side], new: &[Side], partners: &mut [Option<usize>]) {
    let taken: HashSet<usize> = partners.iter().flatten().copied().collect();
    let left_of_old = (0..old.len()).filter(|at| !taken.contains(at)).map(|at| (0, at));
    let left_of_new = (0..new.len()).filter(|&at| partners[at].is_none()).map(|at| (1, at));
    let mut groups: HashMap<_, [Vec<_>; 2]> = HashMap::default();
    for (which, at) in left_of_old.chain(left_of_new) {
        let side = &[old, new][which][at];
        if let Some(edit_invariant) = edit_invariant(side) {
            groups.entry(edit_invariant).or_default()[which].push((side.position, at));
        }
    }
    for [mut old, mut new] in groups.into_values().filter(|[old, new]| old.len() == new.len()) {
        old.sort_unstable();
        new.sort_unstable();
        for ((_, old_at), (_, new_at)) in old.into_iter().zip(new) {
            partners[new_at] = Some(old_at);
        }
    }
}

/// Matches kernels by name, the rest by id, and then those with a generated name by their order.
pub(super) fn pair(old: Vec<Side>, new: Vec<Side>, noise: Noise) -> Vec<KernelDiff> {
    let mut by_name: HashMap<&str, usize> =
        old.iter().enumerate().map(|(at, side)| (&*side.name, at)).collect();
    let mut partners: Vec<_> = new.iter().map(|side| by_name.remove(&*side.name)).collect();

    let mut by_id: HashMap<u64, Vec<usize>> = HashMap::default();
    for (at, side) in old.iter().enumerate().rev().filter(|(_, it)| by_name.contains_key(&*it.name))
    {
        side.ids.iter().for_each(|&id| by_id.entry(id).or_default().push(at));
    }
    for (side, partner) in new.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
        *partner = side.ids.iter().find_map(|id| {
            let sharers = by_id.get_mut(id)?;
            std::iter::from_fn(|| sharers.pop()).find_map(|at| by_name.remove(&*old[at].name))
        });
    }
    pair_generated_names(&old, &new, &mut partners);

    let mut old: Vec<_> = old.into_iter().map(Some).collect();
    let judge = |old: Option<Side>, new: Option<Side>| {
        let sides = old.as_ref().zip(new.as_ref());
        let ratio = sides.and_then(|(old, new)| dispatch_ratio(old, new, noise));
        KernelDiff { old, new, ratio }
    };
    let with_partner = |(side, partner): (_, Option<usize>)| {
        judge(partner.and_then(|at| old[at].take()), Some(side))
    };
    let mut kernels: Vec<_> = new.into_iter().zip(partners).map(with_partner).collect();
    kernels.extend(old.into_iter().flatten().map(|side| judge(Some(side), None)));
    kernels
}
