//! How `gpulap record` tells the producers what to do: environment variables, which every child
//! process inherits.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use crate::options::Options;
use crate::period::Period;

/// The Vulkan layer's name in its manifest.
pub const VULKAN_LAYER_NAME: &str = "VK_LAYER_GPULAP_record";

/// Names the recording's folder, if one is wanted.
pub const OUTPUT: &str = "GPULAP_OUTPUT";
const TIMING: &str = "GPULAP_TIMING";
const DATA: &str = "GPULAP_DATA";
const KERNEL: &str = "GPULAP_KERNEL";
const SAMPLE: &str = "GPULAP_SAMPLE";
const COUNTERS: &str = "GPULAP_COUNTERS";
const METRICS: &str = "GPULAP_METRICS";
const STACKS: &str = "GPULAP_STACKS";
const FROM: &str = "GPULAP_FROM";
const UNTIL: &str = "GPULAP_UNTIL";
const PAUSED: &str = "GPULAP_PAUSED";
const OLD_REQUEST: &str = "GPULAP_OLD_REQUEST";
/// Names the one process that is recorded, if a process records itself. Its children inherit the
/// variables all the same.
pub const OWNER: &str = "GPULAP_OWNER";

/// Names the copy of CUPTI to use, or its folder.
pub const CUPTI: &str = "GPULAP_CUPTI";
/// Names the folder for snapshots, if a capture is wanted.
pub const CAPTURE: &str = "GPULAP_CAPTURE";
/// Names the folder of kernels that replace the program's, if there are any.
pub const REPLACE: &str = "GPULAP_REPLACE";

/// A variable holds something that `gpulap record` would not have put there.
#[derive(Debug, thiserror::Error)]
#[error("{variable} is not valid: {problem}")]
pub struct BadVariable {
    variable: &'static str,
    problem: String,
}

/// What a probe is to record, and where.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The recording's folder, which exists. Absolute, as the program may change directory.
    pub output: PathBuf,
    /// What to record.
    pub options: Options,
    /// When to record, on the wall clock, so that it holds for every process on every host.
    pub period: Period,
    /// The state in which recording starts.
    pub start: Start,
}

/// The state of a recording until its first [request](crate::control).
#[derive(Clone, Copy, Debug, Default)]
pub struct Start {
    /// Nothing is recorded.
    pub is_paused: bool,
    /// The number of the folder's last request to an earlier run, or 0. It is not obeyed.
    pub old_request: u64,
}

impl Settings {
    /// The variables to set. All are always given, so that none is inherited from an outer run.
    pub fn to_variables(&self) -> Vec<(&'static str, OsString)> {
        let options = &self.options;
        let moment = |ns: Option<u64>| ns.map(|ns| ns.to_string()).unwrap_or_default().into();
        let families = options.families_are_named.then(|| options.families.to_string());
        vec![
            (OUTPUT, self.output.clone().into()),
            (TIMING, options.timing.to_string().into()),
            (DATA, families.unwrap_or_default().into()),
            (KERNEL, options.kernel.as_ref().map_or("", |filter| filter.pattern()).into()),
            (SAMPLE, options.sample.to_string().into()),
            (COUNTERS, if options.count_invocations { "invocations" } else { "" }.into()),
            (METRICS, options.metrics.join(",").into()),
            (STACKS, options.stacks.to_string().into()),
            (FROM, moment(self.period.from_ns)),
            (UNTIL, moment(self.period.until_ns)),
            (PAUSED, self.start.is_paused.to_string().into()),
            (OLD_REQUEST, self.start.old_request.to_string().into()),
            (CAPTURE, OsString::new()),
            (REPLACE, OsString::new()),
            (OWNER, OsString::new()),
        ]
    }

