//! Reports on recordings whose every value is known.

mod gate;
mod hostile;
mod idle;
mod kernels;
mod lines;
mod ranks;
mod stacks;
mod summary;
mod text;
mod typical;
mod views;

use std::path::Path;

use gpulap_report::{Format, Request, Screen, View};
use gpulap_synthetic::{Producer, process};
use gpulap_trace::read::Recording;
use serde_json::Value;
use tempfile::TempDir;

/// A complete recording of one process with these kernels.
fn record(kernels: &[impl AsRef<[u8]>], run: impl FnOnce(&mut Producer)) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut producer = Producer::new(folder.path(), &process(41), kernels);
    run(&mut producer);
    producer.close();
    folder
}

fn view(view: View) -> Request {
    Request { view, ..Request::default() }
}

fn written(folder: impl AsRef<Path>, request: &Request, format: Format, screen: Screen) -> String {
    let (recording, mut out) = (Recording::open(&[&folder]).unwrap(), Vec::new());
    let request = Request { format, ..request.clone() };
    gpulap_report::write(&recording, &request, screen, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn table(folder: impl AsRef<Path>, request: &Request) -> String {
    written(folder, request, Format::Table, Screen::default())
}

fn json(folder: impl AsRef<Path>, request: &Request) -> Value {
    serde_json::from_str(&written(folder, request, Format::Json, Screen::default())).unwrap()
}

/// An array of the object's values for the fields, which spaces separate.
fn pick(object: &Value, fields: &str) -> Value {
    fields.split(' ').map(|field| object.get(field).expect(field).clone()).collect()
}

fn pick_each(rows: &Value, fields: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| pick(row, fields)).collect()
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is missing from:\n{text}");
}
