//! Just enough understanding of GLSL and CUDA C++ to edit them line by line.
//!
//! It relies on the layout that spirv-cross and clang-format give: one statement on a line, and a
//! space on each side of a binary operator.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Glsl,
    Cuda,
}

pub struct Source<'a> {
    pub language: Language,
    pub lines: Vec<&'a str>,
    /// The lines inside functions.
    pub body: Vec<BodyLine>,
    /// The declared type of each local variable.
    types: BTreeMap<&'a str, &'a str>,
    /// Arrays that are private or shared, and so are not outputs.
    scratch: BTreeSet<&'a str>,
    /// The conditions of spirv-cross's `for (;;)` loops.
    loop_conditions: BTreeSet<&'a str>,
    /// Every variable on which the end of some loop depends.
    loop_control: BTreeSet<&'a str>,
}

#[derive(Clone, Copy)]
pub struct BodyLine {
    /// Its position in [`Source::lines`].
    pub index: usize,
    pub is_in_void_function: bool,
    pub is_first: bool,
}

/// A line of the form `[if (…)] [TYPE] TARGET OPERATOR VALUE;`.
pub struct Assignment<'a> {
    pub declared_type: Option<&'a str>,
    pub target: &'a str,
    pub operator: &'a str,
    pub value: &'a str,
    /// Where the value is in the line.
    pub value_span: Range<usize>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str, language: Language) -> Self {
        let lines: Vec<_> = text.lines().collect();
        let mut source = Self {
            language,
            body: function_bodies(&lines),
            lines,
            types: BTreeMap::new(),
            scratch: BTreeSet::new(),
            loop_conditions: BTreeSet::new(),
            loop_control: BTreeSet::new(),
        };
        source.find_declarations();
        source.find_loop_control();
        source
    }

    pub fn type_of(&self, variable: &str) -> Option<&'a str> {
        self.types.get(variable).copied()
    }

    pub fn is_store(&self, assignment: &Assignment) -> bool {
        assignment.target.contains('[') && !self.scratch.contains(root(assignment.target))
    }

    pub fn is_loop_condition(&self, variable: &str) -> bool {
        self.loop_conditions.contains(variable)
    }

    pub fn controls_a_loop(&self, variable: &str) -> bool {
        self.loop_control.contains(root(variable))
    }

    /// The whole text, with these lines replaced.
    pub fn with_lines(&self, replaced: &BTreeMap<usize, String>) -> String {
        let mut text = String::new();
        for (index, line) in self.lines.iter().enumerate() {
            text.push_str(replaced.get(&index).map_or(line, String::as_str));
            text.push('\n');
        }
        text
    }

    fn find_declarations(&mut self) {
        for line in &self.lines {
            let Some((declared_type, name)) = declaration(line) else { continue };
            if name.contains('[') && !name.contains("[]") {
                self.scratch.insert(root(name));
            } else {
                self.types.insert(root(name), declared_type);
            }
        }
    }

    fn find_loop_control(&mut self) {
        let mut awaits_condition = false;
        for line in self.body.iter().map(|line| self.lines[line.index]) {
            if line.trim() == "for (;;)" {
                awaits_condition = true;
            } else if let Some(header) = header(line, "for").or(header(line, "while")) {
                self.loop_control.extend(identifiers(&line[header]));
            } else if let Some(condition) = header(line, "if").filter(|_| awaits_condition) {
                self.loop_conditions.extend(identifiers(&line[condition]));
                awaits_condition = false;
            }
        }
        self.loop_control.extend(&self.loop_conditions);

        let lines = self.body.iter().map(|line| self.lines[line.index]);
        let assignments: Vec<_> = lines.filter_map(assignment).collect();
        loop {
            let known = self.loop_control.len();
            for assignment in &assignments {
                if self.controls_a_loop(assignment.target) {
                    self.loop_control.extend(identifiers(assignment.value));
                }
            }
            if self.loop_control.len() == known {
                return;
            }
        }
    }
}

fn function_bodies(lines: &[&str]) -> Vec<BodyLine> {
    let mut body = Vec::new();
    let mut depth = 0;
    // The text since the last item at the top level, which ends with the signature.
    let mut signature = String::new();
    let mut is_first = false;
    for (index, line) in lines.iter().enumerate() {
        let line = line.trim();
        if line.starts_with("//") || line.starts_with('#') || line.is_empty() {
            continue;
        }
        if depth == 0 {
            signature.push_str(line);
            is_first = true;
        } else if signature.trim_end_matches([' ', '{']).ends_with(')') {
            let is_in_void_function = signature.contains("void ");
            body.push(BodyLine { index, is_in_void_function, is_first });
            is_first = false;
        }
        depth += line.matches('{').count();
        depth = depth.saturating_sub(line.matches('}').count());
        if depth == 0 && line.ends_with([';', '}']) {
            signature.clear();
        }
    }
    body
}

