//! `gpulap bench` on several captures.

use std::io::{self, Write};
use std::iter;

use anyhow::{Context, Result, ensure};
use gpulap_bench::unstable::{Combined, VariantSet};
use gpulap_bench::{Verdict, Worker};
use gpulap_report::Format;
use gpulap_report::output::{self, Cell, Column, SCHEMA, Table};
use serde_json::{Value, json};

use super::print::{self, Results};
use super::{Arguments, findings, status};
use crate::{Checks, console};

struct Row<'a> {
    combined: Combined,
    wrong_on: Vec<String>,
    each: Vec<Option<&'a gpulap_bench::Outcome>>,
}

fn columns<'a>() -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    fn times(speedup: Option<f64>) -> String {
        speedup.map_or("-".into(), |speedup| format!("{speedup:.2}x"))
    }
    vec![
        Of::field("name", |row| Cell::text(&row.combined.name)).shown("Variant").names(),
        Of::field("outputs_match", |row| row.combined.outputs_match.map(Cell::Flag).into()),
        Of::field("verdict", |row| Cell::text(row.combined.verdict.to_string())).shown("Verdict"),
        Of::field("speedup", |row| {
            row.combined.speedup.filter(|it| it.is_finite()).map(Cell::Number).into()
        }),
        Of::table("Mean speedup", |row| Cell::text(times(row.combined.speedup))),
        Of::table("On each", |row| {
            let each = row.each.iter().map(|it| times(it.and_then(|it| Some(it.speedup?.value))));
            Cell::text(Vec::from_iter(each).join(" "))
        }),
        Of::field("wrong_on", |row| Cell::Words(&row.wrong_on)).shown("Wrong on").spare(),
    ]
}

pub fn run(arguments: &Arguments, worker: Option<&Worker>) -> Result<Checks> {
    // Every capture is opened before any is measured, which takes long.
    let mut opened = Vec::new();
    for path in iter::once(&arguments.kernel.kernel).chain(&arguments.more) {
        let mut kernel = arguments.kernel.clone();
        kernel.kernel.clone_from(path);
        let recipe = kernel.recipe()?;
        let name = path.display().to_string();
        ensure!(
            recipe.capture().is_some(),
            "{name} is not a capture; to compare files, write --against {name}"
        );
        opened.push((name, kernel, recipe));
    }
    let mut all = Vec::new();
    for (name, kernel, recipe) in &opened {
        let variants = VariantSet::new(recipe.clone(), arguments.options())?;
        all.push(arguments.measure(kernel, variants, worker).with_context(|| name.clone())?);
    }
    // The best of a sweep on all captures need not have been a finalist on any.
    let mut best = best_on_all(&all);
    let points = all.iter().map(|results| results.variants.only_point(best.as_ref()?));
    if let Some(points) = points.collect::<Option<Vec<_>>>() {
        let again =
            opened.iter().zip(points).map(|(it, point)| arguments.measure(&it.1, point, worker));
        best = best_on_all(&again.collect::<Result<Vec<_>>>()?);
    }
    let names = Vec::from_iter(opened.into_iter().map(|(name, ..)| name));
    status(&all, print(&names, &all, best.as_ref(), arguments.format))
}

fn best_on_all(all: &[Results]) -> Option<String> {
    let combined = Combined::of(&Vec::from_iter(all.iter().map(|results| &results.report)));
    let faster = combined.into_iter().filter(|it| it.verdict == Verdict::Faster);
    let speedup = |combined: &Combined| combined.speedup.unwrap_or_default();
    faster.max_by(|a, b| speedup(a).total_cmp(&speedup(b))).map(|it| it.name)
}

fn print(
    names: &[String],
    all: &[Results],
    best: Option<&String>,
    format: Format,
) -> io::Result<()> {
    let reports = Vec::from_iter(all.iter().map(|results| &results.report));
    let row = |combined: Combined| Row {
        wrong_on: combined.wrong_on.iter().map(|&position| names[position].clone()).collect(),
        each: reports
            .iter()
            .map(|it| it.variants.iter().find(|it| it.name == combined.name))
            .collect(),
        combined,
    };
    let rows = Vec::from_iter(Combined::of(&reports).into_iter().map(row));
    let screen = console::screen(io::stdout());
    let out = &mut io::stdout();
    let each = names.iter().zip(all);
    match format {
        Format::Table => {
            for (name, results) in each {
                screen.write_line(&format!("{name}:"), out)?;
                results.print(format)?;
                writeln!(out)?;
            }
            if !rows.is_empty() {
                screen.write_line(&format!("On all {} captures:", all.len()), out)?;
                Table::begin(&columns(), &rows, screen, out)?;
            }
            all[0].print_replacement(best)
        }
        Format::Json => {
            let capture = |(name, results): (&String, &Results)| {
                results.say_what_was_left_out();
                findings::wrong(&results.report)
                    .iter()
                    .for_each(|line| console::say(&format!("{name}: {line}")));
                let mut object = results.json(&results.rows());
                object["capture"] = json!(name);
                object
            };
            let columns = columns();
            let variants = rows.iter().map(|row| Value::Object(output::to_object(&columns, row)));
            let captures = Vec::from_iter(each.map(capture));
            output::write_json(
                &json!({ "schema": SCHEMA, "variants": Vec::from_iter(variants), "captures": captures, "best": all[0].best_as_json(best) }),
                out,
            )
        }
        Format::Csv => {
            let mut columns = print::columns();
            columns.push(Column::field("capture", |row: &print::Row<'_>| Cell::text(row.capture)));
            let mut rows = Vec::new();
            for (name, results) in each {
                results.problems().for_each(|line| console::say(&format!("{name}: {line}")));
                rows.extend(results.rows().into_iter().map(|row| row.on(name)));
            }
            output::write_csv(&columns, &rows, screen, out)
        }
    }
}
