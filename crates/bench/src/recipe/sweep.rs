//! Expands `--sweep` into a recipe for every combination of values.

use std::str::FromStr;

use gpulap::{Error, Result};

use super::Recipe;
use super::setting::Setting;
use crate::about;

/// Each point is compiled and timed, so a larger sweep would take too long.
const MAX_POINTS: usize = 1024;

/// The values to try for one macro or constant. As text it is `[spec:]KEY=V1,V2,…`.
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
        let values: Vec<String> = values.split(',').map(|value| value.trim().into()).collect();
        let are_all_given = values.iter().all(|value| !value.is_empty());
        ensure!(are_all_given, InvalidArgument, "one of its values is empty");
        let is_constant = key.starts_with("spec:") || key.parse::<u32>().is_ok();
        Ok(Self { is_constant, key: key.trim_start_matches("spec:").into(), values })
    }
}

/// Returns the name and recipe of each combination. The last axis changes fastest.
pub(super) fn points(axes: &[SweepAxis], base: &Recipe) -> Result<Vec<(String, Recipe)>> {
    let count = axes.iter().fold(1_usize, |count, axis| count.saturating_mul(axis.values.len()));
    ensure!(
        count <= MAX_POINTS,
        InvalidArgument,
        "the sweep has {count} points, and may have {MAX_POINTS}; use fewer values"
    );
    let mut points: Vec<Vec<Setting>> = if axes.is_empty() { Vec::new() } else { vec![Vec::new()] };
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
    let named_recipe = |point: Vec<Setting>| {
        let name = point.iter().map(Setting::to_string).collect::<Vec<_>>().join(" ");
        let mut recipe = base.clone();
        recipe.options.settings.extend(point);
        (name, recipe)
    };
    Ok(points.into_iter().map(named_recipe).collect())
}
