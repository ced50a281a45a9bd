//! The rules that break a kernel, each by changing one line.
//!
//! No rule can make a loop endless, since a GPU cannot always be stopped: what the end of a loop
//! depends on is only changed by [`loop_bounds`].

use std::collections::BTreeMap;

use super::source::{
    BodyLine, Language, Source, assignment, calls, closing_bracket, declaration, header,
    is_identifier_character, operand_end, operand_start, splice, statement_start,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    OffByOne,
    DroppedTerm,
    SwappedOperand,
    WrongOperation,
    MissingBarrier,
    MissingAtomic,
    MissingGuard,
    LowerPrecision,
    EarlyExit,
    ConstantOutput,
    StaleOutput,
}

#[derive(Clone, Debug)]
pub struct Mutation {
    pub operator: Operator,
    /// The position of the line, from 0.
    pub index: usize,
    pub before: String,
    pub after: String,
}

/// A line that a rule can mutate.
struct Site<'a> {
    source: &'a Source<'a>,
    body_line: BodyLine,
    line: &'a str,
    /// The offset from which expressions may be changed, which is after any loop header.
    start: usize,
}

type Rule = fn(&Site) -> Vec<String>;

const RULES: [(Operator, Rule); 11] = [
    (Operator::OffByOne, off_by_one),
    (Operator::DroppedTerm, dropped_term),
    (Operator::SwappedOperand, swapped_operand),
    (Operator::WrongOperation, wrong_operation),
    (Operator::MissingBarrier, missing_barrier),
    (Operator::MissingAtomic, missing_atomic),
    (Operator::MissingGuard, missing_guard),
    (Operator::LowerPrecision, lower_precision),
    (Operator::EarlyExit, early_exit),
    (Operator::ConstantOutput, constant_output),
    (Operator::StaleOutput, stale_output),
];

impl Operator {
    pub fn name(self) -> &'static str {
        match self {
            Self::OffByOne => "off by one",
            Self::DroppedTerm => "dropped term",
            Self::SwappedOperand => "swapped operand",
            Self::WrongOperation => "wrong operation",
            Self::MissingBarrier => "missing barrier",
            Self::MissingAtomic => "missing atomic",
            Self::MissingGuard => "missing guard",
            Self::LowerPrecision => "lower precision",
            Self::EarlyExit => "early exit",
            Self::ConstantOutput => "constant output",
            Self::StaleOutput => "stale output",
        }
    }
}

impl Mutation {
    pub fn apply(&self, source: &Source) -> String {
        let text = source.with_lines(&BTreeMap::from([(self.index, self.after.clone())]));
        if self.operator == Operator::StaleOutput { text.replace("writeonly ", "") } else { text }
    }
}

/// Applies every rule at every site that it matches.
pub fn all(source: &Source) -> Vec<Mutation> {
    let mut mutations = Vec::new();
    for &body_line in &source.body {
        let line = source.lines[body_line.index];
        let mut edits = loop_bounds(source, line);
        if !steers_a_loop(source, line) {
            let start = header(line, "for").map_or(0, |header| header.end);
            let site = Site { source, body_line, line, start };
            for (operator, rule) in RULES {
                edits.extend(rule(&site).into_iter().map(|after| (operator, after)));
            }
        } else if body_line.is_first {
            let site = Site { source, body_line, line, start: line.len() };
            edits.extend(early_exit(&site).into_iter().map(|after| (Operator::EarlyExit, after)));
        }
        edits.sort();
        edits.dedup();
        for (operator, after) in edits.into_iter().filter(|(_, after)| after != line) {
            mutations.push(Mutation {
                operator,
                index: body_line.index,
                before: line.into(),
                after,
            });
        }
    }
    mutations
}

