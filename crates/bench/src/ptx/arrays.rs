//! Finds a module's arrays in shared memory, and the registers that point into them.

use std::collections::HashMap;

use super::syntax::Statement;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SharedArray {
    pub symbol: String,
    /// `None` if the launch sets its size.
    pub bytes: Option<u32>,
}

impl SharedArray {
    /// Parses a declaration such as `.shared .align 4 .b8 tile[1024];`.
    pub(super) fn declared_by(statement: Statement<'_>) -> Option<Self> {
        let mut words = statement.rest.split_whitespace().rev();
        let (symbol, length) = words.next()?.strip_suffix("];")?.split_once('[')?;
        let bits: u32 = words.next()?.get(2..)?.parse().ok()?;
        let bytes = match length {
            "" => None,
            length => Some(length.parse::<u32>().ok()?.checked_mul(bits / 8)?),
        };
        let is_shared = statement.declares(".shared") && !statement.rest.contains(" .v");
        is_shared.then(|| Self { symbol: symbol.into(), bytes })
    }
}

/// Whether a register's value is derived from the address of a shared array.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Unrelated,
    /// It is the address of the one with this position, plus some number.
    Array(usize),
    Mixed,
}

/// The origin of each array's symbol and of each register of one function, whatever path it takes.
pub(super) fn origins<'a>(
    function: &[Statement<'a>],
    arrays: &'a [SharedArray],
) -> HashMap<&'a str, Origin> {
    let symbols = arrays.iter().enumerate();
    let mut origins = HashMap::from_iter(symbols.map(|(at, it)| (&*it.symbol, Origin::Array(at))));
    let instructions = function.iter().filter(|statement| statement.is_instruction());
    let instructions: Vec<_> = instructions.map(|it| (it.operation(), it.operands())).collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (operation, (results, sources)) in &instructions {
            let origin_of = |name| origins.get(name).copied().unwrap_or(Origin::Unrelated);
            let origin = result_of(operation, &Vec::from_iter(sources.iter().map(origin_of)));
            for result in results {
                let known = origins.insert(result, origin);
                if known.is_some_and(|known| known != origin) {
                    origins.insert(result, Origin::Mixed);
                }
                has_changed |= known != origins.get(result).copied();
            }
        }
    }
    origins
}

fn result_of(operation: &str, sources: &[Origin]) -> Origin {
    use Origin::{Mixed, Unrelated};
    match (operation, sources) {
        _ if sources.iter().all(|&source| source == Unrelated) => Unrelated,
        ("mov" | "cvt", &[origin])
        | ("add" | "sub", &[origin, Unrelated])
        | ("add", &[Unrelated, origin])
        | ("mad", &[Unrelated, Unrelated, origin]) => origin,
        ("selp", &[origin, other, _]) if origin == other => origin,
        _ => Mixed,
    }
}
