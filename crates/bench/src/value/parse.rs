//! A value from its text.

use std::fs;
use std::path::Path;
use std::str::FromStr;

use gpulap::{Error, Result, Scalar};

use super::file::{ArrayFile, Format, Location};
use super::{Contents, Number, Value, failed, table};
use crate::parse_count;

/// An error quotes this much of a value.
const QUOTED_CHARACTERS: usize = 60;

impl FromStr for Value {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text.trim()).map_err(|error| {
            let mut quoted: String = text.chars().take(QUOTED_CHARACTERS).collect();
            if quoted.len() < text.len() {
                quoted.push('…');
            }
            crate::about(format_args!("the value {quoted:?}"))(error)
        })
    }
}

fn parse(text: &str) -> Result<Value> {
    if text.eq_ignore_ascii_case("sampler") {
        return Value::zeros(Scalar::U8, &[0]);
    }
    let (kind, contents) =
        text.split_once('=').map_or((text, None), |(kind, it)| (kind, Some(it.trim())));
    let parsed_kind = parse_kind(kind);
    if let Some(path) = as_path(text).filter(|_| parsed_kind.is_err()) {
        return Value::open(path);
    }
    let (element, shape) = parsed_kind?;
    let zeros = Value::zeros(element, &shape)?;
    let Some(contents) = contents else { return Ok(zeros) };
    match as_path(contents) {
        Some(path) => file(Location::new(path), zeros),
        None if contents.eq_ignore_ascii_case("random") => Value::random(element, &shape),
        None => Ok(Value { contents: numbers(contents, &zeros)?, ..zeros }),
    }
}

/// `@FILE`, or a name whose extension leaves no doubt that it is a file's.
fn as_path(text: &str) -> Option<&Path> {
    let is_data = || text.ends_with(".bin") || Location::new(text.as_ref()).format != Format::Raw;
    text.strip_prefix('@').or_else(|| is_data().then_some(text)).map(Path::new)
}

fn parse_kind(kind: &str) -> Result<(Scalar, Vec<u64>)> {
    let mut parts: Vec<&str> = kind.split(['x', 'X', '×']).map(str::trim).collect();
    let element = parts.pop().unwrap_or_default().parse().map_err(|error: Error| {
        error!(InvalidArgument, "{error}, as in f32=1.5, 2x3xi32=1,2,3,4,5,6 or 1024xf16=random")
    })?;
    let length = |part: &&str| {
        parse_count(part).ok_or_else(|| {
            error!(InvalidArgument, "{part:?} is not the length of a dimension, such as 1024 or 4K")
        })
    };
    Ok((element, parts.iter().map(length).collect::<Result<_>>()?))
}

fn numbers(text: &str, like: &Value) -> Result<Contents> {
    let words = text.split(|c: char| c.is_whitespace() || ",;[](){}".contains(c));
    let numbers =
        words.filter(|word| !word.is_empty()).map(|word| Number::parse(like.element, word));
    let numbers: Vec<Number> = numbers.collect::<Result<_>>()?;
    let given = numbers.len() as u64;
    let needed = like.bytes / like.element.bytes() as u64;
    if let [only] = numbers[..] {
        return Ok(Contents::Filled(only));
    }
    ensure!(
        given == needed,
        InvalidArgument,
        "{} has {needed} elements, and {given} are given; give all, or one for all",
        like.kind()
    );
    let mut bytes = Vec::new();
    numbers.into_iter().for_each(|number| number.write(&mut bytes));
    Ok(Contents::Given(bytes.into()))
}

/// A file's contents, with the type and shape of `like`.
fn file(location: Location, like: Value) -> Result<Value> {
    let path = &location.path;
    let contents = match location.format {
        Format::Raw => {
            let found = fs::metadata(path).map_err(failed("read", path))?;
            ensure!(
                found.len() == like.bytes || !found.is_file(),
                InvalidArgument,
                "{path:?} has {} bytes, and {} takes {}",
                found.len(),
                like.kind(),
                like.bytes
            );
            Contents::Raw(location.path)
        }
        Format::Table(_) => {
            let table::Table { rows, columns, bytes } = table::read(path, like.element)?;
            ensure!(
                bytes.len() as u64 == like.bytes,
                InvalidArgument,
                "{path:?} has {rows}x{columns} numbers, and {} takes {}; give its shape, or \
                 remove any row or column that is not data",
                like.kind(),
                like.shape.iter().product::<u64>()
            );
            Contents::Given(bytes.into())
        }
        _ => return array(ArrayFile::open(location)?, like),
    };
    Ok(Value { contents, ..like })
}

