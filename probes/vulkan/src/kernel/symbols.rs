//! Names a module after the array in which a loaded file embeds it.

use std::path::PathBuf;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use gpulap_probe_common::loaded_files;
use gpulap_spirv::{body_hash, for_each_embedded_module};
use parking_lot::Mutex;

/// What shader compilers and build scripts append to the names of such arrays.
const SUFFIXES: [&[u8]; 4] = [b"_data", b"_spirv", b"_spv", b"_comp"];

#[derive(Default)]
struct Index {
    files: HashSet<PathBuf>,
    symbols: HashMap<u64, Vec<u8>>,
}

/// Each file is read once, when the first kernel without a better name needs it.
static INDEX: LazyLock<Mutex<Index>> = LazyLock::new(Mutex::default);

pub fn find(code: &[u32]) -> Option<Vec<u8>> {
    let hash = body_hash(code)?;
    // Listed before locking: this takes the dynamic linker's lock, which a library's initializer
    // may hold while it creates a pipeline.
    let loaded = loaded_files();
    let Index { files, symbols } = &mut *INDEX.lock();
    for file in loaded.into_iter().filter(|file| files.insert(file.clone())) {
        // A file that cannot be read provides no names.
        let _ = for_each_embedded_module(&file, |symbol, code| {
            if let Some(hash) = body_hash(code) {
                // If two symbols have the same code, choose the same one in every run.
                let name = symbols.entry(hash).or_insert_with(|| symbol.to_vec());
                if (symbol.len(), symbol) < (name.len(), name.as_slice()) {
                    *name = symbol.to_vec();
                }
            }
        });
    }
    symbols.get(&hash).map(|symbol| tidy(symbol).to_vec())
}

fn tidy(symbol: &[u8]) -> &[u8] {
    SUFFIXES.iter().fold(unmangled(symbol).unwrap_or(symbol), |name, suffix| {
        name.strip_suffix(*suffix).filter(|stem| !stem.is_empty()).unwrap_or(name)
    })
}

/// The variable's own name, from a symbol of C++ or Rust: `_ZN4ncnnL5blurE` gives `blur`.
fn unmangled(symbol: &[u8]) -> Option<&[u8]> {
    let mut rest = symbol.strip_prefix(b"_Z")?;
    let mut last = None;
    while let Some(start) = rest.iter().position(u8::is_ascii_digit) {
        let digits = rest[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let length = str::from_utf8(&rest[start..start + digits]).ok()?.parse().ok()?;
        let Some((name, after)) = rest[start + digits..].split_at_checked(length) else { break };
        // Rust ends a path with a hash.
        if !(length == 17 && name[0] == b'h' && name[1..].iter().all(u8::is_ascii_hexdigit)) {
            last = Some(name);
        }
        rest = after;
    }
    last.filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_loses_its_mangling_and_its_suffixes() {
        for (symbol, name) in [
            ("rms_norm_f32_data", "rms_norm_f32"),
            ("_ZN4ncnnL18blur_comp_spv_dataE", "blur"),
            ("_ZL7add_f16", "add_f16"),
            ("_ZN3app4SCAN17h0123456789abcdefE", "SCAN"),
            ("_data", "_data"),
            ("_Z99x", "_Z99x"),
        ] {
            assert_eq!(tidy(symbol.as_bytes()), name.as_bytes());
        }
    }
}
