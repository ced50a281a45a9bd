//! `gpulap devices`.

mod vulkan;

use std::io::{self, Write};

use anyhow::Result;
use gpulap_report::output::{Cell, Column, SCHEMA, Table};
use serde::Serialize;

use crate::console;

/// List the devices that gpulap can time, and the drivers that it cannot use
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gpulap devices --format json")]
pub struct Arguments {
    /// How the list is written
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
}

#[derive(Serialize)]
struct Device {
    uri: String,
    api: &'static str,
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    driver: String,
    api_version: String,
    uuid: Option<String>,
    /// The values of `--timing` that work on it.
    timing: Vec<&'static str>,
    /// The one that `auto` picks.
    auto_timing: Option<&'static str>,
}

/// A driver that offers no device.
#[derive(Serialize)]
struct Unavailable {
    api: &'static str,
    reason: String,
    remedy: &'static str,
}

#[derive(Serialize)]
struct Inventory {
    schema: u32,
    devices: Vec<Device>,
    unavailable: Vec<Unavailable>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut inventory = Inventory { schema: SCHEMA, devices: Vec::new(), unavailable: Vec::new() };
    match vulkan::devices() {
        Ok(devices) => inventory.devices.extend(devices),
        Err(unavailable) => inventory.unavailable.push(unavailable),
    }
    let out = &mut io::stdout().lock();
    match arguments.format {
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&inventory)?)?,
        Format::Table => write_table(&inventory, out)?,
    }
    Ok(())
}

fn write_table(inventory: &Inventory, out: &mut dyn Write) -> io::Result<()> {
    type Of = Column<Device>;
    let columns = [
        Of::table("Device", |device| Cell::text(&device.uri)),
        Of::table("Name", |device| Cell::text(&device.name)).elastic(),
        Of::table("Type", |device| Cell::text(device.kind)),
        Of::table("Timing", |device| Cell::text(device.timing_in_words())),
        Of::table("Driver", |device| Cell::text(&device.driver)).elastic().spare(),
        Of::table("API", |device| Cell::text(&device.api_version)).spare(),
        Of::table("UUID", |device| device.uuid.as_ref().map(Cell::text).into()).spare(),
    ];
    let screen = console::screen(io::stdout());
    if !inventory.devices.is_empty() {
        Table::begin(&columns, &inventory.devices, screen, out)?;
    }
    inventory.unavailable.iter().try_for_each(|Unavailable { api, reason, remedy }| {
        screen.write_line(&format!("{api}: unavailable ({reason}). {remedy}"), out)
    })
}

impl Device {
    /// Isolation goes without saying: it works wherever another method does.
    fn timing_in_words(&self) -> String {
        let methods = self.timing.iter().filter(|&&method| method != "isolated");
        let marked = methods.map(|&method| match self.auto_timing {
            Some(auto) if auto == method => format!("{method} (auto)"),
            _ => method.to_owned(),
        });
        if self.timing.is_empty() { "none".into() } else { marked.collect::<Vec<_>>().join(", ") }
    }
}
