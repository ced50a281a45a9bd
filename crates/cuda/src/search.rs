//! Searches for a library of the CUDA toolkit.

use std::env;
use std::path::{Path, PathBuf};

/// A library of the toolkit.
#[derive(Clone, Copy)]
pub struct ToolkitLibrary {
    /// The library's base name, such as `cupti`.
    pub name: &'static str,
    /// Its folder among NVIDIA's wheels for CUDA 12. Those for 13 share one.
    pub wheel: &'static str,
}

/// Loaded libraries that come with a toolkit or its wheels. The driver's own do not.
const NEIGHBOURS: [&str; 6] =
    ["libcudart", "libcublas", "libnvrtc", "libnvJitLink", "libtorch", "libcudnn"];

/// The major versions that we know, the newest first.
const MAJORS: [u32; 2] = [13, 12];

impl ToolkitLibrary {
    /// The files to try, best first, for a driver of this major version.
    ///
    /// `given` is the user's choice of a file or folder, which is then the only one. `loaded` are
    /// the files of the program and its libraries.
    pub fn candidates(
        self,
        given: Option<&Path>,
        loaded: &[PathBuf],
        driver_major: u32,
    ) -> Vec<PathBuf> {
        let usable = MAJORS.into_iter().filter(|&major| major <= driver_major);
        let names = Vec::from_iter(usable.map(|major| {
            if cfg!(windows) {
                format!("{}64_{major}0_0.dll", self.name)
            } else {
                format!("lib{}.so.{major}", self.name)
            }
        }));
        let within = |folders: Vec<PathBuf>| {
            let files =
                folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
            Vec::from_iter(files.filter(|file| file.is_file()))
        };
        match given {
            Some(folder) if folder.is_dir() => return within(vec![folder.into()]),
            Some(file) => return vec![file.into()],
            None => {}
        }
        let prefix = format!("lib{}", self.name);
        let is_own = |file: &&PathBuf| {
            name_of(file)
                .strip_prefix(&prefix)
                .is_some_and(|rest| rest.starts_with(['.', '-']) && !rest.contains("builtins"))
        };
        let mut files = Vec::from_iter(loaded.iter().filter(is_own).cloned());
        files.extend(within(self.beside(loaded)));
        files.extend(within(toolkit_folders()));
        files.extend(environments().flat_map(|prefix| within(self.in_environment(&prefix))));
        files.extend(names.iter().map(PathBuf::from));
        files
    }

    /// conda puts libraries into `lib`, and pip among the packages.
    fn in_environment(self, prefix: &Path) -> Vec<PathBuf> {
        let lib = prefix.join("lib");
        let entries = lib.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let pythons = entries.filter(|folder| name_of(folder).starts_with("python3"));
        let mut folders = self.beside(&Vec::from_iter(pythons.map(|it| it.join("site-packages"))));
        folders.push(lib);
        folders
    }

    fn beside(self, loaded: &[PathBuf]) -> Vec<PathBuf> {
        let is_neighbour =
            |file: &&PathBuf| NEIGHBOURS.iter().any(|it| name_of(file).starts_with(it));
        let neighbours = loaded.iter().filter(is_neighbour).filter_map(|file| file.parent());
        let mut folders =
            Vec::from_iter(neighbours.flat_map(|it| [it.into(), it.join("../extras/CUPTI/lib64")]));
        // Wheels lie in `nvidia`, beside the program's other packages.
        let wheels = loaded.iter().flat_map(|file| file.ancestors()).filter_map(|folder| {
            match name_of(folder) {
                "site-packages" | "dist-packages" => Some(folder.join("nvidia")),
                "nvidia" => Some(folder.into()),
                _ => None,
            }
        });
        for wheels in wheels {
            let new = ["cu13", self.wheel].map(|package| wheels.join(package).join("lib"));
            folders.extend(Vec::from_iter(new.into_iter().filter(|it| !folders.contains(it))));
        }
        folders
    }
}

fn toolkit_folders() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let roots = named.filter(|root| root.is_absolute()).chain(["/usr/local/cuda".into()]);
    let folders = ["lib64", "extras/CUPTI/lib64", "lib", "bin/x64", "bin"];
    roots.flat_map(|root| folders.map(|it| root.join(it))).collect()
}

/// The active Python environments, and the one whose `bin` may hold this program.
fn environments() -> impl Iterator<Item = PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let program = env::current_exe().unwrap_or_default();
    let own = program.parent().filter(|it| name_of(it) == "bin").and_then(Path::parent);
    active.map(PathBuf::from).chain(own.map(PathBuf::from)).filter(|it| it.is_absolute())
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_loaded_copy_comes_first_and_none_is_newer_than_the_driver() {
        let packages = tempfile::tempdir().unwrap();
        let file = |path: &str| {
            let path = packages.path().join("nvidia").join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, "")).unwrap();
            path
        };
        let wheels = [file("cu13/lib/libcupti.so.13"), file("cuda_cupti/lib/libcupti.so.12")];
        let loaded = [file("cuda_runtime/lib/libcudart.so.12"), "/x/libcupti-ab12.so.12".into()];
        let part = ToolkitLibrary { name: "cupti", wheel: "cuda_cupti" };
        assert_eq!(part.candidates(None, &loaded, 13)[..3], [&loaded[1..], &wheels].concat());
        assert_eq!(part.candidates(None, &loaded[..1], 12)[0], wheels[1]);
        assert_eq!(part.candidates(wheels[0].parent(), &loaded, 13), wheels[..1]);
    }

    #[test]
    fn an_environment_offers_pips_folders_and_condas() {
        let prefix = tempfile::tempdir().unwrap();
        let lib = prefix.path().join("lib");
        fs::create_dir_all(lib.join("python3.12")).unwrap();
        let wheel = |name| lib.join("python3.12/site-packages/nvidia").join(name).join("lib");
        let folders =
            ToolkitLibrary { name: "nvrtc", wheel: "cuda_nvrtc" }.in_environment(prefix.path());
        assert_eq!(folders, [wheel("cu13"), wheel("cuda_nvrtc"), lib.clone()]);
    }
}
