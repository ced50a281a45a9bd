//! Distinguishes kernels that have different code but the same generated name.

use std::collections::HashMap;

use super::KernelEntry;
use crate::record::{NameSource, short_id};

/// How the entry point of every kernel from Dawn begins.
const DAWN_ENTRY_POINT: &[u8] = b"dawn_entry_point";

/// Adds `@id` to each generated name that stands for more than one code.
pub(super) fn add_id_suffixes(kernels: &mut [KernelEntry]) {
    // `None` once a second code has been seen.
    let mut only_code: HashMap<&str, Option<u64>> = HashMap::new();
    for kernel in kernels.iter().filter(|kernel| has_generated_name(kernel)) {
        let code = Some(kernel.record.code_id);
        let known = only_code.entry(&kernel.name).or_insert(code);
        *known = known.filter(|_| *known == code);
    }
    let is_shared =
        |kernel: &KernelEntry| has_generated_name(kernel) && only_code[&*kernel.name].is_none();
    let are_shared = Vec::from_iter(kernels.iter().map(is_shared));
    for (kernel, _) in kernels.iter_mut().zip(are_shared).filter(|&(_, is_shared)| is_shared) {
        // An edit keeps the name of what it replaced, by which two recordings are compared.
        let id = kernel.record.replaces().unwrap_or(kernel.record.id);
        kernel.name = format!("{}@{}", kernel.name, short_id(id));
    }
}

/// A program that gives one name to several pipelines wants them counted as one. Dawn is the
/// exception: its labels name operators, and each operator generates many kernels.
fn has_generated_name(KernelEntry { name, record, .. }: &KernelEntry) -> bool {
    let is_from_program =
        record.name_source == NameSource::Object as i32 || name.as_bytes() != record.name;
    record.code_id != 0 && (!is_from_program || record.entry_point.starts_with(DAWN_ENTRY_POINT))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Kernel;

    fn names(source: NameSource, entry_point: &str, ids_and_codes: &[(u64, u64)]) -> Vec<String> {
        let entry = |&(id, code_id): &(u64, u64)| KernelEntry {
            name: "k".into(),
            record: Kernel {
                id: id << 32,
                code_id,
                name: b"k".into(),
                name_source: source.into(),
                entry_point: entry_point.into(),
                ..Kernel::default()
            }
            .into(),
            counters: Default::default(),
        };
        let mut kernels = Vec::from_iter(ids_and_codes.iter().map(entry));
        add_id_suffixes(&mut kernels);
        kernels.into_iter().map(|kernel| kernel.name).collect()
    }

    #[test]
    fn only_different_code_under_a_generated_name_is_told_apart() {
        let different = [(1, 1), (2, 2), (1, 1)];
        let apart = ["k@00000001", "k@00000002", "k@00000001"];
        assert_eq!(names(NameSource::EntryPoint, "k", &different), apart);
        assert_eq!(names(NameSource::Object, "dawn_entry_point_0", &different), apart);
        assert_eq!(names(NameSource::Object, "main", &different), ["k"; 3]);
        assert_eq!(names(NameSource::EntryPoint, "k", &[(1, 1), (2, 1), (3, 0)]), ["k"; 3]);
    }
}
