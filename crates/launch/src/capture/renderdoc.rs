//! Has RenderDoc capture the requested submissions, for `gpulap capture --tool renderdoc`.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpulap_capture::CaptureRequest;
use gpulap_trace::options::{Options, Timing};
use gpulap_trace::record::Families;
use serde_json::Value;
use tempfile::TempPath;

use super::missed;
use super::output::{make_private, move_to_free_name};
use crate::Caller;
use crate::inject::vulkan;
use crate::paths::is_taken;

const MANIFEST: &str = "vulkan/implicit_layer.d/renderdoc_capture.json";
const LAYER_NAME: &str = "VK_LAYER_GPULAP_renderdoc";
const MAGIC: [u8; 4] = *b"RDOC";

/// Where the capture goes.
pub enum Destination {
    Asked {
        path: PathBuf,
        force: bool,
    },
    /// `PROGRAM-N.rdc`, with the first N that is free when the capture is complete.
    NamedAfter(String),
}

impl Destination {
    fn receive(&self, file: &Path) -> Result<PathBuf> {
        let move_to = |path: &Path| {
            let mut file = TempPath::try_from_path(file)?;
            file.disable_cleanup(true);
            Ok(file.persist_noclobber(path)?)
        };
        match self {
            Self::Asked { path, force } => {
                let moved = if *force { fs::rename(file, path) } else { move_to(path) };
                moved.with_context(|| format!("cannot create {}", path.display()))?;
                Ok(path.clone())
            }
            Self::NamedAfter(program) => {
                let paths = (1_u64..).map(|number| format!("{program}-{number}.rdc").into());
                move_to_free_name(paths, move_to)
            }
        }
    }
}

/// Refuses a path that is taken, before the program runs.
pub fn destination(asked: Option<&Path>, force: bool, program: &Path) -> Result<Destination> {
    let Some(path) = asked else {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        return Ok(Destination::NamedAfter(name.into()));
    };
    if is_taken(path) {
        let shown = path.display();
        let mut start = [0; MAGIC.len()];
        let is_read = path.is_file() && File::open(path)?.read_exact(&mut start).is_ok();
        ensure!(
            is_read && start == MAGIC,
            "{shown} exists and is not RenderDoc's; pass another -o"
        );
        ensure!(force, "{shown} already exists; pass --force to replace it, or another -o");
    }
    Ok(Destination::Asked { path: path.into(), force })
}

/// Dispatches are counted and none is timed, so that RenderDoc sees only the program's commands.
pub fn options() -> Options {
    let kernel = "no kernel is timed".parse().ok();
    Options {
        timing: Timing::Timestamp,
        families_are_named: true,
        families: Families::DISPATCH,
        kernel,
        ..Options::default()
    }
}

/// The variables that put RenderDoc's layer into the program, below ours.
/// RenderDoc is installed as an implicit layer, which would sit above the probe and see each
/// submission before its capture could be started. So `folder` gets an explicit manifest for it.
pub fn variables(folder: &Path) -> Result<Vec<(&'static str, OsString)>> {
    ensure!(
        cfg!(target_os = "linux"),
        "--tool renderdoc is only for Linux; start the program from RenderDoc"
    );
    let installed = installed_manifest().context(
        "RenderDoc's Vulkan layer is not installed; install it (Debian: apt install renderdoccmd), \
         or register yours with: renderdoccmd vulkanlayer --register --user",
    )?;
    let (manifest, off_switches) = explicit_manifest(&installed)
        .with_context(|| format!("cannot read {}", installed.display()))?;
    let copy = folder.join("renderdoc.json");
    fs::write(&copy, manifest.to_string())
        .with_context(|| format!("cannot write {}", copy.display()))?;

    let mut variables = vulkan::for_layer(LAYER_NAME, folder, |name| env::var_os(name));
    // Once loaded, RenderDoc switches the implicit layer on, and a later instance would get both.
    variables.extend(off_switches.into_iter().map(|name| (&*name.leak(), "1".into())));
    Ok(variables)
}

/// Finds RenderDoc's layer manifest in the folders that the Vulkan loader searches.
fn installed_manifest() -> Option<PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    let folders = |name, default: OsString| {
        let list = env::var_os(name).filter(|list| !list.is_empty()).unwrap_or(default);
        env::split_paths(&list).collect::<Vec<_>>()
    };
    let folders = [
        folders("XDG_CONFIG_HOME", home.join(".config").into()),
        folders("XDG_CONFIG_DIRS", "/etc/xdg".into()),
        vec!["/etc".into()],
        folders("XDG_DATA_HOME", home.join(".local/share").into()),
        folders("XDG_DATA_DIRS", "/usr/local/share:/usr/share".into()),
    ];
    folders.iter().flatten().map(|folder| folder.join(MANIFEST)).find(|path| path.is_file())
}

/// Returns the manifest of an explicit layer, and the variables that switch the original off.
fn explicit_manifest(installed: &Path) -> Result<(Value, Vec<String>)> {
    let mut manifest: Value = serde_json::from_slice(&fs::read(installed)?)?;
    let layer = manifest.get_mut("layer").and_then(Value::as_object_mut);
    let layer = layer.context("it describes no layer")?;
    layer.insert("name".into(), LAYER_NAME.into());
    if let Some(Value::String(library)) = layer.get_mut("library_path")
        && library.contains('/')
    {
        *library = installed.with_file_name("").join(&library).to_string_lossy().into();
    }
    layer.remove("enable_environment");
    layer.remove("pre_instance_functions");
    let off_switches = match layer.remove("disable_environment") {
        Some(Value::Object(switches)) => switches.keys().cloned().collect(),
        _ => Vec::new(),
    };
    Ok((manifest, off_switches))
}

/// Moves the capture to its destination, or explains why there is none.
pub fn collect(
    request: &CaptureRequest,
    recording: &Path,
    destination: &Destination,
    caller: &Caller,
) -> Result<PathBuf> {
    let file = request.debugger_file();
    if !file.exists() {
        let failure = missed::probe_failure(request, request.first(0));
        return Err(failure.unwrap_or_else(|| missed::never_reached(request, &[0], recording)));
    }
    make_private(&file, caller);
    destination.receive(&file)
}
