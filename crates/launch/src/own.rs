//! Records periods of the calling process, each as a recording of its own.
//!
//! The probe writes one paused stream into a scratch folder, as under `gpulap record --paused`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result, ensure};
use gpulap_cuda::contexts;
use gpulap_symbols::save_symbols;
use gpulap_trace::excerpt::Excerpts;
use gpulap_trace::frame::STREAM_EXTENSION;
use gpulap_trace::host::unix_ns;
use gpulap_trace::options::Options;
use gpulap_trace::record::Families;
use gpulap_trace::settings::{OWNER, Settings, Start, VULKAN_LAYER_NAME};
use libloading::Library;

use crate::paths::entries;
use crate::{inject, probe};

/// Makes the calling process record itself, once it has set the [variables](Self::variables).
#[derive(Debug)]
pub struct OwnRecorder {
    probe_folder: PathBuf,
    /// The probe creates it when it is loaded.
    scratch: PathBuf,
    /// The probe is never unloaded.
    library: Option<&'static Library>,
    excerpts: Excerpts,
}

impl OwnRecorder {
    /// Unpacks the probe. There may be one of these in a process.
    pub fn new() -> Result<Self> {
        probe::require("recording a block")?;
        ensure!(
            Settings::output_from(env::var_os).is_none()
                || Settings::owner_from(env::var_os).is_some(),
            "`gpulap record` is recording this process, and it has one probe; run it without that"
        );
        let scratch = env::temp_dir().join(format!("gpulap-own-{}-{}", process::id(), unix_ns()));
        Ok(Self {
            probe_folder: probe::unpack()?,
            scratch: std::path::absolute(scratch)?,
            library: None,
            excerpts: Excerpts::default(),
        })
    }

    /// What the environment must hold before a Vulkan instance is created, and before the first period.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        // Copies and fills are timed too, since a function could hide its work in them.
        let usual = Options::default();
        let settings = Settings {
            output: self.scratch.clone(),
            options: Options {
                families: usual.families | Families::DEVICE,
                families_are_named: true,
                ..usual
            },
            period: Default::default(),
            start: Start { is_paused: true, old_request: 0 },
        };
        let mut variables = settings.to_variables();
        variables.push((OWNER, process::id().to_string().into()));
        variables.extend(inject::vulkan::for_layer(
            VULKAN_LAYER_NAME,
            &self.probe_folder,
            |name| env::var_os(name),
        ));
        variables
    }

    /// What the environment must hold during a period, in case CUDA is first used in that.
    pub fn variables_for_period(&self) -> Vec<(&'static str, OsString)> {
        Vec::from(inject::cuda::INJECTIONS.map(|name| (name, self.library_path().into())))
    }

    /// The folder to remove when the process ends.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// Begins a period.
    pub fn start(&mut self) -> Result<()> {
        if contexts::is_initialized() {
            // SAFETY: this is the function's type. The driver would call it in the same way.
            unsafe { self.library()?.get::<extern "C" fn() -> i32>(b"InitializeInjection") }
                .map(|attach| attach())
                .ok();
        }
        ensure!(
            self.set_paused(false)?,
            "cannot record into {}; set TMPDIR to a folder that has room",
            self.scratch.display()
        );
        Ok(())
    }

    /// Waits for the period's work, and writes its recording into an existing folder.
    pub fn stop(&mut self, output: &Path) -> Result<()> {
        // A context that has failed has no more work to wait for.
        let _ = contexts::synchronize_all();
        let is_complete = self.set_paused(true)?;
        let mut write = || -> Result<()> {
            let files = entries(&self.scratch)?;
            let stream =
                files.iter().find(|it| it.extension().is_some_and(|it| it == STREAM_EXTENSION));
            let stream = stream.context("the probe has written nothing")?;
            let path = output.join(format!("{}.{STREAM_EXTENSION}", process::id()));
            let mut file = BufWriter::new(File::create_new(path)?);
            self.excerpts.write_next(stream, is_complete, &mut file)?;
            file.flush()?;
            Ok(save_symbols(output).map(drop)?)
        };
        write().with_context(|| format!("cannot write the recording {}", output.display()))
    }

    fn library_path(&self) -> PathBuf {
        self.probe_folder.join(probe::library_name())
    }

    fn library(&mut self) -> Result<&'static Library> {
        if let Some(library) = self.library {
            return Ok(library);
        }
        // SAFETY: it is our own library, in a folder that only this user can write to.
        let library =
            unsafe { Library::new(self.library_path()) }.context("cannot load the probe")?;
        Ok(*self.library.insert(Box::leak(Box::new(library))))
    }

    fn set_paused(&mut self, is_paused: bool) -> Result<bool> {
        // SAFETY: this is the function's type.
        let set_paused =
            unsafe { self.library()?.get::<extern "C" fn(bool) -> bool>(b"gpulap_set_paused") }?;
        Ok(set_paused(is_paused))
    }
}
