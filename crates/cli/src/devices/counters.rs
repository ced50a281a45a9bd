//! `gpulap devices --counters`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use gpulap_cuda::cupti::Cupti;
use gpulap_cuda::cupti::counters::{Chip, remedy};
use gpulap_cuda::driver::driver;
use gpulap_report::output::{Cell, Column, SCHEMA, Table, write_json};
use gpulap_trace::metrics::PRESETS;
use serde::Serialize;

use super::Format;
use crate::console;

#[derive(Serialize)]
struct Counter {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    description: String,
}

#[derive(Serialize)]
struct Device {
    uri: String,
    name: String,
    counters: Vec<Counter>,
}

#[derive(Serialize)]
struct Inventory {
    schema: u32,
    presets: BTreeMap<&'static str, &'static [&'static str]>,
    devices: Vec<Device>,
}

pub fn write(cupti: Option<&Path>, format: Format) -> Result<()> {
    let inventory = Inventory { schema: SCHEMA, presets: PRESETS.into(), devices: devices(cupti)? };
    let out = &mut io::stdout().lock();
    let screen = console::screen(io::stdout());
    if let Format::Json = format {
        return Ok(write_json(&inventory, out)?);
    }
    type Of = Column<Counter>;
    let columns = [
        Of::table("Metric", |counter| Cell::text(&counter.name)),
        Of::table("Description", |counter| Cell::text(&counter.description)).elastic().spare(),
    ];
    for alike in inventory.devices.chunk_by(|one, next| one.name == next.name) {
        let uris = Vec::from_iter(alike.iter().map(|device| &*device.uri)).join(", ");
        screen.write_line(&format!("{uris}: {}", alike[0].name), out)?;
        Table::begin(&columns, &alike[0].counters, screen, out)?;
        writeln!(out)?;
    }
    let mut presets =
        PRESETS.iter().map(|(name, all)| format!("The preset {name}: {}", all.join(", ")));
    Ok(presets.try_for_each(|line| screen.write_line(&line, out))?)
}

fn devices(cupti: Option<&Path>) -> Result<Vec<Device>> {
    let unavailable =
        |reason: String| anyhow!("hardware counters need an NVIDIA GPU and its driver ({reason})");
    let driver = driver().map_err(|reason| unavailable(reason.into()))?;
    let identities = driver.initialize().and_then(|()| driver.identities());
    let identities = identities.map_err(|error| unavailable(error.to_string()))?;
    let cupti = Cupti::find(driver, cupti, &[], |_| Ok(())).map_err(|problem| anyhow!(problem))?;
    let device = |(ordinal, name): (usize, String)| {
        let metrics = Chip::of(&cupti, ordinal, None).and_then(|chip| chip.metrics());
        let metrics = metrics
            .map_err(|error| anyhow!("cannot list counters ({error}). {}", remedy(&error)))?;
        let counters = metrics.into_iter().map(|it| Counter {
            name: it.name,
            kind: it.kind,
            description: it.description,
        });
        Ok(Device { uri: format!("cuda://{ordinal}"), name, counters: counters.collect() })
    };
    identities.into_iter().map(|identity| identity.name).enumerate().map(device).collect()
}
