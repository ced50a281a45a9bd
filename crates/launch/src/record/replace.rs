//! Compiles the kernels that are to replace the program's, and reports which were used.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use gpulap_bench::unstable::ReplacementCode;
use gpulap_capture::{Capture, MANIFEST_FILE, Replacements};
use gpulap_trace::record::short_id;
use tempfile::TempDir;

/// Code to run in place of one of the program's kernels. As text it is `ID=FILE` or `CAPTURE=FILE`.
#[derive(Clone)]
pub struct Replacement {
    /// The kernel's id, as reports print it.
    pub id: String,
    /// A capture of that kernel, if it was named by one.
    pub capture: Option<PathBuf>,
    /// A file of code, perhaps with settings as for `gpulap bench --against`.
    pub file: String,
}

/// What the probe did with one [`Replacement`].
pub struct ReplacementReport {
    /// The replacement that was requested.
    pub replacement: Replacement,
    /// How many of the program's kernels it replaced.
    pub replaced: usize,
    /// The reasons why it did not replace other kernels that have the same id.
    pub refusals: BTreeSet<String>,
}

impl FromStr for Replacement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (id, file) = text.split_once('=').ok_or("write it as in 9f3a61c2=faster.comp")?;
        let file = file.to_owned();
        let is_id = (8..=16).contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit());
        if let Some(whole) = u64::from_str_radix(&format!("{id:0<16}"), 16).ok().filter(|_| is_id) {
            return Ok(Self { id: short_id(whole), capture: None, file });
        }
        if !Path::new(id).join(MANIFEST_FILE).exists() {
            return Err(format!(
                "{id:?} is not a kernel's id, such as 9f3a61c2, nor a capture; gpulap report \
                 --split lists the ids"
            ));
        }
        let capture = Capture::open(Path::new(id)).map_err(|error| error.to_string())?;
        Ok(Self { id: short_id(capture.manifest.kernel.id.0), capture: Some(id.into()), file })
    }
}

/// The compiled replacements, in a temporary folder that the probe reads.
pub struct Staged<'a> {
    edits: &'a [Replacement],
    replacements: Replacements,
    _folder: TempDir,
}

impl<'a> Staged<'a> {
    /// Compiles `edits`. Returns `None` if there are none. `python` is for Triton.
    pub fn new(edits: &'a [Replacement], python: Option<&Path>) -> Result<Option<Self>> {
        if edits.is_empty() {
            return Ok(None);
        }
        let folder = TempDir::with_prefix("gpulap-replace-")
            .context("cannot make a temporary folder; set TMPDIR to one that you can write to")?;
        let replacements = Replacements { folder: path::absolute(&folder)? };
        for (position, Replacement { id, capture, file }) in edits.iter().enumerate() {
            ensure!(
                edits[..position].iter().all(|it| it.id != *id),
                "--replace names {id} twice; keep one"
            );
            // SAFETY: the user has asked to run this code in their own program.
            let code =
                unsafe { ReplacementCode::compile(file, capture.clone(), python.map(Into::into)) };
            let written = match code? {
                ReplacementCode::Spirv(code) => fs::write(replacements.code(id), code),
                ReplacementCode::Cuda(edit, image) => replacements.add_cuda(id, &edit, &image),
            };
            written.with_context(|| format!("cannot write to {}", folder.path().display()))?;
        }
        Ok(Some(Self { edits, replacements, _folder: folder }))
    }

    pub fn variable(&self) -> (&'static str, OsString) {
        self.replacements.to_variable()
    }

    pub fn reports(&self) -> Vec<ReplacementReport> {
        let report = |edit: &Replacement| {
            let outcomes = self.replacements.outcomes(&edit.id);
            ReplacementReport {
                replacement: edit.clone(),
                replaced: outcomes.iter().filter(|outcome| outcome.is_ok()).count(),
                refusals: outcomes.into_iter().filter_map(Result::err).collect(),
            }
        };
        self.edits.iter().map(report).collect()
    }
}
