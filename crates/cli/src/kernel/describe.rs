//! `--describe`.

use std::io::{self, Write};

use anyhow::Result;
use gpulap::{Access, ImageUse, Parameter, ParameterKind, Place};
use gpulap_bench::unstable::{
    InputFacts, Recipe, capture_as_json, describe_constants, describe_cuda_launch,
    describe_descriptors, describe_inputs, describe_origin,
};
use gpulap_bench::{Capture, CapturedInput};
use gpulap_report::output::{Cell, Column, SCHEMA, Table, units, write_json};
use gpulap_report::{Format, Screen};
use serde_json::{Value, json};

use crate::console;

/// One input. Memory that a capture reaches by address has no parameter.
struct Row<'a> {
    index: usize,
    parameter: Option<&'a Parameter>,
    captured: Option<CapturedInput>,
    /// What is bound or declared in place of a buffer.
    descriptor: Option<String>,
}

impl Row<'_> {
    fn declared(&self, text: impl FnOnce(&Parameter) -> Option<String>) -> Cell<'static> {
        self.parameter.and_then(text).map(Cell::text).into()
    }

    fn as_json(&self, facts: Option<&InputFacts>) -> Value {
        let Self { index, parameter, captured, ref descriptor } = *self;
        let (set, binding, element) =
            match parameter.map(|it| it.place).or(captured.and_then(|it| it.place)) {
                Some(Place::Binding { set, binding, element }) => {
                    (Some(set), Some(binding), Some(element))
                }
                _ => (None, None, None),
            };
        let scalar = captured.and_then(|it| it.element).or(parameter.and_then(|it| it.element));
        json!({
            "index": index,
            "name": facts.map(|it| &it.name).or(parameter.map(|it| &it.name)),
            "set": set,
            "binding": binding,
            "element": element,
            "kind": parameter.map(|it| kind(it.kind)),
            "descriptor": descriptor,
            "writable": parameter.map(|it| it.access != Access::Read),
            "type": scalar.map(|scalar| scalar.to_string()),
            "least_bytes": parameter.map(|it| it.least_bytes),
            "bytes": captured.map(|it| it.bytes),
            "changed": captured.map(|it| it.changed),
        })
    }
}

fn columns<'a>(is_capture: bool) -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    let mut columns = vec![
        Of::table("Input", |row| Cell::Id(row.index as u64)),
        Of::table("Name", |row| row.declared(|it| Some(it.name.clone()))).elastic(),
        Of::table("At", |row| {
            let at = row.parameter.map(|it| it.place).or(row.captured.and_then(|it| it.place));
            Cell::text(at.map_or("an address".into(), place))
        }),
        Of::table("Kind", |row| row.declared(|it| Some(kind(it.kind).into()))),
        Of::table("Access", |row| {
            row.declared(|it| Some(if it.access == Access::Read { "read" } else { "write" }.into()))
        }),
        Of::table("Type", |row| match &row.descriptor {
            Some(descriptor) => Cell::text(descriptor),
            None => row.declared(|it| Some(it.element?.to_string())),
        }),
    ];
    if is_capture {
        columns.extend([
            Of::table("Bytes", |row| row.captured.map(|it| Cell::Count(it.bytes)).into()),
            Of::table("Memory", |row| {
                row.captured.map(|it| Cell::text(format!("{}+{}", it.memory, it.offset))).into()
            }),
            Of::table("Changed", |row| row.captured.map(|it| Cell::Flag(it.changed)).into()),
        ]);
    } else {
        columns.push(Of::table("At least", |row| {
            row.parameter.map(|it| Cell::Size(it.least_bytes)).into()
        }));
    }
    columns
}

fn rows<'a>(parameters: &'a [Parameter], capture: Option<&Capture>) -> Vec<Row<'a>> {
    let parameters = parameters.iter();
    let at = |input: &CapturedInput| parameters.clone().find(|it| Some(it.place) == input.place);
    let pairs: Vec<_> = match capture {
        Some(capture) => capture.inputs().into_iter().map(|it| (at(&it), Some(it))).collect(),
        None => parameters.clone().map(|it| (Some(it), None)).collect(),
    };
    let descriptors = capture.map(describe_descriptors).unwrap_or_default();
    let row = |(index, (parameter, captured)): (usize, (Option<&'a Parameter>, _))| {
        let descriptor =
            descriptors.get(index).cloned().unwrap_or_else(|| declared_image(parameter?));
        Row { index, parameter, captured, descriptor }
    };
    pairs.into_iter().enumerate().map(row).collect()
}

fn captured_lines(capture: &Capture) -> Vec<String> {
    let [x, y, z] = capture.grid();
    let name = capture.name();
    let device = capture.device();
    let took = capture.duration().map(|it| format!(" in {}", units::time(it.as_nanos() as u64)));
    let mut lines =
        vec![format!("{name}: a grid of {x}x{y}x{z}{} on {device}", took.unwrap_or_default())];
    lines.extend(describe_origin(capture));
    lines.extend(describe_constants(capture));
    if capture.is_trimmed() {
        lines.push(format!("Note: {}.", super::TRIMMED));
    }
    lines
}

