//! Finds loads whose address follows from what they loaded in the last iteration of their loop.
//!
//! Unlike the analysis that keeps what-ifs safe, this one errs towards finding too little.

use foldhash::{HashMap, HashSet};
use spirv::Op;

use super::Analysis;
use crate::module::Id;

impl Analysis<'_> {
    /// Those of these sites that are such loads. An invocation can have only one of each in flight.
    pub fn chained_loads(&self, sites: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut walker =
            Walker { analysis: self, definitions: HashMap::default(), stores: HashMap::default() };
        for (position, instruction) in self.code.iter().enumerate() {
            if let Some(result) = self.outline.statements[position].result {
                walker.definitions.insert(result, position);
            } else if let (Some(Op::Store), &[pointer, value, ..]) =
                (instruction.op(), instruction.operands())
            {
                walker.stores.entry(pointer).or_default().push((position, value));
            }
        }
        let is_chained =
            |&site: &usize| walker.feeds_itself(self.outline.sites[site].site.position);
        sites.into_iter().filter(is_chained).collect()
    }
}

struct Walker<'a> {
    analysis: &'a Analysis<'a>,
    /// The position that defines each value.
    definitions: HashMap<Id, usize>,
    /// By pointer, the position and the value of each store.
    stores: HashMap<Id, Vec<(usize, Id)>>,
}

impl Walker<'_> {
    fn feeds_itself(&self, load: usize) -> bool {
        let outline = &self.analysis.outline;
        let Some(own_loop) = outline.loop_of(load) else { return false };
        let is_inside =
            |position| outline.enclosing_loops(outline.loop_of(position)).any(|it| it == own_loop);
        let mut seen = HashSet::default();
        let mut pending = self.inputs(load, is_inside);
        while let Some(value) = pending.pop() {
            match self.definitions.get(&value) {
                Some(&position) if position == load => return true,
                Some(&position) if is_inside(position) && seen.insert(position) => {
                    pending.extend(self.inputs(position, is_inside));
                }
                _ => {}
            }
        }
        false
    }

    /// The values that an instruction must wait for. A variable is followed only if the loop assigns
    /// it in one place, since otherwise the order of the assignments would matter.
    fn inputs(&self, position: usize, is_inside: impl Fn(usize) -> bool) -> Vec<Id> {
        let instruction = self.analysis.code[position];
        match (instruction.op(), instruction.operands()) {
            (Some(Op::Load), &[_, _, pointer, ..]) => {
                let stores = self.stores.get(&pointer).into_iter().flatten();
                let stores: Vec<_> = stores.filter(|(position, _)| is_inside(*position)).collect();
                match stores[..] {
                    [&(_, value)] => vec![pointer, value],
                    _ => vec![pointer],
                }
            }
            (Some(Op::CompositeExtract), &[_, _, composite, ..]) => vec![composite],
            (Some(Op::ExtInst), _) => instruction.operands_from(4).into(),
            // These may have literals, which could be taken for ids.
            (Some(Op::Variable), _) => Vec::new(),
            _ if instruction.possible_pointers().is_empty() => Vec::new(),
            _ => instruction.operands_from(2).into(),
        }
    }
}
