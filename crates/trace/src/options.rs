//! What to record and how: the choices that every producer offers, under their public names.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};

use crate::record::{Families, short_id};

/// A word that is none of the allowed ones, or a malformed pattern.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadOption(String);

fn lookup<T: Copy>(what: &str, names: &[(&str, T)], word: &str) -> Result<T, BadOption> {
    names.iter().find(|(name, _)| *name == word).map(|&(_, value)| value).ok_or_else(|| {
        let known: Vec<&str> = names.iter().map(|&(name, _)| name).collect();
        BadOption(format!("{word:?} is not a {what}; use one of: {}", known.join(", ")))
    })
}

/// How dispatches are timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Timing {
    /// The shader clock where a trial verifies it. Otherwise timestamps, between barriers if the
    /// driver's do not separate kernels that overlap.
    #[default]
    Auto,
    /// Timestamp queries between dispatches.
    Timestamp,
    /// The clock that the kernel reads itself, on any driver that has one.
    Shader,
    /// Barriers around each dispatch, and the clock that `Auto` picks.
    Isolated,
}

impl Timing {
    const NAMES: [(&str, Self); 4] = [
        ("auto", Self::Auto),
        ("timestamp", Self::Timestamp),
        ("shader", Self::Shader),
        ("isolated", Self::Isolated),
    ];
}

impl FromStr for Timing {
    type Err = BadOption;

    fn from_str(word: &str) -> Result<Self, BadOption> {
        lookup("timing method", &Self::NAMES, word)
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(Self::NAMES[*self as usize].0)
    }
}

/// Which frames the call stack of each command has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StackFrames {
    /// Python's. Those of PyTorch's threads that run no Python get native frames.
    #[default]
    Auto,
    /// Only Python's.
    Python,
    /// Only those of compiled code.
    Native,
    /// Both, in the order of their calls.
    All,
    /// No stacks are taken.
    None,
}

impl StackFrames {
    const NAMES: [(&str, Self); 5] = [
        ("auto", Self::Auto),
        ("python", Self::Python),
        ("native", Self::Native),
        ("all", Self::All),
        ("none", Self::None),
    ];
}

impl FromStr for StackFrames {
    type Err = BadOption;

    fn from_str(word: &str) -> Result<Self, BadOption> {
        lookup("kind of stack", &Self::NAMES, word)
    }
}

impl fmt::Display for StackFrames {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(Self::NAMES[*self as usize].0)
    }
}

impl Families {
    const NAMES: [(&str, Self); 6] = [
        ("dispatch", Self::DISPATCH),
        ("queue", Self::QUEUE),
        ("device", Self::DEVICE),
        ("memory", Self::MEMORY),
        ("metadata", Self::METADATA),
        ("all", Self::all()),
    ];
}

impl Default for Families {
    /// All but `DEVICE`, whose timestamps slow the device.
    fn default() -> Self {
        Self::all() - Self::DEVICE
    }
}

impl FromStr for Families {
    type Err = BadOption;

    /// Reads names separated by commas.
    fn from_str(list: &str) -> Result<Self, BadOption> {
        list.split(',').map(|word| lookup("data family", &Self::NAMES, word.trim())).collect()
    }
}

impl fmt::Display for Families {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chosen = |&&(_, family): &&(&str, Self)| family != Self::all() && self.contains(family);
        let names: Vec<&str> = Self::NAMES.iter().filter(chosen).map(|&(name, _)| name).collect();
        formatter.write_str(&names.join(","))
    }
}

/// Picks kernels by a glob over their whole name or their id.
#[derive(Clone, Debug)]
pub struct KernelFilter(GlobMatcher);

impl KernelFilter {
    /// The pattern as it was given.
    pub fn pattern(&self) -> &str {
        self.0.glob().glob()
    }

    /// Whether the filter selects this kernel.
    ///
    /// A name that equals the pattern is selected, so that a name with brackets can be pasted as it
    /// is. An id must be given whole: `a*` matches only names. A name matches with and without the
    /// `@id` that reports add when other code shares the name.
    pub fn matches(&self, name: &str, id: u64) -> bool {
        let suffix = format!("@{}", short_id(id));
        let is_named = |name: &str| self.pattern() == name || self.0.is_match(name);
        is_named(name)
            || self.pattern() == short_id(id)
            || self.pattern().strip_suffix(&suffix) == Some(name)
            || name.strip_suffix(&suffix).is_some_and(is_named)
    }
}

