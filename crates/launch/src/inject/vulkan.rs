//! The variables that make the Vulkan loader load the probe into the program.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::os::LIST_SEPARATOR;
use crate::probe;

/// Switches that make a program name its kernels, and change nothing else.
const NAMING_SWITCHES: [(&str, &str); 1] = [("GGML_VK_DEBUG_MARKERS", "1")];

/// Returns the variables that enable `layer`. `variable` looks up the user's own environment, whose
/// layers are kept below this one.
/// The layer comes first in both lists: loader 1.3.239 stacks layers in the order in which it finds
/// their manifests, and current loaders in the order in which they are named.
pub fn for_layer(
    layer: &str,
    layer_folder: &Path,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Vec<(&'static str, OsString)> {
    let layer = OsStr::new(layer);
    let first_in = |name, separator, ours: &OsStr| {
        let theirs = variable(name).unwrap_or_default();
        // An outer gpulap's entries are removed, or the program would get two probes.
        let kept = entries(&theirs, separator).filter(|&entry| {
            !entry.is_empty() && entry != layer && !probe::is_folder(entry.as_ref())
        });
        let separator = OsString::from(char::from(separator).to_string());
        (name, Vec::from_iter([ours].into_iter().chain(kept)).join(&*separator))
    };

    let mut variables = vec![
        first_in("VK_INSTANCE_LAYERS", LIST_SEPARATOR, layer),
        first_in("VK_ADD_LAYER_PATH", LIST_SEPARATOR, layer_folder.as_os_str()),
    ];
    // Even when it is empty, VK_LAYER_PATH makes the loader ignore VK_ADD_LAYER_PATH.
    if variable("VK_LAYER_PATH").is_some() {
        variables.push(first_in("VK_LAYER_PATH", LIST_SEPARATOR, layer_folder.as_os_str()));
    }
    // A pattern such as `~all~` overrides VK_INSTANCE_LAYERS, but not VK_LOADER_LAYERS_ENABLE.
    if variable("VK_LOADER_LAYERS_DISABLE").is_some() {
        variables.push(first_in("VK_LOADER_LAYERS_ENABLE", b',', layer));
    }
    let switches = NAMING_SWITCHES.into_iter().filter(|(name, _)| variable(name).is_none());
    variables.extend(switches.map(|(name, value)| (name, value.into())));
    variables
}

fn entries(list: &OsStr, separator: u8) -> impl Iterator<Item = &OsStr> {
    let pieces = list.as_encoded_bytes().split(move |&byte| byte == separator && byte.is_ascii());
    // SAFETY: the encoding may be split on either side of an ASCII character.
    pieces.map(|piece| unsafe { OsStr::from_encoded_bytes_unchecked(piece) })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn changes(user: &[(&str, &str)]) -> Vec<String> {
        let variable =
            |name: &str| user.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        let changes =
            for_layer("VK_LAYER_GPULAP_record", Path::new("/cache/gpulap-probe-2"), variable);
        changes.iter().map(|(name, value)| format!("{name}={}", value.display())).collect()
    }

    #[test]
    fn the_users_layers_stay_and_an_outer_gpulap_goes() {
        let user = [
            ("VK_INSTANCE_LAYERS", "VK_LAYER_theirs:VK_LAYER_GPULAP_record"),
            ("VK_ADD_LAYER_PATH", "/old/gpulap-probe-1:/theirs"),
        ];
        let expected = [
            "VK_INSTANCE_LAYERS=VK_LAYER_GPULAP_record:VK_LAYER_theirs",
            "VK_ADD_LAYER_PATH=/cache/gpulap-probe-2:/theirs",
            "GGML_VK_DEBUG_MARKERS=1",
        ];
        assert_eq!(changes(&user), expected);
    }

    #[test]
    fn the_users_overrides_do_not_hide_the_layer() {
        let user = [
            ("VK_LAYER_PATH", ""),
            ("VK_LOADER_LAYERS_DISABLE", "~all~"),
            ("VK_LOADER_LAYERS_ENABLE", "*validation"),
            ("GGML_VK_DEBUG_MARKERS", "0"),
        ];
        let expected = [
            "VK_LAYER_PATH=/cache/gpulap-probe-2",
            "VK_LOADER_LAYERS_ENABLE=VK_LAYER_GPULAP_record,*validation",
        ];
        assert_eq!(changes(&user)[2..], expected);
    }
}
