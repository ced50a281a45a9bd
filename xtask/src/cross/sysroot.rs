//! Rust's standard library for other systems: rustup's, or else one that is built from source.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use gpulap_harness::cargo;
use gpulap_tools::cache::Cache;
use gpulap_tools::system::Run;

/// The objects that MinGW's linker puts around a program. They are built last.
const STARTUP_OBJECTS: [&str; 2] = ["rsbegin", "rsend"];

/// What a standard library must be good for.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Check,
    /// Linking, which is supported only for MinGW.
    Link,
}

pub struct Sysroot {
    cache: Cache,
    folder: PathBuf,
}

impl Sysroot {
    pub fn new(cache: Cache) -> Result<Self> {
        let folder = cache.folder().join("sysroot");
        ensure!(
            !folder.to_string_lossy().contains(char::is_whitespace),
            "Cargo would split {} at its spaces; set GPULAP_CROSS to another folder",
            folder.display()
        );
        Ok(Self { cache, folder })
    }

    /// Makes `cargo` build for `target` too. Returns false if it cannot.
    pub fn add_target(&self, cargo: &mut Command, target: &str, need: Need) -> bool {
        if !is_usable(target, None) {
            if !self.holds(target, need) {
                return false;
            }
            // This reaches the probe's build, unlike the general variables, which would override
            // it.
            let name =
                format!("CARGO_TARGET_{}_RUSTFLAGS", target.replace('-', "_").to_uppercase());
            cargo.env(name, format!("--sysroot {}", self.folder.display()));
            cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
        }
        cargo.args(["--target", target]);
        true
    }

    pub fn install(&self, targets: &[&str], need: Need) -> Result<()> {
        let is_missing = |target: &&str| !is_usable(target, None) && !self.holds(target, need);
        let mut missing: Vec<_> = targets.iter().copied().filter(is_missing).collect();
        if !missing.is_empty() {
            eprintln!("Installing the standard library for {}", missing.join(" and "));
            Command::new("rustup").args(["target", "add"]).args(&missing).read();
            missing.retain(is_missing);
        }
        if missing.is_empty() {
            return Ok(());
        }
        eprintln!("rustup could not, so it is built into {}", self.folder.display());
        let source = &self.source()?;
        // Build in parallel, since each build spends most of its time on one crate, on one core.
        thread::scope(|scope| {
            let start = |target| scope.spawn(move || self.build(source, target, need));
            let builds: Vec<_> = missing.into_iter().map(start).collect();
            builds
                .into_iter()
                .try_for_each(|build| build.join().ok().context("a build panicked")?)
        })
    }

    fn holds(&self, target: &str, need: Need) -> bool {
        let is_built = |name| self.libraries(target).join(name).with_extension("o").exists();
        (need == Need::Check || STARTUP_OBJECTS.into_iter().all(is_built))
            && is_usable(target, Some(&self.folder))
    }

    fn libraries(&self, target: &str) -> PathBuf {
        self.folder.join("lib/rustlib").join(target).join("lib")
    }

    fn source(&self) -> Result<PathBuf> {
        const LIBRARY: &str = "lib/rustlib/src/rust/library";
        let ask = |flag| Command::new("rustc").arg(flag).read().context("cannot run rustc");
        let own = Path::new(&ask("--print=sysroot")?).join(LIBRARY);
        if own.is_dir() {
            return Ok(own);
        }
        let version = ask("--version")?;
        let version = version.split(' ').nth(1).context("rustc gave no version")?;
        Ok(self.cache.rust_source(version)?.join(LIBRARY))
    }

    fn build(&self, source: &Path, target: &str, need: Need) -> Result<()> {
        let scratch = tempfile::tempdir_in(self.cache.folder())?;
        let mut cargo = cargo();
        cargo.arg(if need == Need::Link { "build" } else { "check" });
        cargo.args(["--quiet", "--release", "--locked", "--features=panic-unwind,backtrace"]);
        cargo.args(["--target", target, "--target-dir"]).arg(scratch.path());
        cargo.arg("--manifest-path").arg(source.join("sysroot/Cargo.toml"));
        cargo.env_remove("CARGO_ENCODED_RUSTFLAGS").envs([
            ("RUSTC_BOOTSTRAP", "1"),
            ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1"),
            // These keep the library's dependencies apart from ours of the same name. The probe's
            // link-time optimization needs the bitcode.
            ("__CARGO_DEFAULT_LIB_METADATA", "cross"),
            ("RUSTFLAGS", "-Zforce-unstable-if-unmarked -Cembed-bitcode=yes --cap-lints=allow"),
        ]);
        cargo.run()?;

        let libraries = self.libraries(target);
        if libraries.exists() {
            fs::remove_dir_all(&libraries)?;
        }
        fs::create_dir_all(self.folder.join("lib/rustlib").join(target))?;
        fs::rename(scratch.path().join(target).join("release/deps"), &libraries)?;
        for name in STARTUP_OBJECTS.into_iter().filter(|_| need == Need::Link) {
            let mut rustc = Command::new("rustc");
            rustc.args(["-O", "--emit=obj", "--target", target, "--out-dir"]).arg(&libraries);
            rustc.arg(source.join(format!("rtstartup/{name}.rs")));
            rustc.env("RUSTC_BOOTSTRAP", "1").run()?;
        }
        ensure!(
            self.holds(target, need),
            "rustc refuses what was built in {}",
            libraries.display()
        );
        Ok(())
    }
}

/// Whether an empty crate compiles, which it does not against another compiler's library.
fn is_usable(target: &str, sysroot: Option<&Path>) -> bool {
    let Ok(scratch) = tempfile::tempdir() else { return false };
    let mut rustc = Command::new("rustc");
    rustc.args(["-", "--crate-type=lib", "--emit=metadata", "--target", target]);
    rustc.args(sysroot.into_iter().flat_map(|folder| ["--sysroot".as_ref(), folder]));
    rustc.arg("--out-dir").arg(scratch.path()).stdin(Stdio::null()).read().is_some()
}
