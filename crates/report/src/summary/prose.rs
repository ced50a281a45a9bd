//! The summary in words, as it follows a table.

use std::collections::BTreeSet;
use std::time::Duration;

use super::method::reason_in_words;
use super::{Bound, Cause, Gap, Summary, Waits};
use crate::output::units::{counted, fraction, percent, time};
use crate::stacks::Stack;

/// JSON lists more gaps and waits than this.
const GAPS_SHOWN: usize = 3;
const WAITS_SHOWN: usize = 3;

/// Where the host was is worth reading only if the GPU waited for it for this share of the time.
const NOTABLE_HOST_SHARE: f64 = 0.05;

/// Apart from the largest, a gap must itself take this share.
const NOTABLE_GAP_SHARE: f64 = 0.01;

impl Summary {
    /// Lines that may quote untrusted text.
    pub(crate) fn prose(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.period().into_iter().chain(self.window()));
        lines.extend(self.pauses.in_words());
        if self.dispatches > 0 {
            lines.push(self.what_ran());
            lines.extend(self.what_was_untimed());
        }
        if let Some(verdict) = self.verdict() {
            lines.push(verdict);
            lines.extend(self.idle_time());
            lines.extend(self.largest_gaps());
            lines.extend(self.frequent_waits());
            lines.extend(self.cost());
            lines.extend(self.caveats());
        }
        lines.extend(self.warnings.iter().map(|warning| format!("Warning: {warning}")));
        lines
    }

    /// The notes that a page shows besides its charts.
    pub(crate) fn notes(&self) -> Vec<String> {
        let scope = [self.period(), self.window(), self.pauses.in_words(), self.what_was_untimed()];
        let method = (self.span_ns > 0).then(|| self.cost().into_iter().chain(self.caveats()));
        scope.into_iter().flatten().chain(method.into_iter().flatten()).collect()
    }

    /// What `--delay` and `--duration` left out.
    fn period(&self) -> Option<String> {
        let from_ns = self.processes.iter().filter_map(|it| it.recorded_from_ns).min();
        let until_ns = self.processes.iter().filter_map(|it| it.recorded_until_ns).max();
        let limits = limits([from_ns, until_ns], time)?;
        let caveat = if self.delayed {
            " Dispatches cannot be counted from here for capture --nth."
        } else {
            ""
        };
        Some(format!("Only what was submitted{limits} was recorded.{caveat}"))
    }

    fn window(&self) -> Option<String> {
        let exactly = |ns| format!("{:?}", Duration::from_nanos(ns));
        let limits = limits([self.from_ns, self.until_ns], exactly)?;
        Some(format!("Only what started{limits} is counted."))
    }

    pub(crate) fn what_ran(&self) -> String {
        let devices: BTreeSet<_> = self.devices.iter().map(|device| &*device.name).collect();
        let processes = match self.processes.len() {
            ..=1 => String::new(),
            count => format!(" in {count} processes"),
        };
        format!(
            "{}{processes} on {}, {}.",
            counted(self.dispatches, "dispatch", "dispatches"),
            Vec::from_iter(devices).join(" and "),
            self.timing.in_words()
        )
    }

    fn what_was_untimed(&self) -> Option<String> {
        let part = |(&reason, count)| format!("{count} {}", reason_in_words(reason));
        let parts: Vec<_> = self.untimed_reasons.iter().map(part).collect();
        (self.untimed > 0).then(|| format!("Counted but untimed: {}.", parts.join("; ")))
    }

    /// `None` if nothing was timed.
    pub(crate) fn verdict(&self) -> Option<String> {
        let verdict = match self.bound {
            Bound::Kernels => "GPU-bound: kernels take the largest share of the time.",
            Bound::Transfers => {
                "Transfer-bound: copies and fills take the largest share of the time."
            }
            Bound::Barriers => "Barrier-bound: barriers take the largest share of the time.",
            Bound::Stalls => "Stalls within submissions take the largest share of the time.",
            Bound::Host => {
                "CPU-bound: the GPU spends the largest share of the time waiting for work."
            }
            Bound::Gaps => "Gaps between commands take the largest share of the time.",
            Bound::Unknown => "Too much work is untimed to say what limits the run.",
        };
        if self.span_ns == 0 {
            return None;
        }
        Some(format!(
            "GPU busy {}{} of {} elapsed ({}). {verdict}",
            if self.idle_ns() + self.busy_ns < self.span_ns { "at least " } else { "" },
            time(self.busy_ns),
            time(self.span_ns),
            self.share(self.busy_ns),
        ))
    }

    fn idle_ns(&self) -> u64 {
        let causes = Cause::ALL.into_iter().filter(|cause| cause.is_idle());
        causes.map(|cause| self.idle.by_cause_ns[cause as usize]).sum()
    }

    fn idle_time(&self) -> Vec<String> {
        let mut parts: Vec<_> = self.idle.by_cause_ns.into_iter().zip(Cause::ALL).collect();
        parts.retain(|&(ns, _)| ns > 0);
        parts.sort_by_key(|&(ns, _)| std::cmp::Reverse(ns));
        let line = |&(ns, cause): &(u64, Cause)| {
            let is_by_driver = self.timing.is_by_driver();
            let place = match cause {
                Cause::Barrier if is_by_driver => "at barriers between commands already submitted",
                Cause::WithinSubmission if is_by_driver => "in other gaps between such commands",
                Cause::Stall if is_by_driver => "in stalls, too long for a barrier",
                Cause::Barrier => "at barriers within a submission",
                Cause::WithinSubmission => "in other gaps within a submission",
                Cause::Stall => "in stalls within a submission, too long for a barrier",
                Cause::Host => "between submissions, waiting for the host to submit",
                Cause::Queued => "between submissions, submitted but not yet started",
                Cause::Untimed => "in gaps that hold untimed dispatches",
                Cause::OtherWork => "in gaps that hold draws, copies or other untimed work",
                Cause::Unexplained => {
                    "between commands; --data queue shows whether the host was late"
                }
            };
            format!("  {:>7}  {:>5}  {place}", time(ns), self.share(ns))
        };
        let (idle, untimed): (Vec<_>, Vec<_>) = parts.iter().partition(|(_, it)| it.is_idle());
        let untimed_ns = self.span_ns - self.busy_ns - self.idle_ns();
        let mut lines =
            section(format!("Idle {}:", time(self.idle_ns())), idle.into_iter().map(line));
        lines.extend(section(
            format!("Untimed {}:", time(untimed_ns)),
            untimed.into_iter().map(line),
        ));
        lines
    }

    fn host_matters(&self) -> bool {
        let causes = Cause::ALL.into_iter().filter(|cause| cause.may_be_the_hosts());
        let host_ns = causes.map(|cause| self.idle.by_cause_ns[cause as usize]).sum();
        fraction(host_ns, self.span_ns) >= NOTABLE_HOST_SHARE
    }

    fn largest_gaps(&self) -> Vec<String> {
        let site = |stack: &Stack| Vec::from_iter(stack.site.iter().map(|it| it.caller.label()));
        let lines = |(position, gap): (usize, &Gap)| {
            let is_long = fraction(gap.interval.duration_ns(), self.span_ns) >= NOTABLE_GAP_SHARE;
            let matters =
                self.host_matters() && gap.cause.may_be_the_hosts() && (position == 0 || is_long);
            let details = gap.details(site).into_iter().filter(move |_| matters);
            let details = details.map(|line| format!("         {line}"));
            [format!("  {}", gap.headline())].into_iter().chain(details)
        };
        let gaps = self.idle.largest_gaps.iter().take(GAPS_SHOWN).enumerate();
        section("Largest gaps:".into(), gaps.flat_map(lines))
    }

    fn frequent_waits(&self) -> Vec<String> {
        let line = |waits: &Waits| {
            Some(format!(
                "  {:>7}  in {} of {} from {}",
                time(waits.durations.total_ns),
                counted(waits.durations.count, "call", "calls"),
                waits.function,
                waits.site.as_ref()?.label()
            ))
        };
        let waits = self.idle.frequent_waits.iter().filter(|_| self.host_matters());
        let heading = "The lines that wait for the GPU most often:";
        section(heading.into(), waits.filter_map(line).take(WAITS_SHOWN))
    }

    fn cost(&self) -> Option<String> {
        let on_device = |ns| format!("about {} on the GPU ({})", time(ns), self.share(ns));
        let on_host = |ns| format!("{} in submit calls", time(ns));
        let parts = [self.overhead.device_ns.map(on_device), self.overhead.host_ns.map(on_host)];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| format!("Measuring cost {}.", parts.join(" and ")))
    }

    fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.timing.has_timestamps() {
            let amount = match self.idle.barriers_in_kernels_ns {
                0 => String::new(),
                ns => format!(" (about {} in all)", time(ns)),
            };
            caveats.push(format!(
                "A time between timestamps includes the launch and any barrier before it{amount}."
            ));
        }
        if self.timing.has_isolation() {
            caveats.push("Isolation adds barriers, so the gaps are not the program's own.".into());
        }
        if self.bound == Bound::Stalls {
            caveats.push(
                "A stall may be the driver compiling or paging, or another process on the device."
                    .into(),
            );
        }
        let software = self.devices.iter().filter(|device| device.software);
        let software: BTreeSet<_> = software.map(|device| &device.name).collect();
        caveats.extend(software.iter().map(|name| {
            format!(
                "{name} runs on the CPU: its times are not a GPU's, and a long gap may be its \
                 compiler at work."
            )
        }));
        caveats
    }

    fn share(&self, ns: u64) -> String {
        percent(fraction(ns, self.span_ns))
    }
}

/// Such as " from 1 s until 2 s"; `None` if there is neither a start nor an end.
fn limits(moments: [Option<i64>; 2], show: impl Fn(u64) -> String) -> Option<String> {
    let limit = |(word, ns): (&str, Option<i64>)| {
        Some(format!(" {word} {}", show(ns?.max(0).unsigned_abs())))
    };
    let limits: String = ["from", "until"].into_iter().zip(moments).filter_map(limit).collect();
    (!limits.is_empty()).then_some(limits)
}

/// Nothing if there are no `lines`.
fn section(heading: String, lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    if !lines.is_empty() {
        lines.insert(0, heading);
    }
    lines
}
