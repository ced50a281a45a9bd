//! The licences of third-party crates, which must be distributed with a binary that contains them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gpulap_harness::cargo;
use gpulap_tools::system::Run;
use serde::Deserialize;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    /// `None` for the crates of this workspace.
    source: Option<String>,
    manifest_path: PathBuf,
}

/// A list of the crates, and then each text once, under the crates that have it.
pub fn gather() -> Result<String> {
    let mut tree = cargo();
    tree.args(["tree", "--prefix=none"]);
    tree.args(["cli", "probe", "python"].map(|it| format!("--package=gpulap-{it}")));
    let tree = tree.arg("--edges=normal,no-proc-macro").read().context("cannot list the crates")?;
    let linked = BTreeSet::from_iter(tree.lines().map(|line| line.trim_end_matches(" (*)")));
    let metadata = cargo().args(["metadata", "--format-version=1"]).read();
    let Metadata { packages } = serde_json::from_str(&metadata.context("cannot ask cargo")?)?;

    let mut notices = String::new();
    let mut texts = BTreeMap::<String, Vec<&str>>::new();
    for Package { name, version, license, source, manifest_path } in &packages {
        if source.is_none() || !linked.contains(&*format!("{name} v{version}")) {
            continue;
        }
        notices += &format!("{name} {version}: {}\n", license.as_deref().unwrap_or("see below"));
        for file in fs::read_dir(manifest_path.with_file_name(""))?.flatten() {
            let title = file.file_name().to_string_lossy().to_uppercase();
            if ["LICEN", "COPYING", "NOTICE"].iter().any(|it| title.starts_with(it))
                && let Ok(text) = fs::read_to_string(file.path())
            {
                texts.entry(text).or_default().push(name);
            }
        }
    }
    notices.extend(texts.iter().map(|(text, of)| format!("\n==== {}\n\n{text}", of.join(", "))));
    Ok(notices)
}
