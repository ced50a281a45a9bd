//! `--kernel`, and the flags that choose among its executions. Their order matters.

use std::num::NonZeroU32;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use gpulap_bench::unstable::GridExpression;
use gpulap_launch::Target;
use gpulap_trace::options::KernelFilter;

use crate::quantity::at_least_one;

#[derive(clap::Args)]
#[group(skip)]
struct Flags {
    /// Capture a kernel whose name matches, or that has this id. Repeat it for several: the next
    /// three flags apply to the kernels named just before them, or to all if they come first
    #[arg(long, value_name = "GLOB", required = true)]
    kernel: Vec<KernelFilter>,

    /// Count only the dispatches with this grid. Repeat it for several shapes
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = grid)]
    groups: Vec<[u32; 3]>,

    /// Which execution of those kernels to capture, from 1, in submission order within a process
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    nth: Vec<u64>,

    /// Capture in the Nth process to open a device [default: the first to get to --nth]
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    process: Vec<NonZeroU32>,
}

fn grid(text: &str) -> Result<[u32; 3], String> {
    text.parse::<GridExpression>()?.evaluate(&[])
}

pub struct Targets(pub Vec<Target>);

/// The values of a flag, with their positions on the command line.
struct Placed<T>(Vec<(usize, T)>);

impl<T: Copy> Placed<T> {
    fn new(matches: &ArgMatches, flag: &str, values: Vec<T>) -> Self {
        let is_given = matches.value_source(flag) == Some(clap::parser::ValueSource::CommandLine);
        let positions = matches.indices_of(flag).filter(|_| is_given);
        Self(positions.into_iter().flatten().zip(values).collect())
    }

    /// The values in the first of these spans that has any, or else a single `None`.
    fn within(&self, spans: &[std::ops::Range<usize>]) -> Vec<Option<T>> {
        let of = |span: &std::ops::Range<usize>| {
            Vec::from_iter(self.0.iter().filter(|it| span.contains(&it.0)).map(|it| Some(it.1)))
        };
        spans.iter().map(of).find(|values| !values.is_empty()).unwrap_or(vec![None])
    }

    fn positions(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|&(position, _)| position)
    }
}

impl FromArgMatches for Targets {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = Flags::from_arg_matches(matches)?;
        let kernels = Vec::from_iter(matches.indices_of("kernel").into_iter().flatten());
        let grids = Placed::new(matches, "groups", flags.groups);
        let numbers = Placed::new(matches, "nth", flags.nth);
        let processes = Placed::new(matches, "process", flags.process);
        let mut targets = Vec::new();
        for (&position, kernel) in kernels.iter().zip(flags.kernel) {
            let choices = grids.positions().chain(numbers.positions()).chain(processes.positions());
            let start = choices.filter(|&it| it > position).min().unwrap_or(usize::MAX);
            let end = kernels.iter().copied().find(|&it| it > start).unwrap_or(usize::MAX);
            let spans = [start..end, 0..kernels[0]];
            for process in processes.within(&spans) {
                for groups in grids.within(&spans) {
                    targets.extend(numbers.within(&spans).into_iter().map(|nth| Target {
                        kernel: kernel.clone(),
                        groups,
                        nth: nth.unwrap_or(1),
                        process: process.map(NonZeroU32::get),
                    }));
                }
            }
        }
        Ok(Self(targets))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Args for Targets {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> String {
        let command = Targets::augment_args(Command::new("capture").no_binary_name(true));
        let Targets(targets) =
            Targets::from_arg_matches(&command.get_matches_from(line.split(' '))).unwrap();
        let brief = |Target { kernel, groups, nth, .. }: &Target| {
            format!("{kernel}/{}#{nth}", groups.map_or(0, |[x, ..]| x))
        };
        Vec::from_iter(targets.iter().map(brief)).join(" ")
    }

    #[test]
    fn a_flag_applies_to_the_kernels_just_before_it_or_else_to_all() {
        assert_eq!(parse("--kernel a"), "a/0#1");
        assert_eq!(parse("--nth 3 --kernel a --kernel b"), "a/0#3 b/0#3");
        assert_eq!(parse("--kernel a --kernel b --nth 3"), "a/0#3 b/0#3");
        assert_eq!(parse("--kernel a --groups 4 --nth 3 --kernel b"), "a/4#3 b/0#1");
        assert_eq!(parse("--nth 2 --kernel a --groups 4 --groups 8,2"), "a/4#2 a/8#2");
        assert_eq!(parse("--nth 2 --kernel a --nth 5 --kernel b"), "a/0#5 b/0#2");
    }
}
