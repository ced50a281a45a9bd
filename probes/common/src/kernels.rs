//! Describes a kernel that a probe knows only by its symbol and its launch.

use cpp_demangle::Symbol;
use gpulap_producer::Producer;
use gpulap_trace::record::{Families, Kernel, NameSource, Statistic};
use gpulap_trace::write::cut;
use xxhash_rust::xxh3::Xxh3;

/// What a launch reveals about its kernel.
pub struct Compiled<'a> {
    /// The mangled symbol.
    pub symbol: &'a [u8],
    /// False if `symbol` is a placeholder.
    pub is_named: bool,
    /// Invocations in a workgroup.
    pub workgroup_size: [u32; 3],
    /// Distinguishes the kernel from other code with the same symbol; 0 if nothing does.
    pub code_id: u64,
    /// Compiler statistics, under the names that a report knows.
    pub statistics: Vec<(&'static str, u64)>,
}

impl Compiled<'_> {
    /// Identifies it across runs.
    pub fn id(&self) -> u64 {
        let mut hasher = Xxh3::with_seed(self.code_id);
        hasher.update(self.workgroup_size.map(u32::to_le_bytes).as_flattened());
        hasher.update(self.symbol);
        hasher.digest()
    }

    /// The symbol, demangled if it is C++.
    pub fn name(&self) -> String {
        // Other names would be read as types: `f` as `float`.
        let mangled = self.symbol.starts_with(b"_Z").then(|| Symbol::new(self.symbol).ok());
        let demangled = mangled.flatten().and_then(|symbol| symbol.demangle().ok());
        demangled.unwrap_or_else(|| String::from_utf8_lossy(self.symbol).into())
    }

    /// The record that adds the kernel to this producer's stream.
    pub fn to_record(&self, producer: &Producer) -> Kernel {
        let source = if self.is_named { NameSource::EntryPoint } else { NameSource::Made };
        let mut statistics = Vec::new();
        if producer.records(Families::METADATA) {
            for &(name, value) in &self.statistics {
                statistics.push(Statistic { name: name.into(), value: value as f64 });
            }
        }
        Kernel {
            id: self.id(),
            code_id: self.code_id,
            name: cut(self.name().as_bytes()).into(),
            name_source: source.into(),
            entry_point: cut(self.symbol).into(),
            workgroup_size: self.workgroup_size.into(),
            statistics,
            ..Kernel::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compiled(symbol: &[u8], width: u32) -> Compiled<'_> {
        Compiled {
            symbol,
            is_named: true,
            workgroup_size: [width, 1, 1],
            code_id: 0,
            statistics: Vec::new(),
        }
    }

    #[test]
    fn only_mangled_names_are_demangled() {
        let names = [&b"_Z4axpyPfS_f"[..], b"f", b"_Zoo\xff"].map(|it| compiled(it, 1).name());
        assert_eq!(names, ["axpy(float*, float*, float)", "f", "_Zoo\u{fffd}"]);
    }

    #[test]
    fn another_workgroup_is_another_id() {
        assert_ne!(compiled(b"f", 64).id(), compiled(b"f", 128).id());
    }
}
