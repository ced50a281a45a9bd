//! The fields of a command's output, as lines for [`keep_promise`](crate::keep_promise).

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Objects whose keys come from a program or a driver.
const MAPS: [&str; 3] = [".counters", ".specialization", ".statistics"];

/// The fields that some outputs had, each with the types that it was seen to have.
#[derive(Default)]
pub struct Fields(BTreeMap<String, BTreeSet<&'static str>>);

impl Fields {
    /// Adds those of a JSON document, under paths such as `report json.kernels[].name`.
    pub fn json(&mut self, command: &str, document: &Value) {
        self.add(format!("{command} json"), document);
    }

    /// Adds the columns of a CSV table with their positions, by which a script may take them.
    pub fn csv(&mut self, command: &str, table: &str) -> Result<()> {
        for (column, position) in
            csv::Reader::from_reader(table.as_bytes()).headers()?.iter().zip(1..)
        {
            self.0.insert(format!("{command} csv {position:02} {column}"), ["column"].into());
        }
        Ok(())
    }

    /// Returns the type of a field that must be there, but that only some machines have a value
    /// for.
    pub fn may_be_null(&mut self, path: &str, kind: &'static str) -> Result<()> {
        self.0.get_mut(path).with_context(|| format!("{path} has gone"))?.insert(kind);
        Ok(())
    }

    /// Fails if a field was only ever null or an array empty, since then no type would be held.
    pub fn lines(&self) -> Result<Vec<String>> {
        let untyped = Vec::from_iter(self.0.iter().filter(|it| it.1.is_empty()).map(|it| it.0));
        ensure!(untyped.is_empty(), "no output had a value for {untyped:#?}");
        let typed = self.0.iter().flat_map(|(path, kinds)| kinds.iter().map(move |it| (path, it)));
        Ok(typed.map(|(path, kind)| format!("{path}: {kind}")).collect())
    }

    fn add(&mut self, path: String, value: &Value) {
        let kind = match value {
            Value::Null => None,
            Value::Bool(_) => Some("boolean"),
            Value::Number(number) => Some(if number.is_f64() { "number" } else { "integer" }),
            Value::String(_) => Some("string"),
            Value::Array(items) => {
                let path = format!("{path}[]");
                items.iter().for_each(|item| self.add(path.clone(), item));
                self.0.entry(path).or_default();
                Some("array")
            }
            Value::Object(_) if MAPS.iter().any(|name| path.ends_with(name)) => Some("map"),
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| self.add(format!("{path}.{name}"), it));
                Some("object")
            }
        };
        self.0.entry(path).or_default().extend(kind);
    }
}