/// Takes a seeded sample. Two of each operator come first, so that rare operators are included.
pub fn sample(mut mutations: Vec<Mutation>, count: usize, seed: u64) -> Vec<Mutation> {
    fastrand::Rng::with_seed(seed).shuffle(&mut mutations);
    let mut seen = BTreeMap::new();
    let mut ranked = Vec::new();
    for mutation in mutations {
        let earlier = seen.entry(mutation.operator).or_insert(0);
        ranked.push((usize::min(*earlier, 2), mutation));
        *earlier += 1;
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut sample: Vec<_> = ranked.into_iter().take(count).map(|(_, mutation)| mutation).collect();
    sample.sort_by_key(|mutation| mutation.index);
    sample
}

fn steers_a_loop(source: &Source, line: &str) -> bool {
    let is_exit = header(line, "if").is_some_and(|it| source.is_loop_condition(&line[it]));
    let is_update = assignment(line).is_some_and(|it| source.controls_a_loop(it.target));
    is_exit || is_update || line.contains("while")
}

/// One iteration more or fewer, or half as many, for a loop that counts up.
fn loop_bounds(source: &Source, line: &str) -> Vec<(Operator, String)> {
    let condition = match assignment(line) {
        Some(assignment) if source.is_loop_condition(assignment.target) => assignment.value_span,
        _ => header(line, "for").unwrap_or_default(),
    };
    let Some(offset) = line[condition.clone()].find(" < ") else { return Vec::new() };
    let comparison = condition.start + offset..condition.start + offset + " < ".len();
    let bound = comparison.end..operand_end(line, comparison.end, true);
    let half = format!("({}) / 2", &line[bound.clone()]);
    vec![
        (Operator::OffByOne, splice(line, comparison.clone(), " <= ")),
        (Operator::OffByOne, splice(line, comparison, " + 1 < ")),
        (Operator::EarlyExit, splice(line, bound, &half)),
    ]
}

impl Site<'_> {
    fn find(&self, text: &str) -> Vec<usize> {
        let found = self.line.match_indices(text).map(|(at, _)| at);
        found.filter(|&at| at >= self.start).collect()
    }

    /// The line with each occurrence of a pair's first text, in turn, replaced by its second.
    fn replace_each(&self, pairs: &[(&str, &str)]) -> Vec<String> {
        let mut edits = Vec::new();
        for (old, new) in pairs {
            for at in self.find(old) {
                let end = at + old.len();
                let is_inside_a_word = old.ends_with(is_identifier_character)
                    && self.line[end..].starts_with(is_identifier_character);
                if !is_inside_a_word {
                    edits.push(splice(self.line, at..end, new));
                }
            }
        }
        edits
    }

    /// The line with each call of a function, in turn, replaced by what `edit` makes of it.
    fn replace_calls(&self, names: &[&str], edit: fn(&[&str]) -> Option<String>) -> Vec<String> {
        let calls = names.iter().flat_map(|name| calls(self.line, name));
        let calls = calls.filter(|(span, _)| span.start >= self.start);
        let edit =
            |(span, arguments): (_, Vec<_>)| Some(splice(self.line, span, &edit(&arguments)?));
        calls.filter_map(edit).collect()
    }
}

const MULTIPLY_ADDS: &[&str] = &["fma", "fmaf"];
const EXTREMES: &[&str] = &["max", "min", "fmaxf", "fminf"];

fn off_by_one(site: &Site) -> Vec<String> {
    let comparisons = [(" < ", " <= "), (" <= ", " < "), (" > ", " >= "), (" >= ", " > ")];
    let mut edits = site.replace_each(&comparisons);
    if declaration(site.line).is_some_and(|(_, name)| name.contains('[')) {
        return edits;
    }
    for opening in site.find("[") {
        if let Some(end) = closing_bracket(site.line, opening + 1) {
            edits.push(splice(site.line, end..end, " + 1"));
        }
    }
    edits
}

fn dropped_term(site: &Site) -> Vec<String> {
    let mut edits = site.replace_each(&[(" += ", " = ")]);
    for (operator, is_term) in [(" + ", true), (" - ", true), (" * ", false), (" / ", false)] {
        for at in site.find(operator) {
            let end = operand_end(site.line, at + operator.len(), is_term);
            edits.push(splice(site.line, at..end, ""));
        }
    }
    edits.extend(site.replace_calls(MULTIPLY_ADDS, |it| Some(format!("({})", it.get(2)?))));
    edits.extend(site.replace_calls(EXTREMES, |it| Some(format!("({})", it.first()?))));
    edits
}

fn swapped_operand(site: &Site) -> Vec<String> {
    let line = site.line;
    let mut edits = site.replace_each(&[(".x", ".y"), (".y", ".x"), (".z", ".y"), (".w", ".z")]);
    for (operator, is_term) in [(" - ", true), (" / ", false), (" % ", false), (" : ", true)] {
        for at in site.find(operator) {
            let start = operand_start(line, at, is_term);
            let end = operand_end(line, at + operator.len(), is_term);
            // In `a - b - c`, the last two commute.
            if !line[..start].ends_with(operator) {
                let left = &line[start..at];
                let right = &line[at + operator.len()..end];
                edits.push(splice(line, start..end, &format!("{right}{operator}{left}")));
            }
        }
    }
    edits.extend(site.replace_calls(MULTIPLY_ADDS, |arguments| {
        let [a, b, c] = arguments else { return None };
        Some(format!("(({a}) * ({c}) + ({b}))"))
    }));
    edits
}

fn wrong_operation(site: &Site) -> Vec<String> {
    site.replace_each(&[
        (" + ", " - "),
        (" - ", " + "),
        (" += ", " -= "),
        (" && ", " || "),
        (" || ", " && "),
        (" max(", " min("),
        (" min(", " max("),
        (" fmaxf(", " fminf("),
    ])
}

