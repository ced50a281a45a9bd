//! GPU time as a profile for pprof: its `profile.proto`, compressed with gzip.
//!
//! A message may come in pieces, which a reader joins. So each sample is written as it is made, and
//! the tables that they refer to follow.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use gpulap_trace::read::Recording;
use prost::Message;

use crate::Summary;
use crate::stacks::{NO_STACK, Profile};

/// Writes a sample for each stack and kernel. The caller should show the summary's warnings.
pub fn write(recording: &Recording, out: &mut dyn Write) -> io::Result<Summary> {
    let (profile, summary) = Profile::of(recording, None)?;
    let mut gzip = BufWriter::new(GzEncoder::new(out, Compression::default()));
    let mut tables = Tables::default();
    tables.string("");
    let mut leaves = HashMap::default();
    let mut frames = HashMap::default();
    let no_stack = tables.location(NO_STACK, "", 0);
    for entry in &profile.entries {
        let leaf = || tables.location(&profile.leaves[entry.row].label(), "", 0);
        let mut location_id = vec![*leaves.entry(entry.row).or_insert_with(leaf)];
        for (_, frame) in profile.tree.path(entry.source) {
            location_id.push(*frames.entry(frame.number).or_insert_with(|| {
                let place = &frame.location;
                let file = place.file.as_deref().unwrap_or_default();
                tables.location(&place.function, file, place.line.unwrap_or(0))
            }));
        }
        location_id.extend(entry.source.is_none().then_some(no_stack));
        let value = [entry.amount.count, entry.amount.ns].map(signed).into();
        let sample = vec![Sample { location_id, value }];
        gzip.write_all(&Document { sample, ..Document::default() }.encode_to_vec())?;
    }

    let sample_type = [("commands", "count"), ("gpu", "nanoseconds")]
        .map(|(kind, unit)| ValueType { kind: tables.string(kind), unit: tables.string(unit) });
    let comment = summary.warnings.iter().map(|warning| tables.string(warning)).collect();
    let rest = Document {
        default_sample_type: sample_type[1].kind,
        sample_type: sample_type.into(),
        mapping: vec![Mapping {
            id: MAPPING,
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
        }],
        time_nanos: signed(recording.start_unix_ns().unwrap_or(0)),
        duration_nanos: signed(summary.span_ns),
        comment,
        ..tables.document
    };
    gzip.write_all(&rest.encode_to_vec())?;
    gzip.into_inner()?.finish()?;
    Ok(summary)
}

/// Every location is in this one mapping, which tells pprof that it need look for no binary.
const MAPPING: u64 = 1;

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

#[derive(Default)]
struct Tables {
    document: Document,
    strings: HashMap<String, i64>,
    /// By name and file.
    functions: HashMap<(i64, i64), u64>,
}

impl Tables {
    fn string(&mut self, text: &str) -> i64 {
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.document.string_table.push(text.into());
            self.document.string_table.len() as i64 - 1
        })
    }

    /// Adds a location, and returns its id.
    fn location(&mut self, function: &str, file: &str, line: u32) -> u64 {
        let name = self.string(function);
        let filename = self.string(file);
        let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
            let id = self.document.function.len() as u64 + 1;
            self.document.function.push(Function { id, name, filename });
            id
        });
        let id = self.document.location.len() as u64 + 1;
        let line = vec![Line { function_id, line: line.into() }];
        self.document.location.push(Location { id, mapping_id: MAPPING, line });
        id
    }
}

// This is the part of `profile.proto` that is needed. Texts are positions in `string_table`.

#[derive(Message)]
struct Document {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(int64, repeated, tag = "13")]
    comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_filenames: bool,
    #[prost(bool, tag = "9")]
    has_line_numbers: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

/// Without a `system_name`, pprof leaves the name as it is. It would otherwise strip the templates
/// that tell kernels apart.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}
