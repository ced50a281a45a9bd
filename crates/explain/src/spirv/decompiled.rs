//! Finds each instruction's line in the GLSL that spirv-cross has made of a module.
//!
//! That text has no line markers, but it gives each value a variable that is named after its id, as
//! in `float _650 = …`. An instruction without a value is found by searching on from the last one
//! that has one.

use foldhash::HashMap;
use gpulap_spirv::analysis::{Outline, Work};

/// An instruction is looked for within this many lines of the one before it.
const SEARCHED_LINES: usize = 8;

/// Returns each instruction's line, from 1.
pub(super) fn lines(outline: &Outline, text: &str) -> Vec<Option<u32>> {
    let lines: Vec<&str> = text.lines().collect();
    let mut definitions = HashMap::default();
    for (index, line) in lines.iter().enumerate() {
        if let Some(id) = assigned_id(line) {
            definitions.entry(id).or_insert(index);
        }
    }
    let defined_at =
        |position: usize| definitions.get(&outline.statements[position].result?).copied();
    let mut found = vec![None; outline.statements.len()];
    let mut current = None;
    for block in &outline.blocks {
        // A phi is assigned where its block is entered from, so only real work places a block.
        let works = |&position: &usize| outline.statements[position].weight > 0;
        current = block.positions.clone().filter(works).find_map(defined_at).or(current);
        for position in block.positions.clone() {
            let statement = &outline.statements[position];
            let search = |matches: fn(&str) -> bool| {
                let first = current?;
                (first..lines.len().min(first + SEARCHED_LINES))
                    .find(|&index| matches(lines[index].trim_start()))
            };
            let own = match statement.work {
                _ if statement.weight == 0 => None,
                Work::Barrier => search(|line| {
                    line.starts_with("barrier(") || line.starts_with("controlBarrier(")
                }),
                Work::Branch => search(|line| {
                    ["if (", "for (", "while (", "switch (", "} while ("]
                        .iter()
                        .any(|it| line.starts_with(it))
                }),
                Work::Access if statement.result.is_none() => search(|line| {
                    assigned_id(line).is_none() && line.contains("] =") || line.contains("Store(")
                }),
                _ => defined_at(position),
            };
            current = own.or(current);
            found[position] = current.map(|index| index as u32 + 1);
        }
    }
    found
}

/// The id of the value that a line such as `uint _44 = x;` assigns.
fn assigned_id(line: &str) -> Option<u32> {
    line.split_once(" = ")?.0.rsplit(' ').next()?.strip_prefix('_')?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_numbered_variable_gives_an_id() {
        let lines = [
            "    uint _44 = _12.x[_40];",
            "  _7 = 1;",
            "_12.x[_40] = _44;",
            "sum = _3;",
            "for (;;)",
        ];
        assert_eq!(lines.map(assigned_id), [Some(44), Some(7), None, None, None]);
    }
}
