//! Finds each instruction's line in the GLSL that spirv-cross has made of a module.
//!
//! That text has no line markers, but it gives each value a variable that is named after its id, as
//! in `float _650 = …`. An instruction without a value is found by searching on from the last one
//! that has one, or back from the first in its block.

use foldhash::{HashMap, HashSet};
use gpulap_spirv::analysis::{Outline, Statement, Work};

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
    let mut taken = HashSet::default();
    let mut search = |position: usize, indices: &mut dyn Iterator<Item = usize>| {
        let statement = &outline.statements[position];
        indices
            .take(SEARCHED_LINES)
            .find(|&index| may_state(lines[index].trim_start(), statement) && taken.insert(index))
    };
    let mut current = None;
    for block in &outline.blocks {
        // A phi is assigned where its block is entered from, so only real work places a block.
        let works = |&position: &usize| outline.statements[position].weight > 0;
        let working: Vec<usize> = block.positions.clone().filter(works).collect();
        let mut own: Vec<Option<usize>> = working.iter().map(|&it| defined_at(it)).collect();
        if let Some((first, mut line)) =
            own.iter().enumerate().find_map(|(at, &it)| Some((at, it?)))
        {
            for at in (0..first).rev() {
                line = search(working[at], &mut (0..line).rev()).unwrap_or(line);
                own[at] = Some(line);
            }
            current = Some(line);
        }
        for position in block.positions.clone() {
            if let Ok(at) = working.binary_search(&position) {
                let after = || search(position, &mut (current?..lines.len()));
                current = own[at].or_else(after).or(current);
            }
            found[position] = current.map(|index| index as u32 + 1);
        }
    }
    found
}

/// Whether a line has the form of an instruction that defines no value.
fn may_state(line: &str, statement: &Statement) -> bool {
    let begins_with = |forms: &[&str]| forms.iter().any(|form| line.starts_with(form));
    match statement.work {
        Work::Barrier => begins_with(&["barrier(", "controlBarrier("]),
        Work::Branch => begins_with(&["if (", "for (", "while (", "switch (", "} while ("]),
        Work::Access if statement.result.is_none() => {
            let target = line.split_once(" = ").map_or("", |(target, _)| target);
            target.contains(['[', '.']) || line.contains("Store(")
        }
        _ => false,
    }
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
