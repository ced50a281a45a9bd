//! Shortens the names in a column by keeping what differs between them.
//!
//! Tables, Markdown and pages all take their names from here. A name that does not fit first loses
//! its C++ boilerplate, and then the words that distinguish it least from the others.

mod signature;
mod words;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use unicode_width::UnicodeWidthStr;

use self::words::Words;
use super::text::{printable, shorten};

/// A table may put one of these after a name, for a footnote.
const MARKS: [&str; 2] = [" *", " †"];

/// These say nothing of what a kernel does, however few names have them.
const FILLER: [&str; 10] =
    ["kernel", "impl", "functor", "cuda", "gpu", "array", "char", "const", "unsigned", "int"];

/// A name can be 64 KiB long. Only this many columns of it are weighed word by word.
const WEIGHED_WIDTH: usize = 1000;

/// How often names that were shortened to the same text are retried, before they are numbered.
const RETRIES: usize = 4;

/// `name` alone in at most `width` columns.
pub(crate) fn shorten_name(name: &str, width: usize) -> String {
    shorten_names(&[name], width).remove(0)
}

/// Each of `names`, made printable, in at most `width` columns. Names that differ still do.
pub(crate) fn shorten_names(names: &[impl AsRef<str>], width: usize) -> Vec<String> {
    if names.iter().all(|name| printable(name.as_ref()).width() <= width) {
        return names.iter().map(|name| printable(name.as_ref()).into()).collect();
    }
    let distinct = Vec::from_iter(BTreeSet::from_iter(names.iter().map(AsRef::as_ref)));
    let inert = Vec::from_iter(distinct.iter().map(|name| printable(name)));
    let (bare, marks): (Vec<_>, Vec<_>) = inert.iter().map(|name| split_mark(name)).unzip();
    let simple = simplify_all(&bare);
    let words = Vec::from_iter(simple.iter().map(|name| Words::of(name)));
    let mut wishes = distinctive_words(&words);
    let fit = |at: usize, wishes: &[usize], suffix: &str| {
        let suffix = format!("{suffix}{}", marks[at]);
        let room = width.saturating_sub(suffix.width());
        match bare[at] {
            whole if whole.width() <= room => format!("{whole}{suffix}"),
            whole if room == 0 => shorten(whole, width).into(),
            _ => words[at].fit(wishes.iter().copied(), room) + &suffix,
        }
    };

    let mut short = Vec::from_iter((0..distinct.len()).map(|at| fit(at, &wishes[at], "")));
    for _ in 0..RETRIES {
        for group in equal_texts(&short) {
            let fork = first_difference(group.iter().map(|&at| &words[at]));
            for at in group {
                wishes[at].insert(0, fork);
                short[at] = fit(at, &wishes[at], "");
            }
        }
    }
    for (number, at) in (1..).zip(equal_texts(&short).into_iter().flatten()) {
        short[at] = fit(at, &wishes[at], &format!(" ({number})"));
    }
    let position = |name: &str| distinct.partition_point(|&other| other < name);
    names.iter().map(|name| short[position(name.as_ref())].clone()).collect()
}

fn split_mark(name: &str) -> (&str, &str) {
    let bare = MARKS.iter().find_map(|mark| name.strip_suffix(mark)).unwrap_or(name);
    name.split_at(bare.len())
}

/// Names that differ only in their boilerplate, as overloads do, get back the word that differs.
fn simplify_all(names: &[&str]) -> Vec<String> {
    let simplify = |name: &&str| shorten(&signature::simplify(name), WEIGHED_WIDTH).into_owned();
    let mut simple = Vec::from_iter(names.iter().map(simplify));
    for group in equal_texts(&simple) {
        let first = Words::of(names[group[0]]);
        // Whole names are long, so only two are split at a time.
        let shared = group.iter().map(|&at| Words::of(names[at]).shared_with(&first));
        let fork = shared.min().unwrap_or(0);
        for at in group {
            if let Some(word) = Words::of(names[at]).list.get(fork) {
                simple[at] += &format!(" ({word})");
            }
        }
    }
    simple
}

