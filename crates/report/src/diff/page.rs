//! A diff as a page, with each kernel's two distributions.

use super::{Diff, KernelDiff, LineDiff, Outcome, Side, Verdict, columns};
use crate::page::{Chart, Comparison, MAX_CHARTS, MAX_ROWS, Series, Tone};

impl Diff {
    /// Its page, under `title`.
    pub fn page(&self, title: String) -> Comparison {
        let mut page = Comparison::new(title, self.headline());
        let has_passed = self.gate.as_ref().is_some_and(|gate| gate.outcome == Outcome::Passed);
        if has_passed {
            page.lead = self.gate_in_words();
        } else {
            page.warnings.extend(self.gate_in_words());
        }
        page.warnings.extend_from_slice(&self.warnings);
        page.legend = self.legend();
        if let Some(lines) = &self.lines {
            let shown = &lines[..lines.len().min(MAX_ROWS)];
            page.set_table(&LineDiff::columns(), shown, |at| (tone(lines[at].verdict()), None));
            page.notes.extend(
                (lines.len() > MAX_ROWS).then(|| {
                    format!("A page has the first {MAX_ROWS} lines. --kernel picks others.")
                }),
            );
            return page;
        }
        page.charts.extend(self.kernels.iter().take(MAX_CHARTS).map(chart));
        page.set_table(&columns(), &self.kernels[..self.kernels.len().min(MAX_ROWS)], |at| {
            (tone(self.kernels[at].verdict()), (at < MAX_CHARTS).then_some(at))
        });
        if self.kernels.len() > MAX_CHARTS {
            page.notes.push(format!(
                "A page has the first {MAX_ROWS} kernels, and charts for the first {MAX_CHARTS}. \
                 --kernel picks others."
            ));
        }
        page
    }
}

fn tone(verdict: Verdict) -> Option<Tone> {
    match verdict {
        Verdict::Slower => Some(Tone::Bad),
        Verdict::Faster => Some(Tone::Good),
        _ => None,
    }
}

fn chart(kernel: &KernelDiff) -> Chart {
    let series = |(label, side): (&str, &Option<Side>)| {
        let side = side.as_ref()?;
        let samples = side.samples.iter().copied().collect();
        Some(Series { label: label.into(), samples, median_ns: side.median_ns? })
    };
    let sides = [("old", &kernel.old), ("new", &kernel.new)];
    Chart::new(None, sides.into_iter().filter_map(series))
}