fn missing_barrier(site: &Site) -> Vec<String> {
    site.replace_each(&[(" barrier();", " ;"), (" __syncthreads();", " ;")])
}

fn missing_atomic(site: &Site) -> Vec<String> {
    let mut edits = site.replace_calls(&["atomicAdd"], |arguments| {
        let [target, value] = arguments else { return None };
        Some(format!("{} += {value}", target.trim_start_matches('&')))
    });
    edits.extend(site.replace_calls(&["atomicMax"], |arguments| {
        let [target, value] = arguments else { return None };
        let target = target.trim_start_matches('&');
        Some(format!("{target} = max({target}, {value})"))
    }));
    edits
}

fn missing_guard(site: &Site) -> Vec<String> {
    let Some(condition) = header(site.line, "if") else { return Vec::new() };
    // spirv-cross puts the brace and the statement on separate lines.
    let following = site.source.lines[site.body_line.index + 1..].iter().map(|line| line.trim());
    let mut guarded = [&site.line[statement_start(site.line)..]].into_iter().chain(following);
    let statement = guarded.find(|text| !["", "{"].contains(text)).unwrap_or_default();
    let leaves = ["return;", "continue;", "break;"].contains(&statement);
    vec![splice(site.line, condition, if leaves { "false" } else { "true" })]
}

/// Rounds a value as for `f16`, or for `bf16` in a kernel that has `f16` already.
fn lower_precision(site: &Site) -> Vec<String> {
    let Some(assignment) = assignment(site.line) else { return Vec::new() };
    let declared_type = assignment.declared_type.or(site.source.type_of(assignment.target));
    let is_float = matches!(declared_type, Some("float" | "vec2" | "vec4"));
    let is_literal = assignment.value.trim_end_matches('f').parse::<f64>().is_ok();
    if !is_float || is_literal {
        return Vec::new();
    }
    let has_halves = site.source.lines.iter().any(|line| line.contains("float16_t"));
    let rounding = if has_halves { "+ 0x8000u) & 0xffff0000u" } else { "+ 0x1000u) & 0xffffe000u" };
    let (to_float, to_bits) = match site.source.language {
        Language::Glsl => ("uintBitsToFloat", "floatBitsToUint"),
        Language::Cuda => ("__uint_as_float", "__float_as_uint"),
    };
    let rounded = format!("{to_float}(({to_bits}({}) {rounding})", assignment.value);
    vec![splice(site.line, assignment.value_span, &rounded)]
}

/// Makes the last workgroup or all of them return at once, or one invocation just before a store.
fn early_exit(site: &Site) -> Vec<String> {
    let (last_group, first_invocation) = match site.source.language {
        Language::Glsl => {
            ("gl_WorkGroupID.x == gl_NumWorkGroups.x - 1u", "gl_GlobalInvocationID == uvec3(0u)")
        }
        Language::Cuda => (
            "blockIdx.x == gridDim.x - 1",
            "blockIdx.x + blockIdx.y + threadIdx.x + threadIdx.y == 0",
        ),
    };
    let mut conditions = Vec::new();
    if site.body_line.is_first {
        conditions.extend(["true", last_group]);
    }
    if assignment(site.line).is_some_and(|it| site.source.is_store(&it)) {
        conditions.push(first_invocation);
    }
    if !site.body_line.is_in_void_function {
        return Vec::new();
    }
    let exit = |condition| format!("    if ({condition}) return; {}", site.line.trim_start());
    conditions.into_iter().map(exit).collect()
}

fn constant_output(site: &Site) -> Vec<String> {
    let Some(store) = assignment(site.line).filter(|it| site.source.is_store(it)) else {
        return Vec::new();
    };
    // GLSL converts an integer to `float` implicitly, but not to a vector or to `float16_t`.
    let constructor = ["vec4", "float16_t"].into_iter().find(|it| store.value.starts_with(it));
    let stored_type = constructor.or(site.source.type_of(store.value));
    let constant = |number: &str| match stored_type {
        Some(stored_type) => format!("{stored_type}({number})"),
        None => number.to_owned(),
    };
    ["0", "1"].map(|it| splice(site.line, store.value_span.clone(), &constant(it))).into()
}

/// Makes a store rely on its output being zero: it accumulates, or skips non-zero outputs.
fn stale_output(site: &Site) -> Vec<String> {
    let Some(store) = assignment(site.line) else { return Vec::new() };
    if !site.source.is_store(&store) || store.operator != "=" {
        return Vec::new();
    }
    let start = statement_start(site.line);
    let is_zero = format!("if ({0} == {0} - {0}) ", store.target);
    let adding = format!("{} += ", store.target);
    vec![
        splice(site.line, start..store.value_span.start, &adding),
        splice(site.line, start..start, &is_zero),
    ]
}

#[cfg(test)]
mod tests;