/// Prints the parameters of each kernel. Most of a capture can be described without a device.
pub fn print(recipe: &Recipe, device_uri: &str, format: Format) -> Result<()> {
    let write = if format == Format::Json { write_as_json } else { write };
    let written = write(recipe, device_uri, &mut io::stdout().lock());
    written.or_else(|error| if console::is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

fn write(recipe: &Recipe, device_uri: &str, out: &mut dyn Write) -> Result<()> {
    let code = recipe.compile()?;
    let screen = console::screen(io::stdout());
    let capture = recipe.capture();
    for line in capture.into_iter().flat_map(captured_lines) {
        screen.write_line(&line, out)?;
    }
    let device = match (recipe.open_device(device_uri), capture) {
        (Err(error), Some(capture)) => {
            console::say(&format!("it cannot be replayed here: {error}"));
            if let Some(line) = describe_cuda_launch(capture) {
                screen.write_line(&line, out)?;
            }
            write_inputs(&[], Some(capture), screen, out)?;
            return Ok(out.flush()?);
        }
        (device, _) => device?,
    };
    for recipe in recipe.per_entry_point(&code)? {
        let kernel = recipe.kernel(&device, &code)?;
        let [x, y, z] = kernel.workgroup_size();
        let line = format!(
            "{}: workgroups of {x}x{y}x{z}, {} bytes shared, {} bytes of constants",
            kernel.entry_point(),
            kernel.shared_bytes(),
            kernel.constant_bytes()
        );
        screen.write_line(&line, out)?;
        write_inputs(kernel.parameters(), capture, screen, out)?;
    }
    Ok(out.flush()?)
}

fn write_as_json(recipe: &Recipe, device_uri: &str, out: &mut dyn Write) -> Result<()> {
    let code = recipe.compile()?;
    let capture = recipe.capture();
    let facts = capture.map(describe_inputs).unwrap_or_default();
    let inputs = |parameters: &[Parameter]| {
        Value::from_iter(
            rows(parameters, capture).iter().map(|row| row.as_json(facts.get(row.index))),
        )
    };
    let mut kernels = Vec::new();
    match recipe.open_device(device_uri) {
        Err(error) if capture.is_some() => {
            console::say(&format!("it cannot be replayed here: {error}"));
            kernels.push(json!({
                "entry_point": capture.map(Capture::entry_point),
                "workgroup_size": null,
                "shared_bytes": null,
                "constant_bytes": capture.map(|capture| capture.constants().len()),
                "inputs": inputs(&[]),
            }));
        }
        device => {
            let device = device?;
            for recipe in recipe.per_entry_point(&code)? {
                let kernel = recipe.kernel(&device, &code)?;
                kernels.push(json!({
                    "entry_point": kernel.entry_point(),
                    "workgroup_size": kernel.workgroup_size(),
                    "shared_bytes": kernel.shared_bytes(),
                    "constant_bytes": kernel.constant_bytes(),
                    "inputs": inputs(kernel.parameters()),
                }));
            }
        }
    }
    let capture = capture.map(capture_as_json);
    Ok(write_json(&json!({ "schema": SCHEMA, "capture": capture, "kernels": kernels }), out)?)
}

fn write_inputs(
    parameters: &[Parameter],
    capture: Option<&Capture>,
    screen: Screen,
    out: &mut dyn Write,
) -> io::Result<()> {
    let rows = rows(parameters, capture);
    let facts = capture.map(describe_inputs).unwrap_or_default();
    let pointers =
        rows.iter().zip(facts).filter_map(|(row, facts)| Some((row.index, row.captured?, facts)));
    let pointers = Vec::from_iter(pointers);
    if !pointers.is_empty() {
        Table::begin(&pointer_columns(), &pointers, screen, out)?;
    } else if !rows.is_empty() {
        Table::begin(&columns(capture.is_some()), &rows, screen, out)?;
    }
    Ok(())
}

/// The columns for what the pointers of a CUDA kernel lead to.
fn pointer_columns() -> Vec<Column<(usize, CapturedInput, InputFacts)>> {
    type Of = Column<(usize, CapturedInput, InputFacts)>;
    vec![
        Of::table("Input", |(index, ..)| Cell::Id(*index as u64)),
        Of::table("Name", |(.., facts)| Cell::text(&facts.name)).elastic(),
        Of::table("From", |(.., facts)| Cell::text(facts.origin)),
        Of::table("Type", |(_, input, facts)| {
            let source = if facts.is_inferred { " (inferred)" } else { "" };
            input.element.map(|element| Cell::text(format!("{element}{source}"))).into()
        }),
        Of::table("Elements", |(_, input, facts)| {
            let element = input.element.filter(|_| !facts.is_unused);
            element.map(|element| Cell::Count(input.bytes / element.bytes() as u64)).into()
        }),
        Of::table("Bytes", |(_, input, _)| Cell::Count(input.bytes)),
        Of::table("Use", |(_, input, facts)| match facts.same_as {
            Some(first) => Cell::text(format!("same as {first}")),
            None if input.changed => Cell::text("changed"),
            None if facts.is_unused => Cell::text("not needed"),
            None => Cell::text("needed"),
        }),
    ]
}

fn place(place: Place) -> String {
    match place {
        Place::Binding { set, binding, element: 0 } => format!("set {set}, binding {binding}"),
        Place::Binding { set, binding, element } => {
            format!("set {set}, binding {binding}[{element}]")
        }
        Place::Constants { offset } => format!("constants, byte {offset}"),
        _ => String::new(),
    }
}

fn kind(kind: ParameterKind) -> &'static str {
    match kind {
        ParameterKind::Storage => "storage",
        ParameterKind::Uniform => "uniform",
        ParameterKind::Address { .. } => "address",
        ParameterKind::Image(image) if image.usage == ImageUse::Storage => "storage image",
        ParameterKind::Image(_) => "sampled image",
        ParameterKind::Sampler => "sampler",
        _ => "texels",
    }
}

/// Such as `2D rgba8unorm`, or `layers of 2D, read as f32`.
fn declared_image(parameter: &Parameter) -> Option<String> {
    let ParameterKind::Image(image) = parameter.kind else { return None };
    let layers = if image.is_arrayed { "layers of " } else { "" };
    let texels = image.format.map_or(format!(", read as {}", image.read_as), |it| format!(" {it}"));
    Some(format!("{layers}{}D{texels}", image.dimensions))
}
