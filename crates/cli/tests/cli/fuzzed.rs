//! Runs the fuzzer's check of each parser on seeded mutations of its valid inputs.

#[path = "../../../../fuzz/src/targets/mod.rs"]
mod targets;

use std::panic;

use fastrand::Rng;

const CASES: usize = 300;

/// Numbers at which sums and sizes overflow, as text, as a varint and as a word.
const EXTREMES: [&[u8]; 5] = [
    b"4294967296",
    b"18446744073709551615",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
];

fn mutate(input: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..input.len());
    let end = input.len().min(at + random.usize(1..9));
    let extreme = EXTREMES[random.usize(..EXTREMES.len())];
    match random.u8(..6) {
        0 => input[at] = random.u8(..),
        1 => input[at] ^= 1 << random.u8(..3),
        2 => input[at..].iter_mut().zip(extreme).for_each(|(old, new)| *old = *new),
        3 => drop(input.splice(at..=at, extreme.iter().copied())),
        4 => drop(input.splice(at..at, input[at..end].to_vec())),
        _ => drop(input.drain(at + 1..end)),
    }
}

#[test]
fn no_parser_panics_and_each_accepts_some_changes_and_its_seeds() {
    for targets::Target { name, seeds, check } in targets::ALL {
        let seeds = seeds();
        let mut random = Rng::with_seed(1);
        let mut accepted = 0;
        for (number, seed) in seeds.iter().enumerate() {
            assert!(check(seed).is_some(), "{name} refuses its seed {number}");
        }
        for seed in seeds.iter().cycle().take(CASES) {
            let mut input = seed.clone();
            (0..random.u8(1..4)).for_each(|_| mutate(&mut input, &mut random));
            let checked = panic::catch_unwind(|| check(&input));
            let checked = checked.unwrap_or_else(|_| panic!("{name}: {}", input.escape_ascii()));
            accepted += usize::from(checked.is_some());
        }
        assert!(accepted > 0, "no mutation got past {name}'s first checks");
    }
}
