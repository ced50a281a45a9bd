//! `--describe`.

use std::io::{self, Write};

use anyhow::Result;
use gpulap::{Access, Device, ParameterKind, Place};
use gpulap_report::output::{Cell, Column, Table};

use super::Recipe;
use crate::console;

impl Recipe {
    /// Prints what each of its kernels takes.
    pub fn describe(&self, device: &Device) -> Result<()> {
        type Of = Column<(usize, gpulap::Parameter)>;
        let columns = [
            Of::table("Input", |(index, _)| Cell::Id(*index as u64)),
            Of::table("Name", |(_, it)| Cell::text(&it.name)).elastic(),
            Of::table("At", |(_, it)| Cell::text(place(it.place))),
            Of::table("Kind", |(_, it)| Cell::text(kind(it.kind))),
            Of::table("Access", |(_, it)| {
                Cell::text(if it.access == Access::Read { "read" } else { "write" })
            }),
            Of::table("Type", |(_, it)| {
                it.element.map(|element| Cell::text(element.to_string())).into()
            }),
            Of::table("At least", |(_, it)| Cell::Size(it.least_bytes)),
        ];
        let (program, screen, out) =
            (self.compile()?, console::screen(io::stdout()), &mut io::stdout().lock());
        for recipe in self.entries(&program)? {
            let kernel = recipe.kernel(device, &program)?;
            let ([x, y, z], shared, constants) =
                (kernel.workgroup_size(), kernel.shared_bytes(), kernel.constant_bytes());
            let entry = kernel.entry_point();
            let line = format!(
                "{entry}: workgroups of {x}x{y}x{z}, {shared} bytes shared, {constants} bytes of constants"
            );
            screen.write_line(&line, out)?;
            let rows: Vec<_> = kernel.parameters().iter().cloned().enumerate().collect();
            if !rows.is_empty() {
                Table::begin(&columns, &rows, screen, out)?;
            }
        }
        Ok(out.flush()?)
    }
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
        _ => "texels",
    }
}
