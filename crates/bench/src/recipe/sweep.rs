//! Expands `--sweep` into a recipe for every combination of values.

use std::iter;
use std::str::FromStr;

use gpulap::{Error, Result};
use gpulap_capture::holds;

use super::Recipe;
use super::setting::Setting;
use crate::error::invalid_argument;
use crate::{about, parse_count};

/// Each point is compiled and timed, so without a budget a larger sweep would take too long.
const MAX_POINTS: usize = 1024;

/// The most combinations before conditions or a budget rule any out.
const MAX_COMBINATIONS: usize = 1 << 16;

/// The points to try.
#[derive(Clone, Debug, Default)]
pub struct Sweep {
    /// Every combination of their values is a point.
    pub axes: Vec<SweepAxis>,
    /// Comparisons that a point must meet.
    pub conditions: Vec<String>,
}

/// Which of a sweep's points one of several machines tries.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The points are dealt out to the shards in turn.
    pub shard: Option<Shard>,
    /// The names of the points to try. With none, all are tried.
    pub names: Vec<String>,
}

/// One of several equal parts of a sweep. As text it is `NUMBER/COUNT`, from `1/COUNT` on.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    number: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text
            .split_once('/')
            .and_then(|it| Some((it.0.trim().parse().ok()?, it.1.trim().parse().ok()?)));
        let shard = numbers.map(|(number, count)| Self { number, count });
        shard.filter(|shard| (1..=shard.count).contains(&shard.number)).ok_or_else(|| {
            error!(
                InvalidArgument,
                "write a number from 1, / and the number of shards, such as 2/8"
            )
        })
    }
}

impl Selection {
    pub(super) fn is_all(&self) -> bool {
        self.shard.is_none() && self.names.is_empty()
    }

    pub(super) fn of(&self, points: &[(String, Recipe)]) -> Result<Vec<(String, Recipe)>> {
        let unknown = self.names.iter().find(|&name| points.iter().all(|point| point.0 != *name));
        if let Some(name) = unknown {
            return Err(error!(
                InvalidArgument,
                "the sweep has no point {name:?}; name it as the results do"
            ));
        }
        let Shard { number, count } = self.shard.unwrap_or(Shard { number: 1, count: 1 });
        let named =
            points.iter().filter(|point| self.names.is_empty() || self.names.contains(&point.0));
        Ok(named.skip(number - 1).step_by(count).cloned().collect())
    }
}

/// The values to try for one macro or constant. As text it is `[spec:]KEY=V1,V2,…`, where a value
/// may be a range.
#[derive(Clone, Debug)]
pub struct SweepAxis {
    /// Whether the key is a specialization constant, even in a language that has macros.
    is_constant: bool,
    key: String,
    values: Vec<String>,
}

impl FromStr for SweepAxis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((key, values)) = text.split_once('=') else {
            return Err(error!(InvalidArgument, "write a name or id, =, and values with commas"));
        };
        let expanded = values.split(',').map(|value| expand(value.trim()));
        let values = expanded.collect::<Result<Vec<_>>>()?.concat();
        let is_constant = key.starts_with("spec:") || key.parse::<u32>().is_ok();
        Ok(Self { is_constant, key: key.trim_start_matches("spec:").into(), values })
    }
}

/// Expands `1..4`, `0..64+16` or `32..256*2`, each with both of its ends. Anything else is one value.
fn expand(text: &str) -> Result<Vec<String>> {
    ensure!(!text.is_empty(), InvalidArgument, "one of its values is empty");
    let Some((first, rest)) = text.split_once("..") else { return Ok(vec![text.into()]) };
    let (last, step) = rest.split_once(['+', '*']).unwrap_or((rest, "1"));
    let multiplies = rest.contains('*');
    let next = |value: u64, step| {
        if multiplies { value.checked_mul(step) } else { value.checked_add(step) }
    };
    let values = match [first, last.trim_start_matches('='), step].map(parse_count) {
        [Some(first), Some(last), Some(step)]
            if first <= last && next(first, step) > Some(first) =>
        {
            let all = iter::successors(Some(first), |&value| next(value, step));
            Vec::from_iter(all.take_while(|&value| value <= last).take(MAX_COMBINATIONS + 1))
        }
        _ => {
            return Err(error!(
                InvalidArgument,
                "{text:?} is no rising range such as 1..8, 0..64+16 or 32..256*2"
            ));
        }
    };
    Ok(values.iter().map(u64::to_string).collect())
}