/// An array file as a value like `like`. If `like` has no shape, the file's shape is used.
fn array(file: ArrayFile, like: Value) -> Result<Value> {
    let stored = Value::zeros(file.element, &file.shape)?;
    // Bytes are how a caller says that the type is not to be checked.
    let is_alike = stored.element == like.element || like.element == Scalar::U8;
    if is_alike && stored.bytes == like.bytes {
        return Ok(Value { contents: Contents::File(file), ..like });
    }
    let like = if like.shape.is_empty() { Value::zeros(like.element, &file.shape)? } else { like };
    let count = |value: &Value| value.shape.iter().product::<u64>();
    ensure!(
        count(&stored) == count(&like),
        InvalidArgument,
        "{:?} holds {}, not {}",
        file.location.path,
        stored.kind(),
        like.kind()
    );
    let is_same_type = stored.element == like.element;
    let contents = if is_same_type { Contents::File(file) } else { Contents::Converted(file) };
    Ok(Value { contents, ..like })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn contents(text: &str) -> Vec<u8> {
        text.parse::<Value>().unwrap().contents().unwrap().into_owned()
    }

    #[test]
    fn every_form_gives_its_bytes() {
        assert_eq!(contents("2x2xi8= [[1, -2], [0x7f 4]] "), [1, 254, 127, 4]);
        assert_eq!(contents("3xu16"), [0; 6]);
        assert_eq!(contents("2xf16=1.5"), [0, 0x3e, 0, 0x3e]);
        assert_eq!(contents("bf16=-2"), [0, 0xc0]);
        assert_eq!(contents("u64=18446744073709551615"), [255; 8]);
        assert!(contents("0x4xf32=").is_empty());
    }

    #[test]
    fn other_spellings_give_the_same_bytes() {
        let alike: [&[&str]; 5] = [
            &["2xf32=1,-2", "2xF32=1.0f,-2.F", "2Xfloat32=(+1, −2)", "2 × float = {1e0; -2}"],
            &["4096xf16=random", "4Kxhalf=RANDOM", "4_096xfloat16=Random", "4Kixfp16=random"],
            &["2xu32=1000,1", "2xuint=1_000u,true", "2xuint32_t=1e3,1.0", "2xUINT32=0X3E8,1U"],
            &["2xi8=-16,15", "2xint8=-0x10,0xf"],
            &["2xbf16=inf,-inf", "2xbfloat16=Inf,-INFINITY"],
        ];
        for texts in alike {
            texts.iter().for_each(|text| assert_eq!(contents(text), contents(texts[0]), "{text}"));
        }
    }

    #[test]
    fn random_floats_are_small_repeatable_and_differ_by_position() {
        let value: Value = "1000xf32=random".parse().unwrap();
        let [first, again, second] =
            [0, 0, 1].map(|at| value.to_blob(at).unwrap().read(0..4000).unwrap().into_owned());
        assert!(first == again && first != second);
        let numbers = first.chunks(4).map(|bytes| Number::read(Scalar::F32, bytes).to_f64());
        let (least, most) =
            numbers.fold((0.0, 0.0), |(a, b): (f64, f64), it| (a.min(it), b.max(it)));
        assert!((-1.0..-0.9).contains(&least) && (0.9..=1.0).contains(&most));
    }

    #[test]
    fn a_value_prints_as_it_is_parsed() {
        for text in ["2x2xf32=1,-2.5,NaN,1e-30", "3xi64=-9223372036854775808,0,7", "4xf16=inf"] {
            assert_eq!(text.parse::<Value>().unwrap().to_string(), text);
        }
        let long = Value::new(Scalar::U8, &[100], (0..100).collect()).unwrap();
        assert!(long.to_string().contains(",31,…36 more…,68,"));
        assert!(format!("{long:#}").contains(",31,32,"));
    }

    #[test]
    fn a_bad_value_is_refused_with_what_is_wrong() {
        let cases = [
            ("2x3xf32=1,2", "2x3xf32 has 6 elements, and 2 are given"),
            ("4xf32=", "4 elements, and 0 are given"),
            ("2xu8=1,256", "256 is outside u8's range, 0 to 255"),
            ("i32=1.5", "\"1.5\" is not a whole number"),
            ("f16=70000", "70000 is too large for f16"),
            ("f64=1e999", "too large for f64"),
            ("1.5", "as in f32=1.5"),
            ("-4xf32", "\"-4\" is not the length"),
            ("4294967296x4294967296xf32", "too large for any memory"),
            ("4xf32=@/nowhere.bin", "cannot read \"/nowhere.bin\""),
        ];
        for (text, words) in cases {
            let message = text.parse::<Value>().unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_is_accepted_has_its_size(text in "([0-3]x){0,3}(f16|i8|u64|é)(=[-0-9.,ex \\[\\]]{0,12})?") {
            if let Ok(value) = text.parse::<Value>() {
                prop_assert_eq!(value.contents().unwrap().len() as u64, value.bytes());
            }
        }
    }
}
