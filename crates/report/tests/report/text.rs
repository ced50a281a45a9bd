//! Names stay text, and tables fit.

use gpulap_report::{Format, Request, Screen, View};
use gpulap_synthetic::{dispatch, pytorch_names, reshaped};
use gpulap_trace::record::Warning;
use serde_json::json;
use tempfile::TempDir;
use unicode_width::UnicodeWidthStr;

use crate::{assert_says, json, pick_each, record, table, view, written};

const NAMES: [&[u8]; 7] = [
    b"=HYPERLINK(\"x\",1)",
    b"-1",
    b"two\nlines, \"quoted\"",
    b"\x1b[2Jclear\x7f",
    "\u{9b}2J\u{202e}reversed".as_bytes(),
    b"bad\xffbyte",
    "行列の掛け算_with_a_long_template_name<行列の掛け算, 行列の掛け算, 行列の掛け算>".as_bytes(),
];

/// Each name is a kernel, a label and a warning. The kernels rank in the order above.
fn named() -> TempDir {
    record(&NAMES, |producer| {
        for (kernel, name) in (0..).zip(NAMES) {
            let start = u64::from(kernel) * 1000;
            producer.encoder.catalog(&Warning {
                text: String::from_utf8_lossy(name).into(),
                topic: String::new(),
            });
            producer.encoder.open_label(0, name);
            producer.run(0, start, &[dispatch(kernel, start, start + 900 - u64::from(kernel))]);
        }
    })
}

fn is_inert(text: &str) -> bool {
    !text.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}')
}

#[test]
fn nothing_that_reaches_a_terminal_can_act_on_it() {
    let (folder, terminal) = (named(), Screen { width: None, is_terminal: true });
    for kind in [View::Kernels, View::Dispatches, View::Labels] {
        for format in [Format::Table, Format::Json, Format::Csv] {
            assert!(
                is_inert(&written(&folder, &view(kind), format, terminal)),
                "{kind:?} {format:?}"
            );
        }
    }
    assert_says(&table(&folder, &Request::default()), "\ntwo\\nlines, \"quoted\"  ");
}

#[test]
fn json_keeps_names_whole() {
    let expected = NAMES.map(|name| [String::from_utf8_lossy(name)]);
    assert_eq!(pick_each(&json(named(), &Request::default())["kernels"], "name"), json!(expected));
}

#[test]
fn csv_keeps_names_whole_but_for_an_apostrophe_before_a_formula() {
    let text = written(named(), &Request::default(), Format::Csv, Screen::default());
    let rows = csv::Reader::from_reader(text.as_bytes()).into_records();
    let names: Vec<_> = rows.map(|row| row.unwrap()[0].to_owned()).collect();
    assert_eq!(names[..2], ["'=HYPERLINK(\"x\",1)", "'-1"]);
    assert_eq!(names[2..], NAMES.map(String::from_utf8_lossy)[2..]);
}

#[test]
fn every_line_fits_the_screen() {
    let folder = named();
    for kind in [View::Kernels, View::Dispatches, View::Queues, View::Labels] {
        for width in [30, 60, 80, 120] {
            let screen = Screen { width: Some(width), is_terminal: true };
            let table = written(&folder, &view(kind), Format::Table, screen);
            assert!(table.lines().all(|line| line.width() <= width), "{width} columns:\n{table}");
        }
    }
}

fn narrow_rows(folder: &TempDir, request: &Request, width: usize) -> Vec<String> {
    let screen = Screen { width: Some(width), is_terminal: true };
    written(folder, request, Format::Table, screen).lines().skip(1).map(String::from).collect()
}

#[test]
fn each_row_of_a_pytorch_run_shows_its_operation_and_its_type() {
    let (names, words): (Vec<_>, Vec<_>) = pytorch_names().into_iter().unzip();
    let folder = record(&names, |producer| {
        for (kernel, start) in (0..names.len() as u32).zip((0..).step_by(1000)) {
            producer.run(0, start, &[dispatch(kernel, start, start + 900 - u64::from(kernel))]);
        }
    });
    for (kind, width) in [(View::Kernels, 80), (View::Kernels, 120), (View::Dispatches, 120)] {
        for (row, words) in narrow_rows(&folder, &view(kind), width).iter().zip(&words) {
            words.iter().for_each(|word| assert_says(row, word));
        }
    }
}

#[test]
fn split_rows_show_the_constant_in_which_they_differ() {
    // All twelve words vary, but the two costliest shapes differ only in the seventh.
    let shapes = [[4096; 12], [4096; 12], [7; 12]].map(|words| words.map(u32::to_le_bytes));
    let mut shapes = shapes.map(|words| words.concat());
    shapes[1][24..28].copy_from_slice(&11008_u32.to_le_bytes());
    let folder = record(&["mul_mat_vec_q4_0_f32_f32_subgroup_no_shmem"], |producer| {
        for (constants, ns) in shapes.iter().zip([900, 800, 700]) {
            producer.run(0, 0, &[reshaped(dispatch(0, 0, ns), Some([1; 3]), constants)]);
        }
    });
    let rows = narrow_rows(&folder, &Request { split: true, ..Request::default() }, 80);
    assert_says(&rows[0], "[6]=4096");
    assert_says(&rows[1], "[6]=11008");
}

#[test]
fn totals_above_the_busy_time_are_explained() {
    let said = |second_start| {
        let commands = [dispatch(0, 0, 500), dispatch(0, second_start, second_start + 500)];
        table(record(&["a"], |producer| producer.run(0, 0, &commands)), &Request::default())
    };
    assert_says(&said(100), "add up to 1.00 µs, more than the GPU's busy time: kernels that ran");
    assert!(!said(500).contains("add up"));
}