impl Sweep {
    /// The sweep for this recipe: the one that was typed, or else the one beside its source.
    pub(super) fn or_saved(&self, recipe: &Recipe) -> Self {
        match &recipe.saved {
            Some(saved) if self.axes.is_empty() => Self {
                axes: saved.sweep.axes.clone(),
                conditions: [&saved.sweep.conditions[..], &self.conditions].concat(),
            },
            _ => self.clone(),
        }
    }

    /// Returns the name and recipe of each point. The last axis changes fastest.
    pub(super) fn points(
        &self,
        base: &Recipe,
        tries_only_some: bool,
    ) -> Result<Vec<(String, Recipe)>> {
        let mut points = Vec::new();
        for point in self.combinations(base)? {
            let name = Vec::from_iter(point.iter().map(Setting::to_string)).join(" ");
            let settings = base.options.settings.iter().chain(&point);
            let variables = Vec::from_iter(settings.filter_map(Setting::grid_variable));
            let meets = |all: bool, condition: &String| {
                let holds = if all { holds(condition, &variables) } else { Ok(false) };
                holds
                    .map_err(invalid_argument)
                    .map_err(about(format_args!("--where {condition}, at {name}")))
            };
            if self.conditions.iter().try_fold(true, meets)? {
                let mut recipe = base.clone();
                recipe.options.settings.extend(point);
                points.push((name, recipe));
            }
        }
        let count = points.len();
        ensure!(
            count > 0 || self.axes.is_empty(),
            InvalidArgument,
            "--where rules out every point"
        );
        ensure!(
            count <= MAX_POINTS || tries_only_some,
            InvalidArgument,
            "the sweep has {count} points, and may have {MAX_POINTS}; add --where or --budget"
        );
        Ok(points)
    }

    fn combinations(&self, base: &Recipe) -> Result<Vec<Vec<Setting>>> {
        let axes = &self.axes;
        let count =
            axes.iter().fold(1_usize, |count, axis| count.saturating_mul(axis.values.len()));
        ensure!(
            count <= MAX_COMBINATIONS,
            InvalidArgument,
            "the sweep has {count} points, and may have {MAX_POINTS}, or {MAX_COMBINATIONS} with \
             --where or --budget; use fewer values"
        );
        let mut points = if axes.is_empty() { Vec::new() } else { vec![Vec::new()] };
        for (position, SweepAxis { is_constant, key, values }) in axes.iter().enumerate() {
            let is_new = axes[..position].iter().all(|other| other.key != *key);
            ensure!(is_new, InvalidArgument, "{key} is swept twice");
            let is_macro = !is_constant && base.has_macros();
            let parse = if is_macro { Setting::define } else { Setting::constant };
            let settings = values.iter().map(|value| parse(&format!("{key}={value}")));
            let settings: Vec<Setting> =
                settings.collect::<Result<_>>().map_err(about(format_args!("--sweep {key}")))?;
            let extend = |point: Vec<Setting>| {
                settings.iter().map(move |last| [&point[..], std::slice::from_ref(last)].concat())
            };
            points = points.into_iter().flat_map(extend).collect();
        }
        Ok(points)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_both_ends_and_must_rise() {
        let values = |text: &str| text.parse::<SweepAxis>().map(|axis| axis.values.join(" "));
        assert_eq!(values("A=0,2..4, 8..30+8,32..1K*4").unwrap(), "0 2 3 4 8 16 24 32 128 512");
        assert_eq!(values("A=1..=2,1.5").unwrap(), "1 2 1.5");
        for text in ["A=4..2", "A=0..8*2", "A=1..8*1", "A=1..8+0", "A=1..", "A=a..b"] {
            assert!(values(text).is_err(), "{text}");
        }
    }
}
