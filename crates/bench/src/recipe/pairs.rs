//! A kernel's options as keys and values: after the `?` of a variant, and in the file beside a source.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gpulap::Result;
use gpulap_capture::GridExpression;
use serde::Deserialize;
use toml::Value;

use super::KernelOptions;
use super::setting::Setting;
use super::sweep::Sweep;
use crate::error::invalid_argument;
use crate::{about, text};

/// The options of `kernel.comp` are in `kernel.comp.gpulap.toml`.
const EXTENSION: &str = "gpulap.toml";

/// In TOML, one of these that follows a table would become a macro or a constant.
const OPTIONS: [&str; 9] =
    ["include", "where", "language", "entry", "groups", "block", "cluster", "shared", "args"];

pub(super) type Pair = (&'static str, String);

impl KernelOptions {
    /// Sets the option that a variant writes as `KEY=VALUE`.
    pub(super) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let expression = || value.parse().map(Some).map_err(invalid_argument);
        match key {
            "language" => self.language = Some(value.parse()?),
            "entry" => self.entry = Some(value.into()),
            "groups" => self.grid = expression()?,
            "spec" => self.settings.push(Setting::constant(value)?),
            "D" => self.settings.push(Setting::define(value)?),
            "I" => self.includes.push(value.into()),
            "block" => self.launch.block = expression()?,
            "cluster" => self.launch.cluster = expression()?,
            "shared" => self.launch.shared = expression()?,
            "args" => {
                let all = GridExpression::split(value).map(str::trim).filter(|it| !it.is_empty());
                self.launch.arguments = Some(all.map(String::from).collect());
            }
            _ => {
                return Err(error!(
                    InvalidArgument,
                    "\"{key}={value}\" is none of entry=NAME, groups=X,Y,Z, spec=ID=V, D=NAME=V, \
                     I=DIR, language=NAME, block=X,Y,Z, shared=BYTES, cluster=X,Y,Z and args=A,B,…"
                ));
            }
        }
        Ok(())
    }

    /// What [`Self::set`] takes to give these options.
    pub(super) fn pairs(&self) -> Vec<Pair> {
        let text = |expression: &Option<GridExpression>| Some(expression.as_ref()?.to_string());
        let single = [
            ("language", self.language.map(|language| language.to_string())),
            ("entry", self.entry.clone()),
            ("groups", text(&self.grid)),
            ("block", text(&self.launch.block)),
            ("cluster", text(&self.launch.cluster)),
            ("shared", text(&self.launch.shared)),
            ("args", self.launch.arguments.as_ref().map(|all| all.join(","))),
        ];
        let folders = self.includes.iter().map(|folder| ("I", folder.display().to_string()));
        let settings = self.settings.iter().enumerate().filter_map(|(position, setting)| {
            let is_same = |it: &Setting| (it.is_macro, &it.key) == (setting.is_macro, &setting.key);
            let is_overridden = self.settings[position + 1..].iter().any(is_same);
            let key = if setting.is_macro { "D" } else { "spec" };
            (!is_overridden).then(|| (key, setting.to_string()))
        });
        let single = single.into_iter().filter_map(|(key, value)| Some((key, value?)));
        folders.chain(settings).chain(single).collect()
    }
}

/// The options in the file beside a source.
#[derive(Debug, Default)]
pub(super) struct SavedOptions {
    pub pairs: Vec<Pair>,
    pub sweep: Sweep,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Stored {
    include: Vec<PathBuf>,
    define: BTreeMap<String, Value>,
    spec: BTreeMap<String, Value>,
    language: Option<Value>,
    entry: Option<Value>,
    groups: Option<Value>,
    block: Option<Value>,
    cluster: Option<Value>,
    shared: Option<Value>,
    args: Option<Value>,
    sweep: BTreeMap<String, Value>,
    #[serde(rename = "where")]
    conditions: Vec<String>,
}

impl SavedOptions {
    /// `None` if the source has no such file.
    pub fn of(source: &Path) -> Result<Option<Self>> {
        let path = source.with_added_extension(EXTENSION);
        let read = || Self::parse(&text::decode(&text::read_bytes(&path)?), &path);
        (source.is_file() && path.exists())
            .then(|| read().map_err(about(path.display())))
            .transpose()
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let stored: Stored =
            toml::from_str(text).map_err(|error| error!(InvalidArgument, "{error}"))?;
        let mut names =
            [&stored.define, &stored.spec, &stored.sweep].into_iter().flat_map(BTreeMap::keys);
        if let Some(name) = names.find(|name| OPTIONS.contains(&name.as_str())) {
            return Err(error!(
                InvalidArgument,
                "{name} is inside a table; move it above the first one"
            ));
        }
        let folders = stored.include.iter().map(|folder| path.with_file_name("").join(folder));
        let mut pairs = Vec::from_iter(folders.map(|folder| ("I", folder.display().to_string())));
        let assignment = |(name, value): (&String, &Value)| format!("{name}={}", as_typed(value));
        pairs.extend(stored.define.iter().map(|it| ("D", assignment(it))));
        pairs.extend(stored.spec.iter().map(|it| ("spec", assignment(it))));
        let single = [
            ("language", stored.language),
            ("entry", stored.entry),
            ("groups", stored.groups.map(as_axes)),
            ("block", stored.block.map(as_axes)),
            ("cluster", stored.cluster.map(as_axes)),
            ("shared", stored.shared),
            ("args", stored.args),
        ];
        pairs.extend(single.iter().filter_map(|(key, it)| Some((*key, as_typed(it.as_ref()?)))));
        let mut trial = KernelOptions::default();
        pairs.iter().try_for_each(|(key, value)| trial.set(key, value))?;
        let axes = stored.sweep.iter().map(|it| assignment(it).parse()).collect::<Result<_>>()?;
        Ok(Self { pairs, sweep: Sweep { axes, conditions: stored.conditions } })
    }

    /// These options, overridden by those that the user has typed.
    pub fn beneath(&self, typed: &KernelOptions) -> Result<KernelOptions> {
        let mut options =
            KernelOptions { settings: Vec::new(), includes: Vec::new(), ..typed.clone() };
        let mut pairs = [self.pairs.clone(), typed.pairs()].concat();
        pairs.retain(|(key, _)| *key != "I");
        pairs.iter().try_for_each(|(key, value)| options.set(key, value))?;
        // A compiler looks in the first folder first.
        let folders = self.pairs.iter().filter(|(key, _)| *key == "I").map(|it| (&it.1).into());
        options.includes = typed.includes.iter().cloned().chain(folders).collect();
        Ok(options)
    }
}

/// A value as it would be typed after a flag.
fn as_typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(as_typed)).join(","),
        // To a preprocessor, `true` is an unknown name, and so 0.
        Value::Boolean(is_set) => u8::from(*is_set).to_string(),
        other => other.to_string(),
    }
}

/// In brackets, no two axes can be read as one number with a separator of thousands.
fn as_axes(value: Value) -> Value {
    let Value::Array(axes) = value else { return value };
    Vec::from_iter(axes.iter().map(|axis| format!("({})", as_typed(axis)))).into()
}