    /// The folder that the variables name, if a recording is wanted.
    pub fn output_from(variable: impl Fn(&'static str) -> Option<OsString>) -> Option<PathBuf> {
        let is_meant = Self::owner_from(&variable).is_none_or(|owner| owner == std::process::id());
        variable(OUTPUT).filter(|path| is_meant && !path.is_empty()).map(PathBuf::from)
    }

    /// The process that has set the variables to record itself, if one has.
    pub fn owner_from(variable: impl Fn(&'static str) -> Option<OsString>) -> Option<u32> {
        parse(variable, OWNER).ok()?
    }

    /// The period that the variables give.
    pub fn period_from(
        variable: impl Fn(&'static str) -> Option<OsString>,
    ) -> Result<Period, BadVariable> {
        Ok(Period { from_ns: parse(&variable, FROM)?, until_ns: parse(&variable, UNTIL)? })
    }

    /// The state in which the variables have recording start.
    pub fn start_from(
        variable: impl Fn(&'static str) -> Option<OsString>,
    ) -> Result<Start, BadVariable> {
        Ok(Start {
            is_paused: parse(&variable, PAUSED)?.unwrap_or_default(),
            old_request: parse(&variable, OLD_REQUEST)?.unwrap_or_default(),
        })
    }

    /// The options that the variables give, with defaults for those that are unset or empty.
    pub fn options_from(
        variable: impl Fn(&'static str) -> Option<OsString>,
    ) -> Result<Options, BadVariable> {
        let defaults = Options::default();
        let counters: String = parse(&variable, COUNTERS)?.unwrap_or_default();
        let metrics: String = parse(&variable, METRICS)?.unwrap_or_default();
        let families = parse(&variable, DATA)?;
        Ok(Options {
            timing: parse(&variable, TIMING)?.unwrap_or(defaults.timing),
            families: families.unwrap_or(defaults.families),
            families_are_named: families.is_some(),
            kernel: parse(&variable, KERNEL)?,
            sample: parse(&variable, SAMPLE)?.unwrap_or(defaults.sample),
            count_invocations: counters.split(',').any(|name| name == "invocations"),
            metrics: metrics.split_terminator(',').map(Into::into).collect(),
            stacks: parse(&variable, STACKS)?.unwrap_or(defaults.stacks),
        })
    }
}

/// A variable's value; `None` if it is unset or empty.
pub fn parse<T: FromStr<Err: Display>>(
    lookup: impl Fn(&'static str) -> Option<OsString>,
    variable: &'static str,
) -> Result<Option<T>, BadVariable> {
    let value = lookup(variable).filter(|value| !value.is_empty());
    let parsed = value.map(|value| value.to_string_lossy().parse::<T>()).transpose();
    parsed.map_err(|error| BadVariable { variable, problem: error.to_string() })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use crate::options::{StackFrames, Timing};
    use crate::record::Families;

    use super::*;

    #[test]
    fn settings_survive_the_environment() {
        let options = Options {
            timing: Timing::Isolated,
            families: Families::DISPATCH | Families::DEVICE,
            families_are_named: true,
            kernel: Some("mul_*".parse().unwrap()),
            sample: 16.try_into().unwrap(),
            count_invocations: true,
            metrics: vec!["a.sum".into(), "b.ratio".into()],
            stacks: StackFrames::All,
        };
        let period = Period { from_ns: None, until_ns: Some(u64::MAX) };
        let start = Start { is_paused: true, old_request: 7 };
        let settings = Settings { output: "/tmp/a b.lap".into(), options, period, start };
        let variables: HashMap<_, _> = settings.to_variables().into_iter().collect();
        let lookup = |name| variables.get(name).cloned();
        let read = Settings {
            output: Settings::output_from(lookup).unwrap(),
            options: Settings::options_from(lookup).unwrap(),
            period: Settings::period_from(lookup).unwrap(),
            start: Settings::start_from(lookup).unwrap(),
        };
        assert_eq!(format!("{read:?}"), format!("{settings:?}"));
    }

    #[test]
    fn a_bad_variable_is_named() {
        let error = Settings::options_from(|name| (name == SAMPLE).then(|| "0".into()));
        assert!(error.unwrap_err().to_string().starts_with("GPULAP_SAMPLE is not valid"));
    }
}
