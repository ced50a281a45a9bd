//! Finds the name and text of the files that a kernel's lines refer to.

use std::fs;
use std::path::Path;

use gpulap_bench::unstable::{Recipe, decode_text};

/// What compilers that are given text, and not a file, call it.
const UNNAMED: [&str; 2] = ["kernel.wgsl", "kernel.cu"];

/// A kernel's code may name any path, and the text ends up in a page. So only source is read.
const EXTENSIONS: [&str; 14] = [
    "comp", "glsl", "hlsl", "hlsli", "slang", "wgsl", "cu", "cuh", "h", "hpp", "inl", "cpp", "ptx",
    "py",
];
const MAX_BYTES: u64 = 4 << 20;

/// Returns what to call a file that the code calls `name`, and its text if there is any.
pub(crate) fn resolve(
    recipe: &Recipe,
    name: &str,
    embedded: Option<&str>,
) -> (String, Option<String>) {
    let own = recipe.path();
    let named = Path::new(name);
    let is_compiled_here =
        own.is_file() && !own.extension().is_some_and(|it| it == "spv" || it == "cubin");
    // A file that is not plain UTF-8 was compiled from a temporary copy.
    let is_copy = named.file_name() == own.file_name() && !named.exists();
    let is_unnamed = UNNAMED
        .iter()
        .any(|unnamed| named.ends_with(unnamed) && (named.is_relative() || !named.exists()));
    let is_own = is_compiled_here && (is_copy || is_unnamed || name.is_empty());
    // Compilers call an included file `./name` or `.//name`.
    let path = if is_own { own } else { named.strip_prefix(".").unwrap_or(named) };
    let text = embedded.map(str::to_owned).or_else(|| read(path, is_own));
    (path.to_string_lossy().into_owned(), text)
}

fn read(path: &Path, is_own: bool) -> Option<String> {
    let is_source =
        is_own || path.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known));
    fs::metadata(path)
        .ok()
        .filter(|file| is_source && file.is_file() && file.len() <= MAX_BYTES)?;
    Some(decode_text(&fs::read(path).ok()?))
}
