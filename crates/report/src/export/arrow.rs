//! The rows of any view as Arrow's batches in memory.

use std::sync::Arc;
use std::{io, ptr};

use arrow_array::builder::StringBuilder;
use arrow_array::types::UInt32Type;
use arrow_array::{
    ArrayRef, BooleanArray, DictionaryArray, Float64Array, Int64Array, NullArray, RecordBatch,
    StringArray, TimestampMicrosecondArray, UInt32Array,
};
use foldhash::HashMap;
use gpulap_trace::read::Recording;
use serde_json::Value;

use super::dispatches::columns::{self, Values};
use super::dispatches::{Group, encode_groups};
use crate::{Error, Format, Request, Screen, Summary, View};

/// Returns at least one batch. It ends with an error once `is_cancelled` says so.
///
/// All dispatches in their own order have the columns of the Parquet export, with texts in
/// dictionaries. Any other request has the fields of the view's JSON, with arrays and objects as
/// JSON text.
pub fn batches(
    recording: &Recording,
    request: &Request,
    is_cancelled: &(dyn Fn() -> bool + Sync),
) -> Result<(Vec<RecordBatch>, Summary), Error> {
    let Request { view, sort, top, kernel, .. } = request;
    if *view != View::Dispatches || sort.is_some() || top.is_some() || kernel.is_some() {
        return of_json(recording, request).map(|(batch, summary)| (vec![batch], summary));
    }
    let mut batches = Vec::new();
    let summary = encode_groups(recording, |group| {
        if is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        of_group(&group, batches.last()).map(|batch| batches.push(batch))
    })?;
    if batches.is_empty() {
        batches.push(of_group(&Group::default(), None)?);
    }
    Ok((batches, summary))
}

fn batch<'a>(columns: impl Iterator<Item = (&'a str, ArrayRef)>) -> io::Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .map_err(io::Error::other)
}

fn of_group(
    Group { rows, texts, .. }: &Group<'_>,
    last: Option<&RecordBatch>,
) -> io::Result<RecordBatch> {
    let array = |values| -> ArrayRef {
        let rows = rows.iter();
        match values {
            Values::Flag(flag) => Arc::new(BooleanArray::from(Vec::from_iter(rows.map(flag)))),
            Values::Number(number) | Values::Rising(number) => {
                Arc::new(Int64Array::from_iter(rows.map(number)))
            }
            Values::Time(time) => {
                Arc::new(TimestampMicrosecondArray::from_iter(rows.map(time)).with_timezone("UTC"))
            }
            Values::Text(text) => dictionary(rows.map(|row| Some(text(row).data()))),
            Values::GroupText(at) => {
                dictionary(rows.map(|row| Some(texts[at(row)? as usize].data())))
            }
            Values::Word(word) => dictionary(rows.map(|row| word(row).map(str::as_bytes))),
        }
    };
    let columns = columns::all().into_iter().enumerate().map(|(position, column)| {
        // Most columns are constant in most recordings, and so need their memory only once.
        let new = array(column.values);
        let old = last.map(|batch| batch.column(position)).filter(|old| has_same_bytes(old, &new));
        (column.name, old.cloned().unwrap_or(new))
    });
    batch(columns)
}

/// Unlike `==`, this does not look each key up in its dictionary.
fn has_same_bytes(a: &ArrayRef, b: &ArrayRef) -> bool {
    let [a, b] = [a, b].map(|array| array.to_data());
    (a.len(), a.buffers(), a.nulls(), a.child_data())
        == (b.len(), b.buffers(), b.nulls(), b.child_data())
}

/// Rows share their texts, which may be long, so each is known by its address after the first time.
fn dictionary<'a>(texts: impl Iterator<Item = Option<&'a [u8]>>) -> ArrayRef {
    let mut values = StringBuilder::new();
    let mut by_address: HashMap<*const [u8], u32> = HashMap::default();
    let mut by_contents: HashMap<&[u8], u32> = HashMap::default();
    let mut last = None;
    let mut key = |text: &'a [u8]| match last {
        Some((known, key)) if ptr::eq(known, text) => key,
        _ => {
            let next = by_contents.len() as u32;
            let key = *by_address.entry(text).or_insert_with(|| {
                *by_contents.entry(text).or_insert_with(|| {
                    values.append_value(String::from_utf8_lossy(text));
                    next
                })
            });
            last.insert((text, key)).1
        }
    };
    let keys = UInt32Array::from_iter(texts.map(|text| text.map(&mut key)));
    Arc::new(DictionaryArray::<UInt32Type>::new(keys, Arc::new(values.finish())))
}

fn of_json(recording: &Recording, request: &Request) -> Result<(RecordBatch, Summary), Error> {
    let written = |request: Request| {
        let mut text = Vec::new();
        crate::write(recording, &request, Screen::default(), &mut text)
            .map(|summary| (text, summary))
    };
    let (json, summary) = written(Request { format: Format::Json, ..request.clone() })?;
    let document: Value = serde_json::from_slice(&json).map_err(io::Error::from)?;
    let rows = document[request.view.rows_field()].as_array().map_or(&[][..], Vec::as_slice);
    // The CSV names the fields in order, even if there are no rows.
    let (heading, _) = written(Request { format: Format::Csv, top: Some(0), ..request.clone() })?;
    let heading = String::from_utf8_lossy(&heading);
    let column = |name| (name, of_values(Vec::from_iter(rows.iter().map(|row| &row[name]))));
    Ok((batch(heading.trim().split(',').map(column))?, summary))
}

fn of_values(values: Vec<&Value>) -> ArrayRef {
    let are_all =
        |test: fn(&Value) -> bool| values.iter().all(|value| value.is_null() || test(value));
    let text = |value: &&Value| match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    if are_all(Value::is_null) {
        Arc::new(NullArray::new(values.len()))
    } else if are_all(Value::is_boolean) {
        Arc::new(BooleanArray::from_iter(values.iter().map(|value| value.as_bool())))
    } else if are_all(Value::is_i64) {
        Arc::new(Int64Array::from_iter(values.iter().map(|value| value.as_i64())))
    } else if are_all(Value::is_number) {
        Arc::new(Float64Array::from_iter(values.iter().map(|value| value.as_f64())))
    } else {
        Arc::new(StringArray::from_iter(values.iter().map(text)))
    }
}