impl fmt::Display for KernelFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.pattern())
    }
}

/// The longest name that is stored.
const MAX_GLOB_BYTES: usize = 64 << 10;
const MAX_GLOB_MARKS: usize = 4096;
const MAX_GLOB_BRACES: usize = 64;

impl FromStr for KernelFilter {
    type Err = BadOption;

    fn from_str(pattern: &str) -> Result<Self, BadOption> {
        // A matcher panics if its automaton is too large or too deeply nested.
        let special = pattern.matches(['*', '?', '[', '{', ',']).count();
        let braces = pattern.matches('{').count();
        if pattern.len() > MAX_GLOB_BYTES || special > MAX_GLOB_MARKS || braces > MAX_GLOB_BRACES {
            return Err(BadOption(
                "the glob is too long or too complex; use a shorter one, or the kernel's id".into(),
            ));
        }
        let glob = GlobBuilder::new(pattern).backslash_escape(true).build().map_err(|error| {
            BadOption(format!(
                "{pattern:?} is not a glob ({}); put a backslash before a literal bracket or brace",
                error.kind()
            ))
        })?;
        Ok(Self(glob.compile_matcher()))
    }
}

/// All the choices for one recording.
#[derive(Clone, Debug)]
pub struct Options {
    /// How dispatches are timed.
    pub timing: Timing,
    /// What is recorded.
    pub families: Families,
    /// Whether the user listed the families. If not, each API records what is cheap on it.
    pub families_are_named: bool,
    /// Only these kernels are timed. The others are counted.
    pub kernel: Option<KernelFilter>,
    /// After a kernel's first executions, a random one in this many is timed. The others are counted.
    pub sample: NonZeroU32,
    /// Each timed dispatch's invocations are counted too.
    pub count_invocations: bool,
    /// The hardware counters to read around matching kernels, by the vendor's names.
    pub metrics: Vec<String>,
    /// Which call stacks a probe takes.
    pub stacks: StackFrames,
}

impl Options {
    /// Whether the user asked for a family by name.
    pub fn names(&self, family: Families) -> bool {
        self.families_are_named && self.families.contains(family)
    }

    /// Whether a kernel matches the filter, if there is one.
    pub fn selects(&self, name: &str, id: u64) -> bool {
        self.kernel.as_ref().is_none_or(|filter| filter.matches(name, id))
    }

    /// Whether only a random sample of the dispatches is timed.
    #[inline]
    pub fn samples(&self) -> bool {
        self.sample.get() > 1
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timing: Timing::default(),
            families: Families::default(),
            families_are_named: false,
            kernel: None,
            sample: NonZeroU32::MIN,
            count_invocations: false,
            metrics: Vec::new(),
            stacks: StackFrames::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_survive_printing_and_parsing() {
        for (name, timing) in Timing::NAMES {
            assert_eq!((name.parse(), timing.to_string().as_str()), (Ok(timing), name));
        }
        for (name, frames) in StackFrames::NAMES {
            assert_eq!((name.parse(), frames.to_string().as_str()), (Ok(frames), name));
        }
        for families in (1..=Families::all().bits()).map(Families::from_bits_truncate) {
            assert_eq!(families.to_string().parse(), Ok(families));
        }
    }

    #[test]
    fn an_unknown_family_lists_the_known_ones() {
        assert_eq!(
            "queue,disk".parse::<Families>().unwrap_err().to_string(),
            "\"disk\" is not a data family; use one of: dispatch, queue, device, memory, metadata, all"
        );
    }

    #[test]
    fn a_filter_takes_a_glob_a_pasted_name_or_a_whole_id() {
        let matches = |pattern: &str, name| {
            pattern.parse::<KernelFilter>().unwrap().matches(name, 0x9f3a_61c2_0000_0001)
        };
        assert!(matches("mul_*", "mul_mat/q4"));
        assert!(matches("copy[f32]", "copy[f32]"));
        assert!(matches("9f3a61c2", "anything"));
        assert!(!matches("9f*", "anything"));
        assert!(!matches("mul", "mul_mat"));
        assert!(matches("churn", "churn@9f3a61c2") && matches("churn@9f3a61c2", "churn"));
        assert!(!matches("churn@00000000", "churn"));
    }
}
