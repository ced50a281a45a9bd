//! What a program's extensions allow the layer to do. `extensions.txt` classifies them.
//!
//! An extension is unsafe until it has been reviewed. It may add a way to dispatch that pushes no
//! handle, and an instrumented kernel would then write through whatever its push constants hold.

use std::ffi::CStr;

use ash::vk;

const REVIEWED: &str = include_str!("extensions.txt");

/// A later version of Vulkan may have promoted any extension.
const REVIEWED_VERSION: (u32, u32) = (1, 4);

/// What restricts timing on one device. Each value is the name of an extension or a version.
#[derive(Debug, Default, PartialEq)]
pub struct Restrictions {
    /// Nothing may be added to the program's command buffers.
    pub no_commands: Option<String>,
    /// No kernel may be instrumented.
    pub no_shader_clock: Option<String>,
    /// These extensions launch kernels through commands that the layer cannot inspect.
    pub hide_kernels: Vec<String>,
    /// These extensions are unknown, so no kernel may be instrumented.
    pub unreviewed: Vec<String>,
}

impl Restrictions {
    pub fn of(extensions: &[&CStr], api_version: u32) -> Self {
        let mut found = Self::default();
        let version = (vk::api_version_major(api_version), vk::api_version_minor(api_version));
        if version > REVIEWED_VERSION {
            found.unreviewed.push(format!("Vulkan {}.{}", version.0, version.1));
        }
        for name in extensions.iter().map(|name| name.to_string_lossy()) {
            let headings = headings_of(&name);
            let under = |heading| headings.contains(&heading).then(|| name.to_string());
            found.no_commands = found.no_commands.or(under("no commands of ours"));
            found.no_shader_clock = found.no_shader_clock.or(under("no shader clock"));
            found.hide_kernels.extend(under("hides kernels"));
            found.unreviewed.extend(headings.is_empty().then(|| name.to_string()));
        }
        found
    }

    pub fn allow_shader_clock(&self) -> bool {
        self.no_shader_clock.is_none() && self.unreviewed.is_empty()
    }
}

fn headings_of(extension: &str) -> Vec<&'static str> {
    let mut heading = "";
    let mut headings = Vec::new();
    for line in REVIEWED.lines().filter(|line| !line.starts_with('#')) {
        match line.strip_prefix('[') {
            Some(rest) => heading = rest.trim_end_matches(']'),
            None if line.split(' ').any(|name| name == extension) => headings.push(heading),
            None => {}
        }
    }
    headings
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    use super::*;

    #[test]
    fn every_device_extension_of_the_registry_is_classified() {
        let Some(path) = env::var_os("GPULAP_VULKAN_REGISTRY") else {
            assert!(env::var_os("CI").is_none(), "GPULAP_VULKAN_REGISTRY must name vk.xml");
            return eprintln!("skipped: GPULAP_VULKAN_REGISTRY does not name vk.xml");
        };
        let registry = fs::read_to_string(path).unwrap();
        let tags = registry.split("<extension ").skip(1).flat_map(|rest| rest.split('>').next());
        let names = Vec::from_iter(tags.filter_map(|tag| {
            let attribute = |name| tag.split(&format!("{name}=\"")).nth(1)?.split('"').next();
            let is_supported = attribute("supported")?.split(',').any(|api| api == "vulkan");
            (is_supported && attribute(" type")? == "device").then(|| attribute("name"))?
        }));
        assert!(names.len() > 350, "only {} extensions were found", names.len());
        let unclassified = Vec::from_iter(names.iter().filter(|it| headings_of(it).is_empty()));
        assert!(unclassified.is_empty(), "classify these in extensions.txt: {unclassified:?}");
    }

    #[test]
    fn only_what_has_been_reviewed_gets_the_shader_clock() {
        let allows = |name, minor| {
            Restrictions::of(&[name], vk::make_api_version(0, 1, minor, 999)).allow_shader_clock()
        };
        assert!(allows(c"VK_KHR_device_address_commands", 4) && allows(c"VK_NVX_binary_import", 1));
        assert!(!allows(c"VK_NV_command_buffer_inheritance", 3));
        assert!(!allows(c"VK_KHR_swapchain2", 3));
        assert!(!allows(c"VK_KHR_swapchain", 5));
    }
}
