//! Checks that no module of the runtime refers to a layer above its own.

use std::fs;
use std::path::Path;

/// The top-level modules of each layer, from the bottom up. The last layer is the public handles,
/// which refer to each other.
const LAYERS: [&str; 10] = [
    "error unique_id gpulap_image",
    "types recording",
    "drivers",
    "sync",
    "memory",
    "schedule image",
    "kernel",
    "device_core",
    "commands",
    "device queue view image_transfers profile hook debugger vulkan cuda wgpu lib",
];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// Returns the layer of a module, or of the module from which `lib.rs` re-exports `name`.
fn layer_of(name: &str) -> usize {
    let position = |name| LAYERS.iter().position(|layer| words(layer).any(|it| it == name));
    let exports = include_str!("../src/lib.rs").split("pub use ").skip(1);
    let export = exports
        .filter_map(|rest| rest.split(';').next()?.split_once("::"))
        .find(|(_, names)| words(names).any(|it| it == name));
    let layer = position(name).or_else(|| position(export?.0));
    layer.unwrap_or_else(|| panic!("{name} is in no layer; add it to LAYERS"))
}

/// Returns the first segment of each path that follows `crate::`.
fn imports(code: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        match rest.strip_prefix('{').and_then(|group| group.split_once(';')) {
            Some((group, _)) => names.extend(group.split(',').filter_map(|it| words(it).next())),
            None => names.extend(words(rest).next()),
        }
    }
    names
}

/// Checks a file, or all files in a folder. `depth` is the number of modules above it.
fn check(path: &Path, layer: usize, depth: usize) {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.for_each(|entry| check(&entry.unwrap().path(), layer, depth + 1));
    }
    let text = fs::read_to_string(path).unwrap();
    let code: String = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
    // `$crate::` paths are in macros, and name only the error type.
    for name in imports(&code.replace("$crate::", "")) {
        assert!(layer_of(name) <= layer, "{} imports {name} from a higher layer", path.display());
    }
    let to_root = "super::".repeat(if path.ends_with("mod.rs") { depth } else { depth + 1 });
    assert!(!code.contains(&to_root), "{} must use crate:: and not {to_root}", path.display());
}

#[test]
fn no_module_imports_a_higher_layer() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        check(&path, layer_of(path.file_stem().unwrap().to_str().unwrap()), 0);
    }
}