/// The positions of each set of equal texts.
fn equal_texts(texts: &[String]) -> Vec<Vec<usize>> {
    let mut groups: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    texts.iter().enumerate().for_each(|(at, text)| groups.entry(text).or_default().push(at));
    groups.into_values().filter(|group| group.len() > 1).collect()
}

/// The position of the first word in which `names` do not all agree.
fn first_difference<'a>(mut names: impl Iterator<Item = &'a Words<'a>>) -> usize {
    let Some(first) = names.next() else { return 0 };
    names.map(|other| other.shared_with(first)).min().unwrap_or(0)
}

/// For each name, the positions of the words that are worth keeping, the most distinctive first.
fn distinctive_words(names: &[Words<'_>]) -> Vec<Vec<usize>> {
    let mut names_with: HashMap<&str, usize> = HashMap::default();
    for word in names.iter().flat_map(|name| BTreeSet::from_iter(&name.list)) {
        *names_with.entry(word).or_default() += 1;
    }
    let wishes = |(name, forks): (&Words<'_>, Vec<usize>)| {
        let mut seen = BTreeSet::new();
        let is_telling = |&at: &usize| is_meaningful(name.list[at]) && seen.insert(name.list[at]);
        let mut by_rarity = Vec::from_iter((1..name.list.len()).filter(is_telling));
        by_rarity.sort_by_key(|&at| names_with[name.list[at]]);
        let rarest = by_rarity.first().copied();
        [0].into_iter().chain(rarest).chain(forks.into_iter().rev()).chain(by_rarity).collect()
    };
    names.iter().zip(forks(names)).map(wishes).collect()
}

fn is_meaningful(word: &str) -> bool {
    let is_filler = FILLER.iter().any(|filler| filler.eq_ignore_ascii_case(word));
    word.len() > 1 && !is_filler && !word.bytes().all(|byte| byte.is_ascii_digit())
}

/// For each name, the positions at which it diverges from another name with the same beginning.
fn forks(names: &[Words<'_>]) -> Vec<Vec<usize>> {
    let mut forks = vec![Vec::new(); names.len()];
    let mut order = Vec::from_iter(0..names.len());
    order.sort_by_key(|&at| &names[at].list);
    let mut families = vec![&order[..]];
    while let Some(family) = families.pop() {
        let fork = first_difference(family.iter().map(|&at| &names[at]));
        let branches = family.chunk_by(|&a, &b| names[a].list.get(fork) == names[b].list.get(fork));
        for branch in branches.filter(|branch| branch.len() < family.len()) {
            branch.iter().for_each(|&at| forks[at].push(fork));
            families.extend((branch.len() > 1).then_some(branch));
        }
    }
    forks
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn boilerplate_goes_first_and_a_mark_stays() {
        let name = "void at::map<4, at::Add<c10::Half>, std::array<char*, 3> >(int, char*) †";
        let expected = [name, "map<4, Add<Half>, array<char*, 3>> †", "map<4, Add<Half… †"];
        assert_eq!([200, 40, 20].map(|width| shorten_name(name, width)), expected);
    }

    #[test]
    fn a_difference_in_the_middle_is_kept() {
        let names = ["q4", "q8"].map(|it| format!("mul_mat_vec_id_{it}_f32_f32_subgroup_no_shmem"));
        assert_eq!(shorten_names(&names, 16), ["mul_mat_vec…q4…", "mul_mat_vec…q8…"]);
    }

    #[test]
    fn overloads_keep_the_parameter_that_differs() {
        let names = ["void blas::scale(int, float*)", "void blas::scale(int, double*)"];
        assert_eq!(shorten_names(&names, 20), ["scale (float)", "scale (double)"]);
    }

    proptest! {
        #[test]
        fn names_fit_and_stay_apart(
            names in prop::collection::vec("(a|Bc|4|行|_|::|<|>|\\(|\\)|, | \\*|\\{lambda\\(){0,30}", 1..20),
            width in 12..40_usize,
        ) {
            let short = shorten_names(&names, width);
            prop_assert!(short.iter().all(|name| name.width() <= width), "{short:?}");
            prop_assert_eq!(BTreeSet::from_iter(&short).len(), BTreeSet::from_iter(&names).len());
        }
    }
}
