//! The HTML file around a page's data, with its styles and its scripts.

use std::io::{self, Write};

use serde::Serialize;

const STYLES: &str = include_str!("../../page/page.css");

macro_rules! modules {
    ($($name:literal),*) => { [$(include_str!(concat!("../../page/", $name, ".js"))),*] };
}

/// Each comes after those that it imports. They share one scope, so no two define the same name.
const MODULES: &[&str] = &modules![
    "units",
    "packed",
    "dom",
    "history",
    "colours",
    "scale",
    "charts",
    "table",
    "track",
    "painter",
    "timeline",
    "copying",
    "kernel",
    "calltree",
    "flame",
    "overview",
    "views",
    "recording",
    "comparison",
    "findings",
    "roofline",
    "heatmap",
    "workgroups",
    "explanation",
    "main"
];

/// The policy lets the page fetch nothing, whatever it holds.
const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>gpulap</title>"#;

/// Writes a page around data that is a `Page` of `page/model.d.ts`.
pub fn write(data: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{HEAD}\n<style>\n{STYLES}</style>")?;
    writeln!(out, "<body>\n<noscript>This page needs JavaScript.</noscript>")?;
    // In JSON a `<` can stand only in a string, and without one nothing can end the element.
    let json = serde_json::to_string(data)?.replace('<', r"\u003c");
    writeln!(out, r#"<script id="data" type="application/json">{json}</script>"#)?;
    writeln!(out, r#"<script type="module">"#)?;
    let lines = MODULES.iter().flat_map(|module| module.lines());
    for line in lines.filter(|line| !line.starts_with("import ")) {
        writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
    }
    writeln!(out, "</script>")
}
