//! Parses the times, sizes and counts that flags take, in the same way for every command.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};

/// The names of each unit of time, with its seconds.
const TIME_UNITS: [(&[&str], f64); 6] = [
    (&["ns", "nsec"], 1e-9),
    (&["us", "µs", "μs", "usec"], 1e-6),
    (&["ms", "msec", "millisecond", "milliseconds"], 1e-3),
    (&["", "s", "sec", "secs", "second", "seconds"], 1.0),
    (&["m", "min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hr", "hrs", "hour", "hours"], 3600.0),
];

/// Seconds, or a number with a unit such as `ms`, `s`, `min` or `h`.
pub fn duration(text: &str) -> Result<Duration> {
    let text = text.trim().to_lowercase().replace('_', "");
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let scale = TIME_UNITS.iter().find(|(names, _)| names.contains(&unit)).map(|(_, scale)| scale);
    let seconds =
        scale.zip(number.trim().parse::<f64>().ok()).map(|(scale, number)| scale * number);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.context("it is not a time such as 500ms, 2s or 1.5")
}

/// A positive number, perhaps with a prefix such as `M` or `Gi`.
pub fn amount(text: &str) -> Result<f64> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let prefix = text[number.len()..].trim_end_matches('b');
    let (letter, base) =
        prefix.strip_suffix('i').map_or((prefix, 1000_f64), |letter| (letter, 1024.0));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| known.eq_ignore_ascii_case(letter));
    let amount = power
        .zip(number.trim().parse::<f64>().ok())
        .map(|(power, it)| it * base.powi(power as i32));
    amount
        .filter(|it| it.is_finite() && *it > 0.0)
        .context("it is not an amount such as 4096, 2e9, 12M or 50Mi")
}

pub fn percent(text: &str) -> Result<f64> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let number = number.filter(|number| (0.0..f64::INFINITY).contains(number));
    number.context("pass a number from 0 up, such as 5 or 2.5%")
}

pub fn at_least_one(text: &str) -> Result<NonZeroU32, String> {
    let count = gpulap_bench::parse_count(text).and_then(|count| u32::try_from(count).ok());
    count
        .and_then(NonZeroU32::new)
        .ok_or_else(|| format!("it must be a whole number from 1 to {}", u32::MAX))
}

/// A word or a list of words, in any case.
pub fn in_any_case<T: FromStr>(text: &str) -> Result<T, T::Err> {
    text.to_ascii_lowercase().parse()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_may_have_a_decimal_or_binary_prefix() {
        let amounts =
            ["4096", "2e9", "1.5k", "12 MB", "50Mi", "1GiB"].map(|text| amount(text).unwrap());
        assert_eq!(amounts, [4096.0, 2e9, 1500.0, 12e6, 52_428_800.0, 1_073_741_824.0]);
        assert!(["0", "-1", "inf", "12Q", "M"].iter().all(|text| amount(text).is_err()));
    }

    #[test]
    fn a_time_has_a_unit_or_is_seconds() {
        let millis = ["250ms", "2s", "1.5", "1m"].map(|text| duration(text).unwrap().as_millis());
        assert_eq!(millis, [250, 2000, 1500, 60_000]);
        for text in ["1min", "1 Minute", "60 secs", "60S", "60_000ms", "6e7µs"] {
            assert_eq!(duration(text).unwrap().as_secs_f64().round(), 60.0, "{text}");
        }
        assert!(["-1", "nan", "1e99", "soon", ""].iter().all(|text| duration(text).is_err()));
    }
}
