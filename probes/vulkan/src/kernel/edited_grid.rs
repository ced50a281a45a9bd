//! The grid of an edit that needs another than the program's.

use std::sync::{Once, OnceLock};

use gpulap_capture::variables::{GRID_AXES, of_grid, of_pushed, of_specialization, of_workgroup};
use gpulap_capture::{GridExpression, SpirvEdit};
use gpulap_spirv::reflect::Reflection;
use gpulap_spirv::{EntryPoint, Specialization};
use gpulap_vulkan_timing::Grid;

use super::replace::note;
use crate::capture::Runnable;

pub struct EditedGrid {
    expression: GridExpression,
    /// The variables that it mentions, and that are the same for every dispatch.
    fixed: Vec<(String, u64)>,
    /// The name and offset of each push constant that it mentions.
    pushed: Vec<(String, usize)>,
    /// What the program must have on each axis that the expression does not follow.
    required: [Option<u32>; 3],
    number: usize,
    complaint: Once,
    /// The program's own kernel, for a dispatch that the expression does not cover, and the edit.
    pub kernels: OnceLock<[Runnable; 2]>,
}

impl EditedGrid {
    /// `entries` are the program's kernel and the edit. The result is leaked, so that a command
    /// buffer can copy it with the rest of what is bound.
    pub(super) fn new(
        number: usize,
        plan: &SpirvEdit,
        entries: [&EntryPoint<'_>; 2],
        specialization: &[Specialization],
        edit: &Reflection,
    ) -> Result<Option<&'static Self>, String> {
        let Some(expression) = &plan.groups else { return Ok(None) };
        let expression: GridExpression = expression.parse()?;
        let mut pushed = Vec::from_iter(entries.iter().flat_map(|it| it.integer_constants()));
        let declared = entries.iter().flat_map(|it| it.settings()).flat_map(|it| it.constants);
        let declared = Vec::from_iter(declared);
        let mut fixed = Vec::new();
        for Specialization { id, value } in specialization {
            let bits = value.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            fixed.extend(of_specialization(
                declared.iter().map(|it| (it.id, &*it.name)),
                *id,
                bits,
            ));
        }
        fixed.extend(of_workgroup(edit.workgroup_size));
        fixed.extend(plan.variables.iter().cloned());
        fixed.retain(|(name, _)| expression.mentions(name));
        pushed.retain(|(name, _)| expression.mentions(name));
        let known = GRID_AXES.into_iter().chain(pushed.iter().map(|it| &*it.0));
        expression.check_names(&Vec::from_iter(known.chain(fixed.iter().map(|it| &*it.0))))?;
        let required = [0, 1, 2].map(|axis| {
            let own = expression.axes().nth(axis);
            let is_pushed = |own| pushed.iter().any(|it| GridExpression::axis_mentions(own, &it.0));
            let follows = expression.mentions(GRID_AXES[axis]) || own.is_some_and(is_pushed);
            let tried = plan.captured_groups.map(|groups| groups[axis]);
            tried.or(own.is_none().then_some(1)).filter(|_| !follows)
        });
        let grid = Self {
            expression,
            fixed,
            pushed,
            required,
            number,
            complaint: Once::new(),
            kernels: OnceLock::new(),
        };
        Ok(Some(Box::leak(Box::new(grid))))
    }

    /// Where the push constants that it mentions end.
    pub fn constant_bytes(&self) -> u32 {
        self.pushed.iter().map(|(_, offset)| *offset as u32 + 4).max().unwrap_or(0)
    }

    /// Changes a dispatch's grid to the edit's. If that fails, the user is told why, and the result
    /// is the kernels to bind before the dispatch and after it.
    #[cold]
    pub fn apply(&self, grid: &mut Grid, constants: &[u8]) -> Option<[Runnable; 2]> {
        let changed = match grid {
            Grid::Direct { groups, based: false } => {
                self.of(*groups, constants).map(|it| *groups = it)
            }
            _ => Err("it was indirect or had a base".into()),
        };
        let text = format!("a dispatch ran the program's own kernel, because {}", changed.err()?);
        self.complaint.call_once(|| note(self.number, &Err(text)));
        self.kernels.get().copied()
    }

    fn of(&self, groups: [u32; 3], constants: &[u8]) -> Result<[u32; 3], String> {
        // An empty dispatch stays empty, whatever the expression adds.
        if groups.contains(&0) {
            return Ok(groups);
        }
        let differs = |&axis: &usize| self.required[axis].is_some_and(|it| it != groups[axis]);
        if let Some(axis) = (0..3).find(differs) {
            let (name, count) = (GRID_AXES[axis], groups[axis]);
            return Err(format!(
                "{name} was {count}, and groups= does not follow it; write that axis in terms of \
                 {name} or of a push constant"
            ));
        }
        let variables =
            [of_pushed(&self.pushed, constants), of_grid(groups), self.fixed.clone()].concat();
        self.expression.evaluate(&variables)
    }
}
