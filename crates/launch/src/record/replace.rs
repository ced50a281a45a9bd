//! Compiles the kernels that are to replace the program's, and reports which were used.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use gpulap_bench::unstable::ReplacementCode;
use gpulap_capture::{Capture, MANIFEST_FILE, Replacements};
use gpulap_trace::options::KernelFilter;
use gpulap_trace::record::short_id;
use tempfile::TempDir;

/// Code to run in place of some of the program's kernels. As text it is `KERNEL=FILE`, where `KERNEL`
/// is an id, a name or a capture.
#[derive(Clone)]
pub struct Replacement {
    /// The kernels to replace.
    pub kernel: KernelFilter,
    /// Whether that is an id, as opposed to a name.
    pub is_id: bool,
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
    /// The reasons why it did not replace other kernels that match.
    pub refusals: BTreeSet<String>,
}

impl FromStr for Replacement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kernel, file) = text.split_once('=').ok_or("write it as in 9f3a61c2=faster.comp")?;
        let path = Path::new(kernel);
        let is_capture = path.join(MANIFEST_FILE).exists()
            || path.extension().is_some_and(|extension| extension == "lapcap");
        let is_hexadecimal =
            (8..=16).contains(&kernel.len()) && kernel.bytes().all(|it| it.is_ascii_hexdigit());
        let id = if is_capture {
            Some(Capture::open(path).map_err(|error| error.to_string())?.manifest.kernel.id.0)
        } else {
            u64::from_str_radix(&format!("{kernel:0<16}"), 16).ok().filter(|_| is_hexadecimal)
        };
        let pattern = id.map_or(kernel.into(), short_id);
        Ok(Self {
            kernel: pattern.parse().map_err(|error| format!("{error}"))?,
            is_id: id.is_some(),
            capture: is_capture.then(|| path.into()),
            file: file.into(),
        })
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
        let cannot_write = || format!("cannot write to {}", folder.path().display());
        let kernels = edits.iter().map(|edit| edit.kernel.clone()).collect();
        let replacements =
            Replacements::create(folder.path(), kernels).with_context(cannot_write)?;
        for (position, Replacement { kernel, capture, file, .. }) in edits.iter().enumerate() {
            ensure!(
                edits[..position].iter().all(|it| it.kernel.pattern() != kernel.pattern()),
                "--replace names {kernel} twice; keep one"
            );
            // SAFETY: the user has asked to run this code in their own program.
            let code =
                unsafe { ReplacementCode::compile(file, capture.clone(), python.map(Into::into)) };
            let written = match code? {
                ReplacementCode::Spirv(edit, code) => {
                    replacements.add_spirv(position, &edit, &code)
                }
                ReplacementCode::Cuda(edit, image) => {
                    replacements.add_cuda(position, &edit, &image)
                }
            };
            written.with_context(cannot_write)?;
        }
        Ok(Some(Self { edits, replacements, _folder: folder }))
    }

    pub fn variable(&self) -> (&'static str, OsString) {
        self.replacements.to_variable()
    }

    pub fn reports(&self) -> Vec<ReplacementReport> {
        let report = |(number, edit): (usize, &Replacement)| {
            let outcomes = self.replacements.outcomes(number);
            ReplacementReport {
                replacement: edit.clone(),
                replaced: outcomes.iter().filter(|outcome| outcome.is_ok()).count(),
                refusals: outcomes.into_iter().filter_map(Result::err).collect(),
            }
        };
        self.edits.iter().enumerate().map(report).collect()
    }
}
