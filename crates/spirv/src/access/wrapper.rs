//! Defines the new entry point, which calls the old one, and writes the whole module.

use std::mem;

use spirv::{Capability, Op};

use super::emitter::Emitter;
use crate::clock::CLOCK_EXTENSION;
use crate::module::{Id, Instruction};
use crate::preamble::{NewEntryPoint, write_preamble};
use crate::{EntryPoint, Result};

/// The storage class of the log and subgroups need 1.3, which only added to the versions before it.
const MIN_VERSION: u32 = 0x0001_0300;

/// From this version on, an entry point lists every global variable that it uses.
const FULL_INTERFACE_VERSION: (u8, u8) = (1, 4);

/// Defines the new entry point. Call this last, since other code decides which words are preloaded.
pub(crate) fn define<'a>(
    emitter: &mut Emitter<'a>,
    entry: &EntryPoint<'_>,
    before: impl FnOnce(&mut Emitter<'a>),
    after: impl FnOnce(&mut Emitter<'a>),
) -> Id {
    define_with(emitter, |emitter| {
        before(emitter);
        call_original(emitter, entry);
        after(emitter);
    })
}

pub(crate) fn call_original(emitter: &mut Emitter<'_>, entry: &EntryPoint<'_>) {
    let void = emitter.builder.type_id(Op::TypeVoid, &[]);
    emitter.builder.op(Op::FunctionCall, void, &[entry.function]);
}

/// Like [`define`], for any body.
pub(crate) fn define_with<'a>(
    emitter: &mut Emitter<'a>,
    write: impl FnOnce(&mut Emitter<'a>),
) -> Id {
    let earlier_code = mem::take(&mut emitter.builder.code);
    // Using the log even where nothing is checked keeps it among the kernel's parameters.
    emitter.load(0);
    for (word, variable) in emitter.preloaded.clone() {
        let value = emitter.load(word);
        emitter.set(variable, value);
    }
    write(emitter);
    let body = mem::replace(&mut emitter.builder.code, earlier_code);
    emitter.builder.function(|builder| builder.code.extend(body))
}

pub(crate) fn assemble(
    emitter: Emitter<'_>,
    entry: &EntryPoint<'_>,
    function: Id,
) -> Result<Vec<u32>> {
    let module = entry.module;
    let mut interface = [entry.interface, &emitter.inputs].concat();
    if module.version() >= FULL_INTERFACE_VERSION {
        interface.extend(emitter.variables);
    }
    let reads_clock = emitter.capabilities.contains(&Capability::ShaderClockKHR);
    let new_entry = NewEntryPoint {
        function,
        interface: &interface,
        capabilities: &emitter.capabilities,
        extensions: if reads_clock { &[CLOCK_EXTENSION] } else { &[] },
        addressing: None,
    };

    let mut out = module.header.to_vec();
    out[1] = out[1].max(MIN_VERSION);
    out[3] = emitter.builder.bound;
    write_preamble(entry, &new_entry, &mut out)?;
    out.extend(emitter.builder.decorations);
    // Debug information goes last, since it may refer to a variable that is redeclared.
    let is_redeclared =
        |it: &Instruction<'_>| it.result().is_some_and(|id| Some(id) == emitter.redeclared);
    let kept = module.split_globals().1.iter().filter(|it| !is_redeclared(it));
    let (debug, declarations): (Vec<&Instruction<'_>>, Vec<_>) =
        kept.partition(|it| it.is(Op::ExtInst) || it.is(Op::ExtInstWithForwardRefsKHR));
    out.extend(declarations.iter().flat_map(|instruction| instruction.0));
    out.extend(emitter.builder.globals);
    out.extend(debug.iter().flat_map(|instruction| instruction.0));
    out.extend(emitter.builder.code);
    out.extend(emitter.functions);
    Ok(out)
}
