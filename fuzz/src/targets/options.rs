//! The short texts of options, and compilers' messages. An input's first byte chooses which.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use gpulap::{ImageFormat, Sampler, Swizzle};
use gpulap_bench::unstable::{Diagnostic, Setting, Shard, SweepAxis, decode_text};
use gpulap_capture::holds;

type Parser = fn(&str) -> Option<()>;

const PARSERS: [(&str, Parser); 8] = [
    ("linear,repeat,min=nearest,v=border,lod=0.5..4,bias=-1,anisotropy=4", round_trip::<Sampler>),
    ("bgr1", round_trip::<Swizzle>),
    ("rgba8unorm", round_trip::<ImageFormat>),
    ("2/8", |text| text.parse::<Shard>().ok().map(drop)),
    ("spec:TILE=1..4,0..64+16,32..256*2,a", |text| text.parse::<SweepAxis>().ok().map(drop)),
    ("TILE=0x10", |text| Setting::constant(text).and(Setting::define(text)).ok().map(drop)),
    ("TILE*(TILE+1) <= 1024/2", |text| holds(text, &[("TILE".into(), 48)]).ok().map(drop)),
    ("ERROR: k.comp:3: 'x' : undeclared\nk.cu(7): error: y\n  ┌─ k.wgsl:2:5", |text| {
        Diagnostic::all_in(text).first().map(drop)
    }),
];

pub fn seeds() -> Vec<Vec<u8>> {
    (0..).zip(PARSERS).map(|(number, (seed, _))| [&[number], seed.as_bytes()].concat()).collect()
}

pub fn check(input: &[u8]) -> Option<()> {
    let (&number, text) = input.split_first()?;
    PARSERS[usize::from(number) % PARSERS.len()].1(&decode_text(text))
}

/// A capture's manifest holds these as text.
fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<()> {
    let parsed: T = text.parse().ok()?;
    assert_eq!(parsed.to_string().parse().ok(), Some(parsed));
    Some(())
}
