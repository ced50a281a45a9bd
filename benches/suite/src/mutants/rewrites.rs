//! Correct rewrites of what spirv-cross writes, where each line has at most one operation.

use std::collections::{BTreeMap, BTreeSet};

use super::source::{Source, assignment, calls, is_identifier, splice};
use super::subject::Rewrite;

/// Returns a new value for the assignment on a line, if the rule applies there.
type Rule = fn(&Source, usize) -> Option<String>;

const RULES: [(&str, Rule); 5] = [
    ("commuted", commuted),
    ("fused", fused),
    ("unfused", unfused),
    ("reciprocal", reciprocal),
    ("exp2", exp2),
];

/// The unedited text, and each rule at all of its sites among the `reached` lines, if it has any.
pub fn mechanical(source: &Source, reached: &BTreeSet<usize>) -> Vec<Rewrite> {
    let rewrite = |name, replaced: &_| Rewrite::new(name, "comp", source.with_lines(replaced));
    let mut rewrites = vec![rewrite("unedited", &BTreeMap::new())];
    for (name, rule) in RULES {
        let mut replaced = BTreeMap::new();
        for &index in reached {
            let line = source.lines[index];
            if let (Some(assignment), Some(value)) = (assignment(line), rule(source, index)) {
                replaced.insert(index, splice(line, assignment.value_span, &value));
            }
        }
        if !replaced.is_empty() {
            rewrites.push(rewrite(name, &replaced));
        }
    }
    rewrites
}

/// The operands, if the line assigns `LEFT OPERATOR RIGHT` and nothing more.
fn binary<'a>(line: &'a str, operator: &str) -> Option<(&'a str, &'a str)> {
    let (left, right) = assignment(line)?.value.split_once(operator)?;
    (!left.contains(' ') && !right.contains(' ')).then_some((left, right))
}

/// The type that the line declares, if that is floating point.
fn float_type(line: &str) -> Option<&str> {
    let floats = ["float", "vec2", "vec4", "float16_t", "f16vec4"];
    assignment(line)?.declared_type.filter(|declared| floats.contains(declared))
}

fn commuted(source: &Source, index: usize) -> Option<String> {
    let line = source.lines[index];
    if let Some((left, right)) = binary(line, " + ") {
        return Some(format!("{right} + {left}"));
    }
    let (left, right) = binary(line, " * ")?;
    let is_matrix = |operand| source.type_of(operand).unwrap_or(operand).contains("mat");
    (!is_matrix(left) && !is_matrix(right)).then(|| format!("{right} * {left}"))
}

/// Fuses a product with the sum on the next line that uses it.
fn fused(source: &Source, index: usize) -> Option<String> {
    let previous = source.lines[index.checked_sub(1)?];
    let (a, b) = binary(previous, " * ")?;
    let (left, right) = binary(source.lines[index], " + ")?;
    let product = assignment(previous)?.target;
    let addend = if left == product { right } else { left };
    let sum_type = float_type(source.lines[index])?;
    let has_that_type = |it: &&str| is_identifier(it) && source.type_of(it) == Some(sum_type);
    let applies = [left, right].contains(&product) && [a, b, addend].iter().all(has_that_type);
    applies.then(|| format!("fma({a}, {b}, {addend})"))
}

fn unfused(source: &Source, index: usize) -> Option<String> {
    let value = assignment(source.lines[index])?.value;
    let (span, arguments) = calls(value, "fma").into_iter().next()?;
    let [a, b, c] = arguments[..] else { return None };
    Some(splice(value, span, &format!("(({a}) * ({b}) + ({c}))")))
}

fn reciprocal(source: &Source, index: usize) -> Option<String> {
    let line = source.lines[index];
    let (dividend, divisor) = binary(line, " / ")?;
    Some(format!("{dividend} * ({}(1.0) / {divisor})", float_type(line)?))
}

fn exp2(source: &Source, index: usize) -> Option<String> {
    let line = source.lines[index];
    let value = assignment(line)?.value;
    let (span, arguments) = calls(value, "exp").into_iter().next()?;
    let power = format!("exp2(({}) * {}(1.44269504))", arguments.first()?, float_type(line)?);
    Some(splice(value, span, &power))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutants::source::Language;

    #[test]
    fn each_rule_changes_only_what_keeps_the_function() {
        let text = "void main()\n{\nmat4 m = n;\nvec4 a = b * m;\nvec4 c = a * a;\n\
                    vec4 d = a + c;\nuint e = f / g;\nfloat h = i / j;\n}\n";
        let source = Source::new(text, Language::Glsl);
        let rewrites = mechanical(&source, &BTreeSet::from_iter(2..8));
        let changes = rewrites.iter().map(|rewrite| {
            let lines = rewrite.text.lines().filter(|line| !text.contains(line));
            (rewrite.name.as_str(), Vec::from_iter(lines))
        });
        let expected = [
            ("unedited", vec![]),
            ("commuted", vec!["vec4 d = c + a;"]),
            ("fused", vec!["vec4 d = fma(a, a, a);"]),
            ("reciprocal", vec!["float h = i * (float(1.0) / j);"]),
        ];
        assert_eq!(Vec::from_iter(changes), expected);
    }
}
