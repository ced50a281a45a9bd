//! `gpulap devices`.

mod abilities;
mod counters;

use std::io::{self, Write};

use anyhow::Result;
use gpulap::{Capabilities, Uuid};
use gpulap_report::output::{Cell, Column, SCHEMA, Table};
use serde::Serialize;

use self::abilities::Abilities;
use crate::console;
use crate::launch::CuptiChoice;

/// List the devices and what they offer, and the drivers that cannot be used
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gpulap devices --format json\n  gpulap devices --counters")]
pub struct Arguments {
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// List the hardware counters of the CUDA devices instead
    #[arg(long)]
    counters: bool,

    #[command(flatten)]
    cupti: CuptiChoice,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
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
    kind: String,
    driver: String,
    api_version: String,
    uuid: Option<String>,
    /// The values of `--timing` that work on it.
    timing: Vec<String>,
    /// The timing method that `auto` picks.
    auto_timing: Option<String>,
    #[serde(flatten)]
    abilities: Abilities,
}

/// A driver that offers no device.
#[derive(Serialize)]
struct Unavailable {
    api: &'static str,
    reason: String,
    remedy: String,
}

#[derive(Serialize)]
struct Inventory {
    schema: u32,
    devices: Vec<Device>,
    unavailable: Vec<Unavailable>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    if arguments.counters {
        return counters::write(arguments.cupti.path.as_deref(), arguments.format);
    }
    let mut inventory = Inventory { schema: SCHEMA, devices: Vec::new(), unavailable: Vec::new() };
    for driver in gpulap::drivers() {
        let api = driver.name;
        match driver.devices {
            Ok(devices) => inventory.devices.extend(devices.iter().map(|it| Device::new(api, it))),
            Err(error) => inventory.unavailable.push(Unavailable {
                api,
                reason: error.reason().into(),
                remedy: error.remedy().unwrap_or_default().into(),
            }),
        }
    }
    let out = &mut io::stdout().lock();
    match arguments.format {
        Format::Json => gpulap_report::output::write_json(&inventory, out)?,
        Format::Table => write_table(&inventory, out)?,
    }
    Ok(())
}

fn write_table(inventory: &Inventory, out: &mut dyn Write) -> io::Result<()> {
    type Of = Column<Device>;
    let columns = [
        Of::table("Device", |device| Cell::text(&device.uri)),
        Of::table("Name", |device| Cell::text(&device.name)).elastic(),
        Of::table("Type", |device| Cell::text(&device.kind)),
        Of::table("Timing", |device| Cell::text(device.timing_in_words())),
        Of::table("Driver", |device| Cell::text(&device.driver)).elastic().spare(),
        Of::table("API", |device| Cell::text(&device.api_version)).spare(),
        Of::table("UUID", |device| device.uuid.as_ref().map(Cell::text).into()).spare(),
    ];
    let screen = console::screen(io::stdout());
    if !inventory.devices.is_empty() {
        Table::begin(&columns, &inventory.devices, screen, out)?;
    }
    // A machine's GPUs are often all the same.
    for alike in inventory.devices.chunk_by(|one, next| one.abilities == next.abilities) {
        let uris: Vec<_> = alike.iter().map(|device| &*device.uri).collect();
        writeln!(out)?;
        screen.write_line(&uris.join(", "), out)?;
        for line in alike[0].abilities.lines() {
            screen.write_line(&format!("  {line}"), out)?;
        }
    }
    inventory.unavailable.iter().try_for_each(|Unavailable { api, reason, remedy }| {
        screen.write_line(&format!("{api}: unavailable ({reason}). {remedy}"), out)
    })
}

impl Device {
    fn new(api: &'static str, device: &Capabilities) -> Self {
        Self {
            uri: device.uri.clone(),
            api,
            name: device.name.clone(),
            kind: device.kind.to_string(),
            driver: device.driver.clone(),
            api_version: device.api_version.clone(),
            uuid: (device.uuid != Uuid::default()).then(|| device.uuid.to_string()),
            timing: device.timing.iter().map(ToString::to_string).collect(),
            auto_timing: device.timing.first().map(ToString::to_string),
            abilities: Abilities::of(device),
        }
    }

    /// Lists the timing methods but `isolated`, which works wherever another method does.
    fn timing_in_words(&self) -> String {
        let methods = self.timing.iter().filter(|&method| method != "isolated");
        let marked = methods.map(|method| match &self.auto_timing {
            Some(auto) if auto == method => format!("{method} (auto)"),
            _ => method.clone(),
        });
        if self.timing.is_empty() { "none".into() } else { marked.collect::<Vec<_>>().join(", ") }
    }
}

impl From<Format> for gpulap_report::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Table => Self::Table,
            Format::Json => Self::Json,
        }
    }
}
