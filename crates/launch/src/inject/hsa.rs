//! The variables that make the HSA runtime load the probe into the program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::probe;

/// The user's HSA tools are kept, after the probe. The runtime splits the list at unquoted spaces.
pub fn variables(
    library: &Path,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Vec<(&'static str, OsString)> {
    let theirs = variable("HSA_TOOLS_LIB").unwrap_or_default();
    let is_outer = |entry: &&[u8]| {
        let path = Path::new(OsStr::from_bytes(entry));
        path.parent().is_some_and(probe::is_folder)
    };
    let mut ours = Vec::new();
    for &byte in library.as_os_str().as_bytes() {
        if matches!(byte, b' ' | b'"' | b'\\') {
            ours.push(b'\\');
        }
        ours.push(byte);
    }
    let kept = hsa_entries(theirs.as_bytes()).filter(|entry| !is_outer(entry));
    let list = [&ours[..]].into_iter().chain(kept).collect::<Vec<_>>().join(&b' ');
    vec![
        ("HSA_TOOLS_LIB", OsString::from_vec(list)),
        // Otherwise the list is ignored in a program that has rocprofiler-sdk, as PyTorch does.
        ("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1".into()),
    ]
}

/// The entries of a list of HSA tools, still quoted.
fn hsa_entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let ends_entry = move |&byte: &u8| {
        let is_plain = !std::mem::take(&mut is_escaped);
        is_escaped = is_plain && byte == b'\\';
        is_quoted ^= is_plain && byte == b'"';
        is_plain && !is_quoted && byte == b' '
    };
    list.split(ends_entry).filter(|entry| !entry.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_hsa_tools_stay_and_an_outer_gpulap_goes() {
        let theirs = r#""/o ld/gpulap-probe-1/probe.so"  a\ b.so "c d.so""#;
        let variables = variables(Path::new(r#"/m"y cache/probe.so"#), |_| Some(theirs.into()));
        assert_eq!(variables[0].1, r#"/m\"y\ cache/probe.so a\ b.so "c d.so""#);
    }
}
