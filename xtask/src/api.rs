//! Checks the public crates against the APIs that `promises/` lists.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use gpulap_harness::{cargo, keep_promise, workspace_root};
use gpulap_tools::system::Run;
use serde_json::Value;

use crate::lint;

const PUBLIC: [&str; 4] = ["gpulap", "gpulap_bench", "gpulap_hsa", "gpulap_image"];

/// What the runtime does not export of `gpulap_image`, and so is not promised.
const NOT_EXPORTED: [&str; 6] = ["Encoding", "FormatInfo", "Level", "ReadAs", "View", "texel"];

/// The compiler implements these, and stable code cannot name them.
const UNSTABLE_TRAITS: [&str; 3] = ["Freeze", "StructuralPartialEq", "UnsafeUnpin"];

pub fn check() -> Result<()> {
    let build = Build::of_clippy()?;
    let folder = tempfile::tempdir()?;
    PUBLIC.into_iter().try_for_each(|name| {
        let mut lines = lines(&build.document(name, folder.path())?)?;
        if name == "gpulap_image" {
            lines.retain(|line| {
                !NOT_EXPORTED.iter().any(|it| line.contains(&format!("{name}::{it}")))
            });
        }
        keep_promise(&format!("api-{}", name.replace('_', "-")), lines)
    })
}

/// The output of clippy's build. Rustdoc is run on that directly, since Cargo would build
/// dependencies again: for the features of these crates alone, and for `RUSTC_BOOTSTRAP`.
struct Build {
    messages: Vec<Value>,
    metadata: Value,
}

impl Build {
    fn of_clippy() -> Result<Self> {
        let mut clippy = lint::clippy(&["--quiet", "--message-format=json-render-diagnostics"]);
        let messages = json_from(&mut clippy).context("clippy failed")?;
        let flags = ["metadata", "--format-version=1", "--filter-platform=host-tuple"];
        let metadata = json_from(cargo().args(flags))?.pop().context("no metadata")?;
        Ok(Self { messages, metadata })
    }

    /// The libraries that were checked, and not compiled for a build script or a macro.
    fn libraries(&self) -> impl Iterator<Item = &Value> {
        self.messages.iter().filter(|message| {
            text(&message["filenames"][0]).ends_with(".rmeta")
                && message["profile"]["test"] == false
                && list(&message["target"]["kind"]).any(|it| it == "lib" || it == "rlib")
        })
    }

    /// Returns the file that has rustdoc's JSON.
    fn document(&self, name: &str, folder: &Path) -> Result<PathBuf> {
        let library = self.libraries().find(|it| it["target"]["name"] == name);
        let library = library.with_context(|| format!("clippy has not checked {name}"))?;
        let id = &library["package_id"];
        let target = &library["target"];
        let built = Path::new(text(&library["filenames"][0])).with_file_name("");

        let mut rustdoc = Command::new("rustdoc");
        rustdoc.current_dir(workspace_root()).arg(text(&target["src_path"]));
        rustdoc.env("RUSTC_BOOTSTRAP", "1").env("CARGO_PKG_VERSION", env!("CARGO_PKG_VERSION"));
        rustdoc.args(["--crate-type=lib", "--crate-name", name]);
        rustdoc.args(["--edition", text(&target["edition"]), "--cap-lints=allow"]);
        rustdoc.args(["-Zunstable-options", "--output-format=json", "--out-dir"]).arg(folder);
        rustdoc.arg(format!("-Ldependency={}", built.display()));
        rustdoc.args(list(&library["features"]).map(|it| format!("--cfg=feature={it}")));
        for message in self.messages.iter().filter(|it| it["package_id"] == *id) {
            rustdoc.args(list(&message["cfgs"]).map(|it| format!("--cfg={}", text(it))));
        }
        let node = list(&self.metadata["resolve"]["nodes"]).find(|it| it["id"] == *id);
        for dependency in list(&node.context("the metadata lacks a package")?["deps"]) {
            if let Some(it) = self.libraries().find(|it| it["package_id"] == dependency["pkg"]) {
                let name = text(&dependency["name"]);
                let file = text(&it["filenames"][0]);
                rustdoc.arg(format!("--extern={name}={file}"));
            }
        }
        rustdoc.run().map(|()| folder.join(format!("{name}.json")))
    }
}

