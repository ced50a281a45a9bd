//! Finds a useful name for a kernel, until the program gives it one.

use gpulap_spirv::Module;
use gpulap_trace::record::{NameSource, short_id};

use super::{ShaderCode, symbols};

/// A generated name uses this many of the names in the module.
const MAX_HINTS: usize = 3;

/// The best name that there is, and where it came from.
pub fn choose(
    code: &ShaderCode,
    module: Option<&Module<'_>>,
    entry_point: &[u8],
    id: u64,
) -> (Vec<u8>, NameSource) {
    let has_own_name = !matches!(entry_point, b"main" | b"");
    // A module's name cannot tell its entry points apart.
    let shares_module = has_own_name && module.is_some_and(|m| m.entry_points().nth(1).is_some());
    if !code.name.is_empty() && !shares_module {
        (code.name.clone(), NameSource::Object)
    } else if has_own_name {
        (entry_point.to_vec(), NameSource::EntryPoint)
    } else if let Some(file) = module.and_then(Module::source_file) {
        (file, NameSource::SourceFile)
    } else if let Some(symbol) = symbols::find(&code.words) {
        (symbol, NameSource::Symbol)
    } else {
        (generated_name(&module.map(Module::hints).unwrap_or_default(), id), NameSource::Made)
    }
}

/// The label in a name from Dawn, such as `DawnDbg=1;Dawn_ComputePipeline_label`, which may have
/// none. Any other name stays as it is.
pub fn without_dawn_prefix(name: &[u8]) -> &[u8] {
    if name.starts_with(b"DawnDbg=") {
        name.splitn(3, |&byte| byte == b'_').nth(2).unwrap_or_default()
    } else {
        name
    }
}

/// Generates a name such as `input+weights+output@9f3a61c2`, which is safe in a shell and a glob.
fn generated_name(hints: &[Vec<u8>], id: u64) -> Vec<u8> {
    let words = hints[..hints.len().min(MAX_HINTS)].join(&b'+');
    let words = if words.is_empty() { b"kernel" } else { words.as_slice() };
    [words, b"@", short_id(id).as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_name_from_dawn_only_the_label_is_kept() {
        assert_eq!(without_dawn_prefix(b"DawnDbg=1;Dawn_ComputePipeline_mat_mul"), b"mat_mul");
        assert_eq!(without_dawn_prefix(b"DawnDbg=12;Dawn_ShaderModule"), b"");
        assert_eq!(without_dawn_prefix(b"at_first_light"), b"at_first_light");
    }

    #[test]
    fn a_made_up_name_is_short_and_ends_in_the_id() {
        let hints = ["a", "b", "c", "d"].map(Vec::from);
        assert_eq!(generated_name(&hints, 0x9f3a_61c2 << 32), b"a+b+c@9f3a61c2");
        assert_eq!(generated_name(&[], 1 << 32), b"kernel@00000001");
    }
}