/// The type and the name that a line declares. An array's name includes its size.
pub fn declaration(line: &str) -> Option<(&str, &str)> {
    let mut line = line.trim();
    for qualifier in ["const ", "shared ", "__shared__ "] {
        line = line.strip_prefix(qualifier).unwrap_or(line);
    }
    let (declared_type, rest) = line.split_once(' ')?;
    let name = rest.split([' ', ';']).next()?;
    let is_keyword = ["return", "else"].contains(&declared_type);
    let is_declaration = is_identifier(declared_type) && !is_keyword && !root(name).is_empty();
    is_declaration.then_some((declared_type, name))
}

pub fn assignment(line: &str) -> Option<Assignment<'_>> {
    let start = statement_start(line);
    let statement = line[start..].strip_suffix(';')?;
    let operators = [" = ", " += ", " -= ", " *= ", " /= ", " |= ", " ^= "];
    let found = operators.iter().filter_map(|operator| Some((statement.find(operator)?, operator)));
    let (at, operator) = found.min()?;
    let declared = declaration(statement);
    let value_span = start + at + operator.len()..start + statement.len();
    Some(Assignment {
        declared_type: declared.map(|(declared_type, _)| declared_type),
        target: declared.map_or(&statement[..at], |(_, name)| name),
        operator: operator.trim(),
        value: &line[value_span.clone()],
        value_span,
    })
}

/// What is between the brackets, if the line starts with `KEYWORD (`.
pub fn header(line: &str, keyword: &str) -> Option<Range<usize>> {
    let rest = line.trim_start().strip_prefix(keyword)?.strip_prefix(" (")?;
    let start = line.len() - rest.len();
    Some(start..closing_bracket(line, start)?)
}

/// Where the statement begins, after any `if (…)` or `for (…)` on its line.
pub fn statement_start(line: &str) -> usize {
    let header = header(line, "if").or(header(line, "for"));
    let rest = &line[header.map_or(0, |header| header.end + 1)..];
    line.len() - rest.trim_start().len()
}

/// The position of the bracket that closes the one just before `start`.
pub fn closing_bracket(line: &str, start: usize) -> Option<usize> {
    let end = scan_forward(line, start, &[]);
    (end < line.len()).then_some(end)
}

/// The span of each call of a function, with its arguments.
pub fn calls<'a>(line: &'a str, function: &str) -> Vec<(Range<usize>, Vec<&'a str>)> {
    let mut calls = Vec::new();
    for (start, opening) in line.match_indices(&format!("{function}(")) {
        if line[..start].ends_with(is_identifier_character) {
            continue;
        }
        let mut arguments = Vec::new();
        let mut at = start + opening.len();
        while at < line.len() {
            let end = scan_forward(line, at, b",");
            arguments.push(line[at..end].trim());
            at = end + 1;
            if line[end..].starts_with(')') {
                calls.push((start..at, arguments));
                break;
            }
        }
    }
    calls
}

/// The end of the operand at `start`. With `is_term`, that goes on through products.
pub fn operand_end(line: &str, start: usize, is_term: bool) -> usize {
    let end = scan_forward(line, start, b" ,;");
    if is_term && PRODUCTS.iter().any(|operator| line[end..].starts_with(operator)) {
        return operand_end(line, end + " * ".len(), true);
    }
    end
}

/// Like [`operand_end`], for the start of the operand that ends at `end`.
pub fn operand_start(line: &str, end: usize, is_term: bool) -> usize {
    let mut depth = 0;
    let mut start = end;
    for byte in line[..end].bytes().rev() {
        match byte {
            b'(' | b'[' | b' ' if depth == 0 => break,
            b'(' | b'[' => depth -= 1,
            b')' | b']' => depth += 1,
            _ => {}
        }
        start -= 1;
    }
    if is_term && PRODUCTS.iter().any(|operator| line[..start].ends_with(operator)) {
        return operand_start(line, start - " * ".len(), true);
    }
    start
}

const PRODUCTS: [&str; 3] = [" * ", " / ", " % "];

/// The first of `stops` outside brackets, or the first bracket that closes an earlier one.
fn scan_forward(line: &str, start: usize, stops: &[u8]) -> usize {
    let mut depth = 0;
    for (at, byte) in line.bytes().enumerate().skip(start) {
        match byte {
            b')' | b']' if depth == 0 => return at,
            b')' | b']' => depth -= 1,
            b'(' | b'[' => depth += 1,
            _ if depth == 0 && stops.contains(&byte) => return at,
            _ => {}
        }
    }
    line.len()
}

pub fn splice(line: &str, span: Range<usize>, text: &str) -> String {
    format!("{}{text}{}", &line[..span.start], &line[span.end..])
}

pub fn is_identifier(text: &str) -> bool {
    !text.is_empty() && root(text) == text
}

pub fn is_identifier_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The variable with which an expression starts: `a` in `a.b[c]`.
fn root(expression: &str) -> &str {
    if expression.starts_with(|first: char| first.is_ascii_digit()) {
        return "";
    }
    expression.split(|it| !is_identifier_character(it)).next().unwrap_or_default()
}

/// The variables in an expression, without their members.
fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let paths = text.split(|it| !is_identifier_character(it) && it != '.');
    paths.map(root).filter(|name| !name.is_empty())
}
