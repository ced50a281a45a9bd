//! Layouts against a model that lists every element.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each element's position, by its indices.
type Model = BTreeMap<Vec<u64>, u64>;

fn model(layout: &Layout) -> Model {
    layout.parts().fold(Model::from([(Vec::new(), layout.offset())]), |outer, (size, stride)| {
        let pairs = outer.iter().flat_map(|element| (0..size).map(move |i| (element, i)));
        let element = |((index, &at), i): ((&Vec<u64>, &u64), u64)| {
            ([&index[..], &[i]].concat(), at.strict_add_signed(i as i64 * stride))
        };
        pairs.map(element).collect()
    })
}

/// The elements for which `change` returns true, under the indices that it leaves.
fn reindexed(layout: &Layout, change: impl Fn(&mut Vec<u64>) -> bool) -> Model {
    let keep = |(mut index, at)| change(&mut index).then_some((index, at));
    model(layout).into_iter().filter_map(keep).collect()
}

/// Two layouts of one shape, with strides that often merge.
fn pairs() -> impl Strategy<Value = (Layout, Layout)> {
    let stride = || (prop::sample::select(&[0, 1, 1, 1, 2, 3, 4, 6, 9, 12, 27][..]), any::<bool>());
    let stride = move || stride().prop_map(|(size, back)| if back { -size } else { size });
    let size = prop_oneof![1 => Just(0), 12 => 1..4_u64];
    vec((size, stride(), stride()), 0..5).prop_map(|parts| {
        let (shape, from, to): (Vec<_>, Vec<_>, Vec<_>) = parts.into_iter().collect();
        (Layout::strided(300, &shape, &from).unwrap(), Layout::strided(250, &shape, &to).unwrap())
    })
}

fn extreme() -> impl Strategy<Value = u64> {
    prop_oneof![
        0..4_u64,
        (0..64_u32, -1..2_i64).prop_map(|(bit, by)| (1_u64 << bit).wrapping_add_signed(by))
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn parts_of_a_layout_are_those_of_the_model(
        (layout, _) in pairs(), d in 0..5_usize, a in 0..4_u64, b in 0..5_u64,
    ) {
        let positions: Vec<_> = model(&layout).into_values().collect();
let lowest = positions.iter().min();
let highest = positions.iter().max();
        assert_eq!(layout.extent(), lowest.zip(highest).map_or(0..0, |(&low, high)| low..high + 1));
        assert_eq!(layout.len(), positions.len() as u64);
        assert_eq!(layout.is_contiguous(), positions.is_sorted_by(|&at, &next| at + 1 == next));
        let distinct = BTreeSet::from_iter(&positions).len();
        assert!(layout.overlaps_itself() || distinct == positions.len());

        let size = layout.shape().get(d).copied();
        let check = |result: Result<Layout>, fits: bool, change: &dyn Fn(&mut Vec<u64>) -> bool| {
            let expected = (size.is_some() && fits).then(|| reindexed(&layout, change));
            assert_eq!(result.ok().as_ref().map(model), expected);
        };
        let size = size.unwrap_or(0);
        let set = |index: &mut Vec<u64>, to: Option<u64>| to.map(|to| index[d] = to).is_some();
        let is_within = a <= b && b <= size;
        check(layout.crop(d, a..b), is_within, &|i| i[d] < b && set(i, i[d].checked_sub(a)));
        check(layout.slice(d, a), a < size, &|i| i.remove(d) == a);
        check(layout.step(d, a), a > 0, &|i| set(i, i[d].is_multiple_of(a).then_some(i[d] / a)));
        check(layout.flip(d), true, &|i| set(i, Some(size - 1 - i[d])));
        check(layout.transpose(0, d), true, &|i| { i.swap(0, d); true });
    }

    #[test]
    fn a_merged_copy_moves_the_same_elements((from, to) in pairs()) {
        let mut expected: Vec<_> = model(&from).into_values().zip(model(&to).into_values()).collect();
        let (source, target) = Layout::merge(&from, &to);
        let (length, runs) = Layout::runs(&source, &target);
        let mut moved: Vec<_> = runs.flat_map(|(a, b)| (a..).zip(b..b + length)).collect();
        moved.sort_unstable();
        expected.sort_unstable();
        assert_eq!(moved, expected);

        if !to.overlaps_itself() {
            let mut copied = [0; 600];
            let mut naive = [0; 600];
            Layout::copy_on_host(&Vec::from_iter(0..600), &from, &mut copied, &to);
            expected.iter().for_each(|&(read, write)| naive[write as usize] = read);
            assert_eq!(copied, naive);
        }
    }

    #[test]
    fn extreme_values_never_overflow(
        offset in extreme(),
        parts in vec((extreme(), extreme(), any::<bool>()), 0..3),
        n in extreme(),
    ) {
        let signed = |(size, stride, back): (u64, u64, bool)| {
            (size, if back { stride.wrapping_neg() } else { stride } as i64)
        };
        let (shape, strides): (Vec<_>, Vec<_>) = parts.into_iter().map(signed).unzip();
        let layouts = [Layout::strided(offset, &shape, &strides), Layout::contiguous(&shape)];
        for it in layouts.iter().flatten() {
            let parts = [it.crop(0, n / 2..n), it.slice(0, n), it.step(0, n), it.flip(0)];
            for part in parts.iter().flatten() {
                Layout::strided(part.offset(), part.shape(), part.strides()).unwrap();
                let (source, target) = Layout::merge(part, part);
                Layout::runs(&source, &target).1.take(9).for_each(drop);
                let _ = (part.len(), part.extent(), part.is_contiguous(), part.overlaps_itself());
            }
        }
    }
}

#[test]
fn contiguous_dimensions_merge_even_if_flipped_or_transposed() {
    let image = Layout::contiguous(&[4, 1, 6, 3]).unwrap();
    let turned = image.flip(2).unwrap().transpose(0, 3).unwrap();
    assert_eq!(Layout::merge(&turned, &turned).1, Layout::contiguous(&[72]).unwrap());
    let window = image.crop(2, 1..3).unwrap();
    let (source, target) = Layout::merge(&window, &Layout::contiguous(window.shape()).unwrap());
    let (length, runs) = Layout::runs(&source, &target);
    assert_eq!((length, Vec::from_iter(runs)), (6, vec![(3, 0), (21, 6), (39, 12), (57, 18)]));
}

#[test]
fn a_ninth_dimension_is_refused() {
    assert_eq!(Layout::contiguous(&[2; 8]).unwrap().len(), 256);
    for refused in [Layout::contiguous(&[2; 9]), Layout::strided(0, &[2; 9], &[0; 9])] {
        assert!(refused.unwrap_err().to_string().contains("more than 8 dimensions"));
    }
}