/// Returns one line for each part of the API that a user can rely on.
fn lines(json: &Path) -> Result<Vec<String>> {
    let documented: Value = serde_json::from_slice(&fs::read(json)?)?;
    let index = documented["index"].as_object().context("rustdoc wrote no index")?;
    let items: HashMap<u64, &Value> =
        index.values().filter_map(|item| Some((item["id"].as_u64()?, item))).collect();
    let blocks = items.values().map(|item| &item["inner"]["impl"]);
    let of_traits = blocks.filter(|it| !it["trait"].is_null()).flat_map(|it| list(&it["items"]));
    let of_traits: HashSet<u64> = of_traits.filter_map(Value::as_u64).collect();

    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let modules =
        api.items().filter_map(|it| Some(it.to_string().strip_prefix("pub mod ")?.into()));
    let modules = modules.collect();
    let mut lines = Vec::new();
    for public in api.items() {
        let id = public.id().0.into();
        let item = items.get(&id).context("an item is not in rustdoc's index")?;
        let inner = &item["inner"];
        let mut line = public.to_string();
        // The line of a trait's `impl` covers its methods, and a missing `impl` is not promised.
        if of_traits.contains(&id) && !inner["function"].is_null()
            || inner["impl"]["is_negative"] == true
            || UNSTABLE_TRAITS.iter().any(|it| line.contains(&format!("::{it} for ")))
        {
            continue;
        }
        // Users cannot tell a tuple of private fields from any other structure.
        let tuple = &inner["struct"]["kind"]["tuple"];
        if list(tuple).all(Value::is_null)
            && let Some(start) = line.find("(_").filter(|_| tuple.is_array())
        {
            line.truncate(start);
        }
        if let Some(source) = inner["use"]["source"].as_str() {
            line += &format!(" = {}", source.trim_start_matches("::"));
        }
        if let Some(members) = closed(item, &items) {
            line += &format!(" {{{members}}}");
        }
        lines.push(without_private_modules(&line, &modules)?);
    }
    Ok(lines)
}

/// Returns the members of an item, if adding one would break its users: all the variants or fields
/// that they can match on, or the methods that they must implement.
fn closed(item: &Value, items: &HashMap<u64, &Value>) -> Option<String> {
    let inner = &item["inner"];
    let fields = [&inner["struct"]["kind"]["plain"], &inner["variant"]["kind"]["struct"]];
    let fields = fields.into_iter().find(|it| it["has_stripped_fields"] == false);
    let members = [&inner["enum"]["variants"], &inner["trait"]["items"]].into_iter();
    let members = members.chain(fields.map(|it| &it["fields"])).find(|it| it.is_array())?;
    let members = list(members).filter_map(|id| items.get(&id.as_u64()?));
    let required = members.filter(|it| it["inner"]["function"]["has_body"] != true);
    let mut names: Vec<_> = required.map(|it| text(&it["name"])).collect();
    names.sort_unstable();
    list(&item["attrs"]).all(|it| it != "non_exhaustive").then(|| names.join(", "))
}

/// Rustdoc names a sealing trait, or another crate's item, by the module that defines it. That may
/// be private and move, so of all modules only the crate's own `public` ones are kept.
fn without_private_modules(line: &str, public: &HashSet<String>) -> Result<String> {
    let is_in_path = |it: char| it.is_alphanumeric() || it == '_' || it == ':';
    let shorten = |piece: &str| {
        let Some((root, rest)) = piece.split_once("::") else { return Ok(piece.to_owned()) };
        ensure!(
            !root.starts_with("gpulap") || PUBLIC.contains(&root),
            "{root} is internal, and shows in: {line}"
        );
        let mut kept = format!("{root}::");
        let mut rest = rest;
        while let Some((module, inner)) = rest.split_once("::")
            && module.starts_with(char::is_lowercase)
        {
            if public.contains(&format!("{kept}{module}")) {
                kept += &format!("{module}::");
            }
            rest = inner;
        }
        // Items move among these three crates, so their paths are dropped.
        Ok(if ["core", "alloc", "std"].contains(&root) { rest.to_owned() } else { kept + rest })
    };
    line.split_inclusive(|it| !is_in_path(it)).map(shorten).collect()
}

fn json_from(command: &mut Command) -> Result<Vec<Value>> {
    let output = command.stderr(Stdio::inherit()).read().context("Cargo failed")?;
    output.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_modules_count_and_internal_crates_may_not_show() {
        let shorten = |line| without_private_modules(line, &HashSet::from(["gpulap::cuda".into()]));
        assert_eq!(
            shorten("pub fn gpulap::cuda::A::f(&gpulap::device::B) -> core::option::Option<u8>")
                .unwrap(),
            "pub fn gpulap::cuda::A::f(&gpulap::B) -> Option<u8>"
        );
        assert!(shorten("pub fn gpulap::f(gpulap_trace::write::Sink)").is_err());
    }
}
